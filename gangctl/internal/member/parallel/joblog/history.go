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
type History struct{ logged, succeeded bitSet }

// Logged reports whether the step has ended before.
func (h History) Logged(seq int64) bool { return h.logged.has(seq) }

// Succeeded reports whether any run of the step succeeded.
func (h History) Succeeded(seq int64) bool { return h.succeeded.has(seq) }

type bitSet map[int64]uint64

func (b bitSet) has(n int64) bool { return b[n/64]&(1<<(n%64)) != 0 }
func (b bitSet) add(n int64)      { b[n/64] |= 1 << (n % 64) }

// Read returns the history in the log at path, which need not exist.
func Read(path string) (History, error) {
	h, _, err := read(path)
	return h, err
}

// Resume returns the history as Read does, and opens the log for appending. It repairs a last line
// that a crash cut short. A file that is not a job log is left as it is.
func Resume(path string) (*Log, History, error) {
	h, end, err := read(path)
	if err == nil && end.cutShort {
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

// logTail describes the text after a log's last newline, which starts at offset. It may be part of an
// entry (cutShort), or a whole entry that lacks its newline (unterminated).
type logTail struct {
	offset                 int64
	cutShort, unterminated bool
}

func read(path string) (History, logTail, error) {
	h := History{logged: bitSet{}, succeeded: bitSet{}}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return h, logTail{}, fmt.Errorf("resume from %s: it is not a regular file", path)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return h, logTail{}, nil
	}
	if err != nil {
		return h, logTail{}, fmt.Errorf("resume: %w", err)
	}
	defer file.Close()
	end, err := h.scan(bufio.NewReaderSize(file, maxLine))
	if err != nil {
		return h, end, fmt.Errorf("resume from %s: %w", path, err)
	}
	return h, end, nil
}

func (h History) scan(r *bufio.Reader) (end logTail, err error) {
	for number := 1; ; number++ {
		raw, err := r.ReadSlice('\n')
		line, last := string(raw), errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return end, fmt.Errorf("line %d is longer than the limit of %d bytes", number, maxLine)
		case err != nil && !last:
			return end, err
		}
		valid := h.addLine(line)
		end.cutShort = !valid && last && (number > 1 || strings.HasPrefix(header, line))
		if !valid && !end.cutShort {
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

// addLine records a line, and reports whether it belongs in a log.
func (h History) addLine(line string) bool {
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
