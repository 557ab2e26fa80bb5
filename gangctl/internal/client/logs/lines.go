package logs

import (
	"bytes"
	"io"
	"sync"
)

// maxLine is how much of an unfinished line is held back.
const maxLine = 1 << 20

// Lines passes on whole lines, each with a prefix. A carriage return ends a line too, so that
// progress bars show.
type Lines struct {
	to     io.Writer
	prefix string
	// turn is shared by all whose lines must not mix.
	turn *sync.Mutex
	held []byte
}

// NewLines returns a writer that holds turn while it writes.
func NewLines(to io.Writer, prefix string, turn *sync.Mutex) *Lines {
	return &Lines{to: to, prefix: prefix, turn: turn}
}

func (l *Lines) Write(data []byte) (int, error) {
	var out []byte
	rest := append(l.held, data...) //nolint:gocritic // What remains of it goes back to held.
	for end := lineEnd(rest); end > 0; end = lineEnd(rest) {
		out, rest = append(append(out, l.prefix...), rest[:end]...), rest[end:]
	}
	l.held = append(l.held[:0], rest...)
	err := l.emit(out)
	if err == nil && len(l.held) >= maxLine {
		err = l.Flush()
	}
	return len(data), err
}

// lineEnd returns the length of the first line, or 0 if its end isn't known yet.
func lineEnd(data []byte) int {
	i := bytes.IndexAny(data, "\r\n")
	switch {
	case i < 0 || data[i] == '\n':
		return i + 1
	case i+1 == len(data):
		return 0
	case data[i+1] == '\n':
		return i + 2
	}
	return i + 1
}

// Flush ends an unfinished line.
func (l *Lines) Flush() error {
	if len(l.held) == 0 {
		return nil
	}
	out := append(append([]byte(l.prefix), l.held...), '\n')
	l.held = nil
	return l.emit(out)
}

func (l *Lines) emit(out []byte) error {
	if len(out) == 0 {
		return nil
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	_, err := l.to.Write(out)
	return err
}

// lastLines returns the end of data that has n lines.
func lastLines(data []byte, n int) []byte {
	start := len(data)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(data[:start-1], '\n') + 1
	}
	return data[start:]
}
