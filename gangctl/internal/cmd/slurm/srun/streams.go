package srun

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/term"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/slurmjob"
)

// route is the value of --input, --output or --error.
type route struct {
	// relayed says that the stream goes through srun: for all tasks, or for the one task only. Otherwise pattern names a
	// file on each node, or is "" for no stream.
	relayed bool
	only    *int
	pattern string
}

var perNodeOrTask = regexp.MustCompile(`%[0-9]*[tnN]`)

func parseRoute(text string, tasks int) route {
	task, err := strconv.Atoi(text)
	switch {
	case text == "", text == "-", strings.EqualFold(text, "all"):
		return route{relayed: true}
	case strings.EqualFold(text, "none"):
		return route{}
	case err == nil && task >= 0 && task < tasks:
		return route{relayed: true, only: &task}
	}
	return route{relayed: strings.Contains(text, `\`) || !perNodeOrTask.MatchString(strings.ReplaceAll(text, "%%", "")), pattern: text}
}

// streams says where the tasks' input and output are.
type streams struct {
	dir                string
	input, output, err route
	// These are for what is relayed.
	stdin          io.Reader
	stdout, stderr io.Writer
	// terminal is srun's own, with --pty.
	terminal *os.File
}

// openStreams opens the files that all tasks share. They stay open until this process ends.
func (c *call) openStreams(dir string) (*streams, error) {
	o, tasks := c.options, c.job.Placement.Tasks()
	s := &streams{
		dir: dir, stdin: c.In, stdout: c.Out, stderr: c.Err,
		input: parseRoute(o.Input, tasks), output: parseRoute(o.Output, tasks), err: parseRoute(cmp.Or(o.Error, o.Output), tasks),
	}
	if file, isFile := c.In.(*os.File); o.PTY && isFile && term.IsTerminal(int(file.Fd())) {
		s.terminal, s.input, s.output, s.err = file, route{}, route{}, route{}
	} else if o.PTY {
		c.Say("error: Not using a pseudo-terminal, disregarding --pty option")
	}
	var errIn, errOut, errErr error
	if s.input.isSharedFile() {
		s.stdin, errIn = os.Open(s.path(s.input, c.facts(0, 0)))
	}
	if s.output.isSharedFile() {
		s.stdout, errOut = jobstep.OpenOutput(s.path(s.output, c.facts(0, 0)), o.OpenMode == "append")
	}
	if s.err.isSharedFile() {
		s.stderr, errErr = jobstep.OpenOutput(s.path(s.err, c.facts(0, 0)), o.OpenMode == "append")
	}
	for i, err := range []error{errIn, errOut, errErr} {
		if err != nil {
			return nil, fmt.Errorf("Could not open %s file: %w", []string{"stdin", "stdout", "stderr"}[i], err) //nolint:staticcheck // These are Slurm's words.
		}
	}
	// The two may be one pipe, which would split a long write.
	shared := new(sync.Mutex)
	s.stdout, s.stderr = lockedWriter{shared, s.stdout}, lockedWriter{shared, s.stderr}
	return s, nil
}

func (r route) isSharedFile() bool { return r.relayed && r.pattern != "" }

func (s *streams) path(r route, facts slurmjob.FileFacts) string {
	return jobstep.Within(s.dir, slurmjob.FileName(r.pattern, facts))
}

// assign gives a task its streams.
func (s *streams) assign(task *jobstep.Task, facts slurmjob.FileFacts) {
	stream := func(r route) jobstep.Stream {
		if r.relayed || r.pattern == "" {
			return jobstep.Stream{Relayed: r.relayed && (r.only == nil || *r.only == task.ID)}
		}
		return jobstep.Stream{Path: s.path(r, facts)}
	}
	task.Stdin, task.Stdout, task.Stderr = stream(s.input), stream(s.output), stream(s.err)
	if s.terminal != nil && task.ID == 0 {
		task.Terminal = new(s.window())
	}
}

func (s *streams) window() jobstep.Window {
	columns, rows, _ := term.GetSize(int(s.terminal.Fd())) // A size of 0 is an unknown one.
	return jobstep.Window{Rows: rows, Columns: columns}
}

// passKeys makes srun's terminal, if the step has it, pass every key on. restore undoes that.
func (s *streams) passKeys() (restore func()) {
	if s.terminal != nil {
		if before, err := term.MakeRaw(int(s.terminal.Fd())); err == nil {
			return func() { _ = term.Restore(int(s.terminal.Fd()), before) } // The terminal may be gone.
		}
	}
	return func() {}
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.to.Write(p)
	if err != nil {
		err = fmt.Errorf("pass the tasks' output on: %w", err)
	}
	return n, err
}
