package step

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// maxPipe is the most that a pipe holds, unless root raises it.
const maxPipe = 1 << 20

// Pipe copies all that a step writes to WriteEnd to a writer.
type Pipe struct {
	WriteEnd, readEnd *os.File
	copied            chan error
}

// NewPipe returns a Pipe that copies already.
func NewPipe(to io.Writer) (*Pipe, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start a step: %w", err)
	}
	return PipeOf(output, input, to), nil
}

// PipeOf is NewPipe for two ends that exist, such as a terminal's. The one to read from must not block.
func PipeOf(output, input *os.File, to io.Writer) *Pipe {
	p := &Pipe{WriteEnd: input, readEnd: output, copied: make(chan error, 1)}
	go func() {
		err := p.copy(to)
		_ = output.Close() // A step that writes on gets SIGPIPE, and does not block.
		p.copied <- err
	}()
	return p
}

// Finish returns when all that the ended step wrote is copied. It waits for processes that the step left in the
// background only for patience.
func (p *Pipe) Finish(patience time.Duration) error {
	_ = p.WriteEnd.Close()
	_ = p.readEnd.SetReadDeadline(time.Now().Add(patience)) // It fails if the copy has ended.
	return <-p.copied
}

func (p *Pipe) copy(to io.Writer) error {
	buffer := make([]byte, 512) // Most small steps write less.
	for {
		n, err := p.readEnd.Read(buffer)
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, syscall.EIO), errors.Is(err, syscall.ECONNRESET): // A terminal and a socket can end so.
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return p.drain(to, buffer)
		case err != nil:
			return err
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		buffer = grown(buffer, n)
	}
}

func grown(buffer []byte, used int) []byte {
	const large = 64 << 10
	if used == len(buffer) && used < large {
		return make([]byte, large)
	}
	return buffer
}

// drain copies what is in the pipe now.
func (p *Pipe) drain(to io.Writer, buffer []byte) error {
	raw, err := p.readEnd.SyscallConn()
	if err != nil {
		return err
	}
	for total := 0; total < maxPipe; {
		n := 0
		// The descriptor does not block, so an error means that the pipe is empty.
		if err := raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) }); err != nil || n <= 0 {
			return err
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		total, buffer = total+n, grown(buffer, n)
	}
	return nil
}
