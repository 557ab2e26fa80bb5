// Package joblog writes and reads job logs in GNU parallel's format.
package joblog

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const header = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n"

// Entry is one finished step.
type Entry struct {
	Seq int64
	// Host is ":" for a step that ran outside a gang.
	Host    string
	Start   time.Time
	Runtime time.Duration
	// Received is the size of the step's standard output.
	Received     int64
	Exit, Signal int
	Command      string
}

// Log is an open job log.
type Log struct {
	w    io.Writer
	file *os.File
}

// To starts a log on w.
func To(w io.Writer) (*Log, error) {
	l := &Log{w: w}
	return l, l.write(header)
}

// Create starts a log at path, in place of any that is there.
func Create(path string) (*Log, error) { return open(path, os.O_TRUNC) }

// Append continues the log at path, or starts it.
func Append(path string) (*Log, error) { return open(path, 0) }

func open(path string, flag int) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|flag, 0o666)
	if err != nil {
		return nil, fmt.Errorf("open the job log: %w", err)
	}
	l := &Log{w: file, file: file}
	info, err := file.Stat()
	if err == nil && info.Size() == 0 {
		err = l.write(header)
	}
	if err != nil {
		_ = file.Close() // The first error says more.
		return nil, err
	}
	return l, nil
}

// Add writes an entry in one call, unbuffered, so that a killed run loses no finished step.
// A newline in the command becomes a NUL, as in GNU parallel.
func (l *Log) Add(e Entry) error {
	return l.write(fmt.Sprintf("%d\t%s\t%.3f\t%10.3f\t0\t%d\t%d\t%d\t%s\n",
		e.Seq, e.Host, float64(e.Start.UnixMilli())/1000, e.Runtime.Seconds(),
		e.Received, e.Exit, e.Signal, strings.ReplaceAll(e.Command, "\n", "\x00")))
}

func (l *Log) write(line string) error {
	if _, err := io.WriteString(l.w, line); err != nil {
		return fmt.Errorf("write the job log: %w", err)
	}
	return nil
}

// Close closes the log's file, if it has one.
func (l *Log) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
