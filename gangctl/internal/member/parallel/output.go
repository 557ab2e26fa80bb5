package parallel

import (
	"bufio"
	"bytes"
	"io"
)

// stepOutput receives the standard output or the standard error of one try of a step.
type stepOutput struct {
	console  *console
	to       io.Writer
	grouping Grouping
	// tag starts each line.
	tag     string
	pending outputBuffer
	size    int64
}

func (s *stepOutput) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	ready := 0
	switch s.grouping {
	case ByStep:
	case ByLine:
		ready = bytes.LastIndexByte(p, '\n') + 1
	case Ungrouped:
		ready = len(p)
	}
	if ready > 0 {
		if err := s.console.exclusively(func() error { return s.flush(p[:ready]) }); err != nil {
			return 0, err
		}
	}
	n, err := s.pending.Write(p[ready:])
	return ready + n, err
}

// flush prints the pending output, followed by more. The caller must be inside console.exclusively.
func (s *stepOutput) flush(more []byte) error {
	defer s.pending.reset()
	if s.tag == "" {
		return s.print(s.to, more)
	}
	buffered := bufio.NewWriter(s.to)
	if err := s.print(&tagger{to: buffered, tag: s.tag}, more); err != nil {
		return err
	}
	return buffered.Flush()
}

func (s *stepOutput) print(w io.Writer, more []byte) error {
	err := s.pending.copyTo(w)
	if err == nil && len(more) > 0 {
		_, err = w.Write(more)
	}
	return err
}

// tagger starts each line with a tag.
type tagger struct {
	to     *bufio.Writer
	tag    string
	inLine bool
}

func (t *tagger) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if !t.inLine {
			_, _ = t.to.WriteString(t.tag) // The next write returns the same error.
		}
		if _, err := t.to.Write(line); err != nil {
			return 0, err
		}
		t.inLine = line[len(line)-1] != '\n'
	}
	return len(p), nil
}
