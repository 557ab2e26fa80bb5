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
	// outputLock is shared by all writers whose lines must not mix.
	outputLock *sync.Mutex
	partial    []byte
}

// NewLines returns a writer that holds outputLock while it writes to the destination.
func NewLines(to io.Writer, prefix string, outputLock *sync.Mutex) *Lines {
	return &Lines{to: to, prefix: prefix, outputLock: outputLock}
}

func (l *Lines) Write(data []byte) (int, error) {
	var out []byte
	rest := append(l.partial, data...) //nolint:gocritic // What remains of it goes back to partial.
	for end := lineEnd(rest); end > 0; end = lineEnd(rest) {
		out, rest = append(append(out, l.prefix...), rest[:end]...), rest[end:]
	}
	l.partial = append(l.partial[:0], rest...)
	err := l.emit(out)
	if err == nil && len(l.partial) >= maxLine {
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
	if len(l.partial) == 0 {
		return nil
	}
	out := append(append([]byte(l.prefix), l.partial...), '\n')
	l.partial = nil
	return l.emit(out)
}

func (l *Lines) emit(out []byte) error {
	if len(out) == 0 {
		return nil
	}
	l.outputLock.Lock()
	defer l.outputLock.Unlock()
	_, err := l.to.Write(out)
	return err
}

// lastLines returns the last n lines of data.
func lastLines(data []byte, n int) []byte {
	start := len(data)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(data[:start-1], '\n') + 1
	}
	return data[start:]
}
