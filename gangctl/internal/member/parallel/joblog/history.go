package joblog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// maxLine leaves room for the longest command.
const maxLine = 1 << 20

// History says which steps a log has. It takes a few bits a step. The zero value has none.
type History struct{ logged, succeeded bits }

// Logged reports whether the step has ended before.
func (h History) Logged(seq int64) bool { return h.logged.has(seq) }

// Succeeded reports whether any run of the step succeeded.
func (h History) Succeeded(seq int64) bool { return h.succeeded.has(seq) }

type bits map[int64]uint64

func (b bits) has(n int64) bool { return b[n/64]&(1<<(n%64)) != 0 }
func (b bits) add(n int64)      { b[n/64] |= 1 << (n % 64) }

// Read returns the history in the log at path, which need not exist.
func Read(path string) (History, error) {
	h, _, err := read(path)
	return h, err
}

// Resume is Read, and continues the log. It mends a last line that a crash cut short.
// A file that is no job log is left as it is.
func Resume(path string) (*Log, History, error) {
	h, end, err := read(path)
	if err == nil && end.torn {
		err = os.Truncate(path, end.offset)
	}
	if err != nil {
		return nil, h, err
	}
	log, err := Append(path)
	if err == nil && end.unterminated {
		err = log.write("\n")
	}
	return log, h, err
}

// ending describes what follows a log's last newline, at offset.
type ending struct {
	offset             int64
	torn, unterminated bool
}

func read(path string) (History, ending, error) {
	h := History{logged: bits{}, succeeded: bits{}}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return h, ending{}, fmt.Errorf("resume from %s: it is not a regular file", path)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return h, ending{}, nil
	}
	if err != nil {
		return h, ending{}, fmt.Errorf("resume: %w", err)
	}
	defer file.Close()
	end, err := h.scan(bufio.NewReaderSize(file, maxLine))
	if err != nil {
		return h, end, fmt.Errorf("resume from %s: %w", path, err)
	}
	return h, end, nil
}

func (h History) scan(r *bufio.Reader) (end ending, err error) {
	for number := 1; ; number++ {
		raw, err := r.ReadSlice('\n')
		line, last := string(raw), errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return end, fmt.Errorf("line %d is longer than the limit of %d bytes", number, maxLine)
		case err != nil && !last:
			return end, err
		}
		valid := h.note(line)
		end.torn = !valid && last && (number > 1 || strings.HasPrefix(header, line))
		if !valid && !end.torn {
			return end, notALog(number)
		}
		if last {
			end.unterminated = valid && line != ""
			return end, nil
		}
		end.offset += int64(len(line))
	}
}

func notALog(line int) error {
	return fmt.Errorf("line %d is not from a job log, which has nine fields with tabs between: %s",
		line, strings.Join(strings.Fields(header), " "))
}

// note records a line, and reports whether it belongs in a log.
func (h History) note(line string) bool {
	line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	if line == "" || line == strings.TrimSpace(header) {
		return true
	}
	fields := strings.SplitN(line, "\t", 9)
	if len(fields) < 8 {
		return false
	}
	seq, seqErr := strconv.ParseInt(strings.TrimSpace(fields[0]), 10, 64)
	exit, exitErr := strconv.Atoi(strings.TrimSpace(fields[6]))
	signal, signalErr := strconv.Atoi(strings.TrimSpace(fields[7]))
	if errors.Join(seqErr, exitErr, signalErr) != nil || seq < 1 {
		return false
	}
	h.logged.add(seq)
	if exit == 0 && signal == 0 {
		h.succeeded.add(seq)
	}
	return true
}
