package logs

import (
	"context"
	"errors"
	"fmt"

	"caravan/gangctl/internal/report"
)

// This file prints what the history has kept of logs that Nomad no longer has.

// KeptOutput returns the ends of the output of a job's failed members.
type KeptOutput func(context.Context) ([]report.Output, error)

// ReadKept prints the kept output of the members whose logs Read didn't find. Call it just before Close.
func (m *Merger) ReadKept(ctx context.Context, job *report.Job, kept KeptOutput) {
	if !m.mayLackFailedMembers(job) {
		return
	}
	if m.options.Task != "" {
		m.keptErr = errors.New("it keeps output by member, so leave out -task")
		return
	}
	outputs, err := kept(ctx)
	if m.keptErr = err; err != nil {
		return
	}
	// Each member of an array counts its own attempts.
	latest := map[string]int{}
	for _, output := range outputs {
		latest[output.Job] = max(latest[output.Job], output.Attempt)
	}
	if job.Parts == nil {
		latest[job.ID] = max(latest[job.ID], job.Attempt)
	}
	for _, output := range outputs {
		earlier := output.Attempt < latest[output.Job]
		if m.readAllocs[output.AllocID] || !m.wanted(report.Member{Rank: output.Rank}) || m.options.Latest && earlier || len(output.Stdout)+len(output.Stderr) == 0 {
			continue
		}
		m.notify(fmt.Sprintf("From the history, the end of the output of rank %d in attempt %d:", output.Rank, output.Attempt))
		prefix := Prefix(output.Rank)
		if m.options.NoPrefix {
			prefix = ""
		}
		m.readErr = errors.Join(m.readErr,
			printLast(NewLines(m.out, prefix, &m.outputLock), output.Stdout, m.keptTail),
			printLast(NewLines(m.err, prefix, &m.outputLock), output.Stderr, m.keptTail))
		m.found, m.foundKept, m.seenRanks[output.Rank] = true, true, true
		delete(m.goneAllocs, output.AllocID)
	}
}

// mayLackFailedMembers spares the history a question where Nomad has given all there is.
func (m *Merger) mayLackFailedMembers(job *report.Job) bool {
	return !m.found && job.State.Ended() || len(m.goneAllocs) > 0 || m.readErr != nil || job.Restarts > 0 || job.Attempt > 1 ||
		job.Parts != nil && job.Parts.Failed > 0 || m.lacksEarlierAttempts(job)
}

// printLast prints the last count lines of a text, or all for AllLines.
func printLast(to *Lines, text []byte, count int) error {
	if count != AllLines {
		text = lastLines(text, count)
	}
	_, err := to.Write(text)
	return errors.Join(err, to.Flush())
}

// aboutKept says why the history gave no output.
func (m *Merger) aboutKept() string {
	if m.keptErr != nil {
		return "the history gave none: " + m.keptErr.Error()
	}
	return "the history has kept none, as it keeps only the end of a failed member's output"
}
