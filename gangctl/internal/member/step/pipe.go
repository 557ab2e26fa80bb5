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

// pipe copies all that a step writes to writeEnd to a writer.
type pipe struct {
	writeEnd, readEnd *os.File
	copied            chan error
}

func newPipe(to io.Writer) (*pipe, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start a step: %w", err)
	}
	p := &pipe{writeEnd: input, readEnd: output, copied: make(chan error, 1)}
	go func() {
		err := p.copy(to)
		_ = output.Close() // A step that writes on gets SIGPIPE, and does not block.
		p.copied <- err
	}()
	return p, nil
}

// finish returns when all that the ended step wrote is copied. It does not wait for processes
// that the step left in the background.
func (p *pipe) finish() error {
	_ = p.writeEnd.Close()
	_ = p.readEnd.SetReadDeadline(time.Now()) // It fails if the copy has ended.
	return <-p.copied
}

func (p *pipe) copy(to io.Writer) error {
	buffer := make([]byte, 512) // Most small steps write less.
	for {
		n, err := p.readEnd.Read(buffer)
		switch {
		case errors.Is(err, io.EOF):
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
func (p *pipe) drain(to io.Writer, buffer []byte) error {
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
