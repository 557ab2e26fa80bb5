// Package jobfile reads the jobspec that a user names, with the values of -var and -var-file.
package jobfile

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/jobspec"
)

// MaxSize is the size in bytes of the largest jobspec or file of variables that is read.
const MaxSize = 4 << 20

// Reader reads a jobspec, with the values of its variables.
type Reader struct{ variables variables }

// Flags declares -var and -var-file, and returns a reader that uses them.
func Flags(flags *flag.FlagSet) *Reader {
	f := &Reader{}
	f.variables.declareFlags(flags)
	return f
}

// readText reads a file, or in if path is "-". It gives up when the context ends, since input from a
// terminal or a pipe may never end.
func readText(ctx context.Context, path string, in io.Reader) (string, error) {
	var content []byte
	done := make(chan error, 1)
	go func() {
		var err error
		content, err = readAll(path, in)
		done <- err
	}()
	select {
	case err := <-done:
		return strings.TrimPrefix(string(content), "\ufeff"), err
	case <-ctx.Done():
		return "", fmt.Errorf("interrupted while reading %s", path)
	}
}

func readAll(path string, in io.Reader) ([]byte, error) {
	if path != "-" || in == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	content, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if len(content) > MaxSize {
		err = fmt.Errorf("%s is larger than %d MiB", path, MaxSize>>20)
	}
	return content, err
}

func isJSON(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// Read reads the one jobspec that args name. It returns the job with its hold and its namespace added,
// and a source for Nomad to store that has them too.
func (f *Reader) Read(ctx context.Context, client *remote.Client, std cli.Streams, args []string) (*jobspec.Job, *api.JobSubmission, error) {
	if len(args) != 1 {
		return nil, nil, errors.New(`name one jobspec file, or "-" for standard input`)
	}
	text, err := readText(ctx, args[0], std.In)
	if err != nil {
		return nil, nil, err
	}
	variables, err := f.variables.merge(ctx, args[0], text)
	if err != nil {
		return nil, nil, err
	}
	raw := []byte(text)
	if !isJSON(text) {
		if raw, err = client.Nomad.Parse(ctx, client.HomeNamespace(), text, variables); err != nil {
			return nil, nil, parseError(args[0], err)
		}
	}
	var wrapped struct{ Job json.RawMessage }
	if json.Unmarshal(raw, &wrapped) == nil && wrapped.Job != nil {
		raw = wrapped.Job
	}
	given, err := jobspec.Read(raw)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", args[0], err)
	}
	if given.ID == "" {
		return nil, nil, fmt.Errorf("%s: the job has no ID", args[0])
	}
	job, err := jobspec.WithHold(raw, client.HomeNamespace())
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", args[0], err)
	}
	source, err := heldSource(text, variables, given.Form, job)
	return job, source, err
}

// parseError restates what Nomad found wrong with a file, whose name it doesn't know.
func parseError(path string, err error) error {
	text := strings.ReplaceAll(err.Error(), "input.hcl", path)
	if strings.Contains(text, "filesystem function disabled") {
		text += "\nNomad's server can't read your files: pipe \"nomad job run -output FILE\" into this command, with - for FILE"
	}
	return fmt.Errorf("%s: %s", path, text)
}
