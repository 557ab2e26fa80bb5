package parallel

import (
	"bufio"
	"bytes"
	"io"
)

// stream takes one output of one run of a step.
type stream struct {
	console  *console
	to       io.Writer
	grouping grouping
	// tag starts each line.
	tag  string
	held spool
	size int64
}

func (s *stream) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	ready := 0
	switch s.grouping {
	case byStep:
	case byLine:
		ready = bytes.LastIndexByte(p, '\n') + 1
	case atOnce:
		ready = len(p)
	}
	if ready > 0 {
		if err := s.console.exclusively(func() error { return s.flush(p[:ready]) }); err != nil {
			return 0, err
		}
	}
	n, err := s.held.Write(p[ready:])
	return ready + n, err
}

// flush prints what is held, and then more. The caller has the console to itself.
func (s *stream) flush(more []byte) error {
	defer s.held.reset()
	if s.tag == "" {
		return s.print(s.to, more)
	}
	buffered := bufio.NewWriter(s.to)
	if err := s.print(&tagger{to: buffered, tag: s.tag}, more); err != nil {
		return err
	}
	return buffered.Flush()
}

func (s *stream) print(w io.Writer, more []byte) error {
	err := s.held.copyTo(w)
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
