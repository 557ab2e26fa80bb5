package parallel

import (
	"fmt"
	"io"
	"os"
)

// bufferMemoryLimit is how much of one stream of one step is held in memory.
const bufferMemoryLimit = 16 << 10

// outputBuffer holds output until it is printed: a little in memory, and the rest in a temporary file.
type outputBuffer struct {
	inMemory []byte
	file     *os.File
}

func (b *outputBuffer) Write(p []byte) (n int, err error) {
	if b.file == nil && len(b.inMemory)+len(p) <= bufferMemoryLimit {
		b.inMemory = append(b.inMemory, p...)
		return len(p), nil
	}
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "gangctl-output-"); err == nil {
			err = os.Remove(b.file.Name())
		}
	}
	if err == nil {
		n, err = b.file.Write(p)
	}
	if err != nil {
		return n, fmt.Errorf("hold a step's output (TMPDIR says where): %w", err)
	}
	return n, nil
}

func (b *outputBuffer) copyTo(w io.Writer) error {
	if len(b.inMemory) > 0 {
		if _, err := w.Write(b.inMemory); err != nil {
			return err
		}
	}
	if b.file == nil {
		return nil
	}
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(w, b.file)
	return err
}

func (b *outputBuffer) reset() {
	if b.file != nil {
		_ = b.file.Close() // Its content is no longer needed.
	}
	b.inMemory, b.file = b.inMemory[:0], nil
}
