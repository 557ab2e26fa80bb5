package journal

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/report"
)

// This file is the part of a look that announces events to the webhook.

// announceRecord announces what a stored record says. What is only about to be stored may never come true.
func (l *look) announceRecord(r *record.Record) {
	if attemptID(r) != "" && l.attempt != nil && l.attempt.entry.Number > 0 {
		attempt := l.attempt.entry
		attempt.Cause = ""
		if g := l.gang(); g == nil || g.RanCommands() {
			l.announceParentsStart(attempt.Started)
			l.announce(report.JobStarted, attempt.Started, attempt)
		}
		if r.Current.Cause == record.Preempted && r.Phase == record.Stopping {
			attempt.Cause = string(record.Preempted)
			l.announce(report.JobPreempted, l.now, attempt)
		}
	}
	if r.Phase == record.Done {
		l.announceEnd(r)
	}
}

// announceParentsStart does that when the first of its derived jobs starts.
func (l *look) announceParentsStart(at time.Time) {
	if l.parent == nil {
		return
	}
	parent := *l
	parent.trackedJob = l.journal.tracker.jobs[l.parent.Key]
	if parent.trackedJob != nil && parent.run != nil && parent.run.entry.ID == l.run.entry.ParentRun && parent.run.entry.State == stateRunning {
		parent.announceUnless(l.knows(l.record), report.JobStarted, at, history.Attempt{})
	}
}

func (l *look) announceEnd(r *record.Record) {
	if r.DerivedJobs != nil && r.DerivedJobs.Succeeded.Count() > 0 {
		// Its derived jobs may have come and gone while no controller led.
		l.announce(report.JobStarted, r.Current.Started, history.Attempt{})
	}
	l.announce(report.JobEventType("job."+r.Outcome), r.Ended, history.Attempt{Number: r.Attempt})
}

func (l *look) announce(kind report.JobEventType, at time.Time, attempt history.Attempt) {
	l.announceUnless(l.record != nil && l.knows(l.record) && !isPreparing(l.record), kind, at, attempt)
}

// announceUnless adds an event once. done says that an earlier leader has.
func (l *look) announceUnless(done bool, kind report.JobEventType, at time.Time, attempt history.Attempt) {
	const remembered = 4
	event, run := eventOf(kind, at, l.run.entry, attempt), l.run
	if slices.Contains(run.announced, event.ID) {
		return
	}
	run.announced = append(run.announced[max(0, len(run.announced)+1-remembered):], event.ID)
	if !done && !at.Before(l.journal.tracker.announceFrom) {
		l.receipt.webhook = l.journal.webhook.add(event)
	}
}
