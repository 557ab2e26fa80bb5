package parallel

import (
	"fmt"
	"io"
	"os"
)

// spoolMemory is how much of one stream of one step is held in memory.
const spoolMemory = 16 << 10

// spool holds output until it is printed: a little in memory, and the rest in a temporary file.
type spool struct {
	head []byte
	file *os.File
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.file == nil && len(s.head)+len(p) <= spoolMemory {
		s.head = append(s.head, p...)
		return len(p), nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "gangctl-output-"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		n, err = s.file.Write(p)
	}
	if err != nil {
		return n, fmt.Errorf("hold a step's output (TMPDIR says where): %w", err)
	}
	return n, nil
}

func (s *spool) copyTo(w io.Writer) error {
	if len(s.head) > 0 {
		if _, err := w.Write(s.head); err != nil {
			return err
		}
	}
	if s.file == nil {
		return nil
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(w, s.file)
	return err
}

func (s *spool) reset() {
	if s.file != nil {
		_ = s.file.Close() // Its content is no longer needed.
	}
	s.head, s.file = s.head[:0], nil
}
