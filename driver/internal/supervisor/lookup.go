package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// program returns the file that a command names, if the task's working folder exists.
func (s Spec) program(command string) (string, error) {
	if info, err := os.Stat(s.Dir); !closedToUs(err) && (err != nil || !info.IsDir()) {
		return "", fmt.Errorf("the working folder %s is not a folder that the task can see", s.Dir)
	}
	return s.lookPath(command)
}

// lookPath finds a command as the task would: by its own PATH, in its own file system.
func (s Spec) lookPath(command string) (string, error) {
	if strings.Contains(command, "/") {
		program := s.absolute(command)
		if info, err := os.Stat(program); closedToUs(err) || err == nil && !info.IsDir() {
			return program, nil
		}
		return "", fmt.Errorf("command %q was not found: there is no file %s%s", command, program, s.limitedView())
	}
	path := s.getenv("PATH")
	notExecutable := ""
	for _, dir := range slices.Concat(s.Search, filepath.SplitList(path)) {
		program := s.absolute(filepath.Join(dir, command))
		switch info, err := os.Stat(program); {
		case err != nil || info.IsDir():
		case info.Mode()&0o111 != 0:
			return program, nil
		case notExecutable == "":
			notExecutable = program
		}
	}
	if notExecutable != "" {
		return "", fmt.Errorf("command %q can't be run: %s is not executable; give it that permission with chmod +x", command, notExecutable)
	}
	return "", fmt.Errorf("command %q was not found in the task's folder or on PATH (%s)%s", command, path, s.limitedView())
}

// explain adds the likely cause to the kernel's refusal to run a file that lookPath found.
func (s Spec) explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%w; check that its interpreter, as named after #! in a script, exists%s", err, s.limitedView())
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w; a script must start with a line such as #!/bin/sh, and a program must be built for this machine", err)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%w; the task's user must be allowed to execute the file and to enter the folder%s", err, s.unveiledToRun())
	}
	return err
}

func (s Spec) unveiledToRun() string {
	if s.Sandbox != nil && s.Sandbox.Private {
		return ", and an unveiled path needs the letter x"
	}
	return ""
}

func (s Spec) limitedView() string {
	if s.Sandbox != nil && s.Sandbox.Private {
		return "; an isolated task sees only the system's folders and those that are unveiled"
	}
	return ""
}

func (s Spec) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.Dir, path)
}

func (s Spec) getenv(key string) string {
	for _, entry := range s.Env {
		if value, found := strings.CutPrefix(entry, key+"="); found {
			return value
		}
	}
	return ""
}

// closedToUs reports whether only the task's user can tell what is at a path. NFS usually gives
// root fewer rights than the owner of a home folder has.
func closedToUs(statErr error) bool { return errors.Is(statErr, os.ErrPermission) }
