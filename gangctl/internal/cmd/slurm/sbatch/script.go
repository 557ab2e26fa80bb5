package sbatch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/request"
	"caravan/gangctl/internal/cmd/submit"
)

// maxScript is Slurm's default limit.
const maxScript = 4 << 20

// readWork returns the script of --wrap, of the first word, or of standard input, and what to call it in messages.
func readWork(r *getopt.Run) (work request.Work, name string, err error) {
	if text, wrapped := r.Last("wrap"); wrapped {
		if len(r.Words) > 0 {
			return work, "", errors.New("Script arguments not permitted with --wrap option") //nolint:staticcheck // These are Slurm's words.
		}
		return request.Work{Name: "wrap", Script: wrap(text)}, "--wrap", nil
	}
	source := r.In
	work.Name, name = "sbatch", "standard input"
	if len(r.Words) > 0 {
		name = r.Words[0]
		file, err := openScript(name)
		if err != nil {
			return work, "", fmt.Errorf("Unable to open file %s: %w", name, errors.Unwrap(err)) //nolint:staticcheck // These are Slurm's words.
		}
		defer file.Close()
		source, work.Name, work.Args = file, strings.ToValidUTF8(filepath.Base(name), "?"), r.Words[1:]
		if work.Command, err = filepath.Abs(file.Name()); err != nil {
			return work, "", err
		}
	}
	if work.Script, err = readScript(source); err != nil {
		return work, "", fmt.Errorf("%s: %w", name, err)
	}
	return work, name, nil
}

func wrap(text string) string { return "#!/bin/sh\n" + text + "\n" }

// openScript also looks in PATH, as Slurm does.
func openScript(name string) (*os.File, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		if path, errPath := exec.LookPath(name); errPath == nil {
			return os.Open(path)
		}
	}
	return file, err
}

func readScript(source io.Reader) (string, error) {
	content, err := io.ReadAll(io.LimitReader(source, maxScript+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxScript {
		return "", fmt.Errorf("it has more than %d MiB: keep data in files of their own", maxScript>>20)
	}
	script, err := submit.CleanScript(string(content))
	if err == nil && !strings.HasPrefix(script, "#!") {
		err = errors.New("this does not look like a batch script: its first line must name an interpreter, as #!/bin/bash does")
	}
	return script, err
}
