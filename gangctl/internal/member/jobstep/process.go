package jobstep

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/gangctl/internal/member/step"
)

// Limits are what a step's tasks take over from their srun.
type Limits struct {
	Umask int
	// Soft has the soft limits in the units of ulimit, by its letter for each. -1 is no limit.
	Soft map[string]int64
}

// OwnLimits returns those that this process was started with.
func OwnLimits() Limits {
	l := Limits{Umask: syscall.Umask(0), Soft: map[string]int64{}}
	syscall.Umask(l.Umask)
	// Go raises the limit on open files when it starts, and puts it back only for an exec, even one that fails.
	var raised syscall.Rlimit
	if syscall.Getrlimit(unix.RLIMIT_NOFILE, &raised) == nil {
		_ = syscall.Exec("", nil, nil)
		defer func() { _ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &raised) }() // It was allowed before.
	}
	for _, limit := range []struct {
		letter   string
		resource int
		unit     uint64
	}{{"s", unix.RLIMIT_STACK, 1024}, {"n", unix.RLIMIT_NOFILE, 1}, {"c", unix.RLIMIT_CORE, 512}, {"l", unix.RLIMIT_MEMLOCK, 1024}, {"v", unix.RLIMIT_AS, 1024}} {
		var value syscall.Rlimit
		switch err := syscall.Getrlimit(limit.resource, &value); {
		case err != nil:
		case value.Cur == unix.RLIM_INFINITY:
			l.Soft[limit.letter] = -1
		default:
			l.Soft[limit.letter] = int64(value.Cur / limit.unit)
		}
	}
	return l
}

// shellText returns the commands that set the limits. One that is above a member's hard limit stays as it is.
func (l Limits) shellText() string {
	text := fmt.Sprintf("umask %04o;", l.Umask)
	for letter, value := range l.Soft {
		text += fmt.Sprintf("ulimit -S -%.1s %s 2>/dev/null;", letter, strings.Replace(strconv.FormatInt(value, 10), "-1", "unlimited", 1))
	}
	return text
}

// Command is a batch script or a task.
type Command struct {
	Argv   []string
	Env    step.Env
	Dir    string
	Limits Limits
	// Files are its descriptors from 0. With Terminal the first is to be its controlling terminal.
	Files    []*os.File
	Terminal bool
}

var shellVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// Start starts the command as the leader of a process group, and seeks its program in path. If that fails, Start writes
// why to messages, and returns the exit code that Slurm gives such a task.
func (c Command) Start(path string, messages io.Writer) (process *os.Process, failure int) {
	attributes := step.ProcessAttributes()
	if c.Terminal {
		attributes.Setpgid, attributes.Setsid, attributes.Setctty = false, true, true
	}
	program, err := FindProgram(c.Argv[0], path, c.Dir)
	if err == nil {
		argv := slices.Concat(c.starter(path), []string{program}, c.Argv[1:])
		process, err = os.StartProcess(argv[0], argv, &os.ProcAttr{Dir: c.Dir, Env: c.Env, Files: c.Files, Sys: attributes})
	}
	if err != nil {
		Complain(messages, "execve(): %s: %s", c.Argv[0], Cause(err))
		errno := syscall.EPERM
		errors.As(err, &errno)
		return nil, int(errno)
	}
	return process, 0
}

// starter returns the words that go before the program's. Only a process itself can put its ID in SLURM_TASK_PID, so a
// shell does that, sets the limits, and then becomes the program.
func (c Command) starter(path string) []string {
	text := []string{"-c", c.Limits.shellText() + `export SLURM_TASK_PID=$$; exec "$@"`, "slurmstepd"}
	// Other shells drop variables with odd names, which is how bash exports functions. With -p it reads no BASH_ENV.
	if slices.ContainsFunc(c.Env, func(entry string) bool { return !shellVariable.MatchString(entry) }) {
		if bash, err := FindProgram("bash", "/bin:/usr/bin:"+path, "/"); err == nil {
			for _, key := range []string{"SHELLOPTS", "BASHOPTS"} {
				if value, set := c.Env.Lookup(key); set { // It would pass on its own options in their place.
					text = append(text, "/usr/bin/env", key+"="+value)
				}
			}
			return append([]string{bash, "-p"}, text...)
		}
	}
	return append([]string{"/bin/sh"}, text...)
}

// FindProgram returns the absolute path of a program. As in Slurm, a bare name is sought in path and then in dir.
func FindProgram(name, path, dir string) (string, error) {
	folders := []string{""}
	if !strings.Contains(name, "/") {
		folders = append(filepath.SplitList(path), "")
	}
	var failure error = syscall.ENOENT
	for _, folder := range folders {
		program := name
		if folder != "" {
			program = folder + "/" + name
		}
		program = Within(dir, program)
		info, err := os.Stat(program)
		switch {
		case err != nil:
		case info.IsDir() || unix.Access(program, unix.X_OK) != nil:
			failure = syscall.EACCES
		default:
			return program, nil
		}
	}
	return "", failure
}

// Within returns a path that may be relative to dir as an absolute one. It leaves ".." to the kernel, which follows links.
func Within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

// OpenOutput opens a file that several processes may write to.
func OpenOutput(path string, appends bool) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !appends {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o666)
}
