package jobstep

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

// openStreams returns the task's standard input, output and error.
func (t *task) openStreams() ([]*os.File, error) {
	if t.Terminal != nil {
		ours, theirs, err := t.openTerminal(t.part.client.Stream(protocol.KindStdout))
		if err != nil {
			return nil, err
		}
		t.terminal = ours
		resize(ours, *t.Terminal)
		t.relayInput(ours, false)
		return []*os.File{theirs, theirs, theirs}, nil
	}
	stdin, errIn := t.openInput()
	stdout, errOut := t.openOutput(t.Stdout, protocol.KindStdout)
	stderr, errErr := t.openOutput(t.Stderr, protocol.KindStderr)
	return []*os.File{stdin, stdout, stderr}, cmp.Or(errIn, errOut, errErr)
}

func (t *task) openInput() (theirs *os.File, err error) {
	var ours *os.File
	if !t.Stdin.Relayed {
		theirs, err = os.Open(cmp.Or(t.Stdin.Path, os.DevNull))
	} else if theirs, ours, err = os.Pipe(); err == nil {
		t.ours = append(t.ours, ours)
		t.relayInput(ours, true)
	}
	if err != nil {
		return nil, fmt.Errorf("could not open stdin file: %w", err)
	}
	t.theirs = append(t.theirs, theirs)
	return theirs, nil
}

func (t *task) openOutput(stream Stream, kind protocol.Kind) (*os.File, error) {
	launch := &t.part.launch
	lines := &lineWriter{to: t.part.client.Stream(kind), unbuffered: launch.Unbuffered}
	if launch.LabelWidth > 0 {
		lines.label = fmt.Sprintf("%*d: ", launch.LabelWidth, t.ID)
	}
	if !stream.Relayed {
		file, err := t.part.open(cmp.Or(stream.Path, os.DevNull))
		if err != nil || stream.Path == "" || lines.label == "" && !launch.Unbuffered {
			return file, err
		}
		lines.to = file
	}
	t.lines = append(t.lines, lines)
	// C's library and Python buffer their standard output unless it is a terminal.
	if launch.Unbuffered && kind == protocol.KindStdout {
		if _, theirs, err := t.openTerminal(lines); err == nil {
			_, err = term.MakeRaw(int(theirs.Fd()))
			return theirs, err
		}
	}
	pipe, err := step.NewPipe(lines)
	if err != nil {
		return nil, err
	}
	t.pipes = append(t.pipes, pipe)
	return pipe.WriteEnd, nil
}

// open opens each file once, so that no task empties what another has written.
func (p *part) open(path string) (*os.File, error) {
	if p.files[path] == nil {
		file, err := OpenOutput(path, p.launch.Append)
		if err != nil {
			return nil, fmt.Errorf("could not open output file: %w", err)
		}
		p.files[path] = file
	}
	return p.files[path], nil
}

// openTerminal returns the two ends of a new terminal, whose output is copied to a writer.
func (t *task) openTerminal(to io.Writer) (ours, theirs *os.File, err error) {
	if ours, theirs, err = pty.Open(); err != nil {
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	control(ours, func(fd int) { _ = syscall.SetNonblock(fd, true) }) // It fails only for a closed file.
	t.pipes = append(t.pipes, step.PipeOf(ours, theirs, to))
	return ours, theirs, nil
}

func resize(terminal *os.File, size Window) {
	control(terminal, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)}) // The size is a nicety.
	})
}

// control calls use with the descriptor of a file, unless that is closed. Unlike Fd it doesn't make the file block.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// lineWriter passes one task's output on in whole lines, so that those of several tasks don't mix.
type lineWriter struct {
	to         io.Writer
	label      string
	unbuffered bool

	held    []byte
	midLine bool
}

func (w *lineWriter) Write(data []byte) (int, error) {
	const longestLine = 64 << 10
	w.held = append(w.held, data...)
	end := len(w.held)
	if !w.unbuffered {
		// A progress bar ends its lines with a carriage return.
		if last := bytes.LastIndexAny(data, "\r\n"); last >= 0 {
			end -= len(data) - last - 1
		} else if end < longestLine {
			return len(data), nil
		}
	}
	err := w.pass(w.held[:end])
	w.held = append(w.held[:0], w.held[end:]...)
	return len(data), err
}

func (w *lineWriter) pass(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	if w.label != "" {
		var labelled []byte
		for line := range bytes.Lines(text) {
			if !w.midLine {
				labelled = append(labelled, w.label...)
			}
			labelled, w.midLine = append(labelled, line...), line[len(line)-1] != '\n'
		}
		text = labelled
	}
	_, err := w.to.Write(text)
	return err
}

// finish passes on an unfinished last line. One that has a label is ended, so that the next label begins a line.
func (w *lineWriter) finish() error {
	if w.label != "" && (len(w.held) > 0 || w.midLine) {
		w.held = append(w.held, '\n')
	}
	return w.pass(w.held)
}
