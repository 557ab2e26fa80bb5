package logs

import (
	"bytes"
	"errors"
	"io"

	"caravan/gangctl/internal/report"
)

// taskLines is Lines for one output of a member that runs several tasks of an array. It follows the marks between them,
// and passes on the lines of the wanted tasks, each after its own index.
type taskLines struct {
	merger *Merger
	to     io.Writer
	// lines is nil during a task that isn't wanted.
	lines *Lines
	// held may be the start of a mark.
	held []byte
}

// newTaskLines takes what comes before any mark to be of the task with an index. Nomad may have removed the log's start.
func (m *Merger) newTaskLines(to io.Writer, index int) *taskLines {
	t := &taskLines{merger: m, to: to}
	t.begin(index)
	return t
}

func (t *taskLines) begin(index int) {
	m := t.merger
	m.seenRanks[index], t.lines = true, nil
	if m.wanted(report.Member{Rank: index}) {
		prefix := Prefix(index)
		if m.options.NoPrefix {
			prefix = ""
		}
		t.lines = NewLines(t.to, prefix, &m.outputLock)
	}
}

func (t *taskLines) Write(data []byte) (int, error) {
	var errs []error
	rest := append(t.held, data...) //nolint:gocritic // What remains of it goes back to held.
	t.held = nil
	for {
		before, index, after, found := report.CutTaskMark(rest)
		if !found {
			break
		}
		errs = append(errs, t.pass(before), t.Flush())
		t.begin(index)
		rest = after
	}
	if i := bytes.LastIndexByte(rest, report.TaskMarkStart); i >= 0 && len(rest)-i < report.LongestTaskMark && bytes.IndexByte(rest[i:], '\n') < 0 {
		rest, t.held = rest[:i], bytes.Clone(rest[i:])
	}
	return len(data), errors.Join(append(errs, t.pass(rest))...)
}

func (t *taskLines) pass(data []byte) (err error) {
	if t.lines != nil {
		_, err = t.lines.Write(data)
	}
	return err
}

// Flush ends an unfinished line.
func (t *taskLines) Flush() error {
	err := t.pass(t.held)
	if t.held = nil; err != nil || t.lines == nil {
		return err
	}
	return t.lines.Flush()
}

// lastLinesOfTasks is lastLines for each task in some output. What comes before the first mark is left out, since
// its task is unknown.
func lastLinesOfTasks(data []byte, n int) (kept []byte) {
	before, index, after, found := report.CutTaskMark(data)
	if !found {
		return lastLines(before, n)
	}
	for found {
		kept = append(kept, report.TaskMark(index)...)
		before, index, after, found = report.CutTaskMark(after)
		kept = append(kept, lastLines(before, n)...)
	}
	return kept
}
