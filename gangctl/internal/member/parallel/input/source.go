// Package input turns lists, files and pipes into the arguments of each step, in constant memory.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
)

// MaxValue is the longest value in bytes. Linux takes no longer argument.
const MaxValue = 128<<10 - 1

// Source is one list of values.
type Source struct {
	// Linked pairs the values with those of the source before, instead of multiplying them.
	Linked bool

	name      string
	list      []string
	delimiter string
	stream    io.Reader         // Can be read once.
	stored    *io.SectionReader // Can be read again.
	file      *os.File
}

// List is a source of the given values.
func List(values []string) *Source { return &Source{name: "the command line", list: values} }

// Stream is a source that reads values, each ended by delimiter. An empty delimiter means lines
// of text, which lose their carriage returns and byte order mark.
func Stream(name string, r io.Reader, delimiter string) *Source {
	return &Source{name: name, stream: r, delimiter: delimiter}
}

// File is a source that reads values from a file, as Stream does.
func File(path, delimiter string) (*Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read arguments: %w", err)
	}
	s := &Source{name: path, stream: file, file: file, delimiter: delimiter}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		s.stream, s.stored = nil, io.NewSectionReader(file, 0, info.Size())
	}
	return s, nil
}

// Reads reports whether the values come from the regular file other.
func (s *Source) Reads(other os.FileInfo) bool {
	file, ok := s.stream.(*os.File)
	if !ok {
		file = s.file
	}
	info, err := file.Stat() // A nil file gives an error.
	return err == nil && info.Mode().IsRegular() && os.SameFile(info, other)
}

// Close frees the source's file, if it has one.
func (s *Source) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing that was written to it is needed.
	}
}

// store reads a stream to its end into a temporary file, so that it can be read many times.
func (s *Source) store() error {
	if s.stream == nil {
		return nil
	}
	file, err := os.CreateTemp("", "gangctl-input-")
	if err != nil {
		return fmt.Errorf("store %s: %w", s.name, err)
	}
	removal := os.Remove(file.Name())
	// Checking the values while copying stops the copy at the first bad one, which may be endless.
	s.scan(io.TeeReader(s.stream, file), func(_ string, bad error) bool {
		err = bad
		return true
	})
	size, seeking := file.Seek(0, io.SeekCurrent)
	s.Close()
	s.file, s.stream, s.stored = file, nil, io.NewSectionReader(file, 0, size)
	if err := errors.Join(removal, seeking); err != nil {
		return fmt.Errorf("store %s: %w", s.name, err)
	}
	return err
}

func (s *Source) values() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		switch {
		case s.stored != nil:
			s.scan(io.NewSectionReader(s.stored, 0, s.stored.Size()), yield)
		case s.stream != nil:
			s.scan(s.stream, yield)
		}
		for _, value := range s.list {
			if !yield(value, nil) {
				return
			}
		}
	}
}

func (s *Source) scan(r io.Reader, yield func(string, error) bool) {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, MaxValue+len(s.delimiter)+1)
	if s.delimiter != "" {
		scanner.Split(splitAt([]byte(s.delimiter)))
	}
	line := 1
	for ; scanner.Scan(); line++ {
		value := scanner.Text()
		if line == 1 && s.delimiter == "" {
			value = strings.TrimPrefix(value, "\ufeff")
		}
		if err := s.check(value); err != nil {
			yield("", fmt.Errorf("%s, value %d: %w", s.name, line, err))
			return
		}
		if !yield(value, nil) {
			return
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		yield("", fmt.Errorf("%s, value %d: longer than the limit of %d bytes", s.name, line, MaxValue))
	case err != nil:
		yield("", fmt.Errorf("read %s: %w", s.name, err))
	}
}

func (s *Source) check(value string) error {
	switch {
	case strings.Contains(value, "\x00"):
		return errors.New("has a NUL byte; use -0 if NULs end the values, or save UTF-16 text as UTF-8")
	case s.delimiter == "" && strings.Contains(value, "\r"):
		return errors.New(`has a carriage return; use -d '\r' if those end the values, or -d '\n' to keep them`)
	}
	return nil
}

func splitAt(delimiter []byte) bufio.SplitFunc {
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.Index(data, delimiter); i >= 0 {
			return i + len(delimiter), data[:i], nil
		}
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	}
}
