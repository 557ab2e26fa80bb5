package batch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/slurmjob"
)

// streams are the script's. They stay open until this process ends.
type streams struct{ input, output, errors *os.File }

func (f streams) all() []*os.File { return []*os.File{f.input, f.output, f.errors} }

func (s *supervisor) openFiles() (f streams, err error) {
	path := func(pattern string) string {
		if strings.EqualFold(pattern, "none") {
			return os.DevNull
		}
		return jobstep.Within(s.job.WorkDir, slurmjob.FileName(pattern, s.facts))
	}
	f.output, f.errors = s.Stdout, s.Stderr
	if s.job.Output != "" {
		if f.output, err = jobstep.OpenOutput(path(s.job.Output), s.job.Append); err != nil {
			return f, fmt.Errorf("the script was not run, since this node can't write the file of --output: %w", err)
		}
		f.errors = f.output
		say(s.Stdout, "the script's output goes to %s", f.output.Name())
	}
	if s.job.Error != "" && path(s.job.Error) != f.output.Name() {
		if f.errors, err = jobstep.OpenOutput(path(s.job.Error), s.job.Append); err != nil {
			return f, fmt.Errorf("the script was not run, since this node can't write the file of --error: %w", err)
		}
		say(s.Stdout, "its errors go to %s", f.errors.Name())
	}
	if f.input, err = os.Open(path(cmp.Or(s.job.Input, os.DevNull))); err != nil {
		return f, fmt.Errorf("the script was not run, since this node can't read the file of --input: %w", err)
	}
	return f, nil
}

// showEnd copies the last lines of the script's errors to the member's own.
func (s *supervisor) showEnd(errors *os.File) {
	const mostBytes, mostLines = 4096, 20
	info, err := errors.Stat()
	if errors == s.Stderr || err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return
	}
	file, err := os.Open(errors.Name())
	if err != nil {
		return
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-mostBytes, 0), mostBytes)) // It is only a help.
	lines := slices.Collect(bytes.Lines(text))
	say(s.Stderr, "the script has failed or was stopped, and %s ends with:\n%s", errors.Name(), bytes.TrimRight(bytes.Join(lines[max(len(lines)-mostLines, 0):], nil), "\n"))
}

// saveScript returns the command line that runs the script, without its arguments. That names the interpreter, since
// the folder may allow no programs.
func (s *supervisor) saveScript(script string) ([]string, error) {
	path := s.folder.Path("slurm_script")
	_ = os.Remove(path) // An earlier task of the array may have left a link.
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		// The folder may hold as little as 1 MB.
		if errMemory := cmp.Or(os.Remove(path), linkToMemory(path, script)); errMemory != nil {
			return nil, err
		}
	}
	return interpreterLine(script, path), nil
}

// interpreterLine reads a script's first line as Linux does: a program, and at most one argument.
func interpreterLine(script, path string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, named := strings.CutPrefix(first, "#!")
	if line = strings.Trim(line, " \t"); !named || line == "" {
		return []string{"/bin/sh", path}
	}
	end := strings.IndexAny(line, " \t")
	if end < 0 {
		return []string{line, path}
	}
	program, argument := line[:end], strings.TrimLeft(line[end:], " \t")
	// A profile may replace BASH_ENV as well as PATH, as Lmod's does, and other shells don't read it.
	isLogin := argument == "--login" || len(argument) > 1 && argument[0] == '-' && strings.Trim(argument[1:], "leux") == "" && strings.Contains(argument, "l")
	if isLogin && slices.Contains([]string{"bash", "sh", "dash", "ksh", "zsh"}, filepath.Base(program)) {
		return []string{program, argument, "-c", `. "` + jobstep.ShellSetup + `"; . "$0"`, path}
	}
	return []string{program, argument, path}
}
