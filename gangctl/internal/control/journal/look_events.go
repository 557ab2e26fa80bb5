package journal

import (
	"cmp"
	"fmt"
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
		attempt, ran := l.attempt.entry, l.ranCommands()
		if ran {
			l.announceStart(attempt)
			l.announceIdleness(attempt, r.Current.IdleWarning)
		} else {
			attempt.Number = 0
		}
		// Commands may still start while the attempt stops, and their start is announced first.
		if madeWay(r.Current.Cause) && (ran || r.Phase == record.Done) {
			l.announceMakingWay(attempt, r.Current.Cause)
		}
	}
	if r.Phase == record.Done {
		l.announceEnd(r)
	}
}

func (l *look) announceStart(attempt history.Attempt) {
	l.announceParentsStart(attempt.Started)
	attempt.Cause = ""
	l.announce(report.JobStarted, attempt.Started, attempt)
}

// announceIdleness announces an attempt's last warning, if it has had any.
func (l *look) announceIdleness(attempt history.Attempt, warning record.IdleWarning) {
	if warning.At.IsZero() {
		return
	}
	// An attempt can be warned several times, and each is an event of its own.
	attempt.ID, attempt.Cause = fmt.Sprint(attempt.ID, " ", warning.At.UnixMicro()), ""
	event := eventOf(report.JobIdle, warning.At, l.run.entry, attempt)
	event.Reason = warning.Text
	if l.run.lastIdleEvent != event.ID {
		l.run.lastIdleEvent = event.ID
		l.send(event)
	}
}

// madeWay reports whether the scheduler has stopped an attempt that is to be followed by another.
func madeWay(cause record.Cause) bool { return cause == record.Preempted || cause.IsMove() }

func (l *look) announceMakingWay(attempt history.Attempt, cause record.Cause) {
	kind := report.JobPreempted
	if cause.IsMove() {
		kind = report.JobMoved
	}
	attempt.Cause = string(cause)
	l.announce(kind, l.now, attempt)
}

// announceReturn is for a concluded attempt whose job is in line again.
func (l *look) announceReturn(attempt history.Attempt) {
	if attempt.Number > 0 {
		l.announceStart(attempt)
	}
	if cause := record.Cause(attempt.Cause); madeWay(cause) {
		l.announceMakingWay(attempt, cause)
	} else if attempt.Number > 0 {
		l.announce(report.JobRequeued, l.now, attempt)
	}
}

// ranCommands reports whether the record's attempt has. Of one that has ended only the record tells, so that no
// start is announced after the end.
func (l *look) ranCommands() bool {
	if g := l.gang(); g != nil && l.record.Phase != record.Done {
		return g.RanCommands()
	}
	return l.record.Outcome == record.Succeeded ||
		slices.ContainsFunc(l.record.Current.Groups, func(group record.Group) bool { return group.Stage != record.Preparing })
}

// announceParentsStart does that when the first of its derived jobs starts. Each leader that sees one start repeats it.
func (l *look) announceParentsStart(at time.Time) {
	job, run := l.trackedParent(l.run.entry)
	if job != nil && run == job.run && run.entry.State == stateRunning && !l.announcedEarlier() {
		parent := *l
		parent.trackedJob, parent.known = job, cursor{}
		parent.announce(report.JobStarted, at, history.Attempt{})
	}
}

func (l *look) announceEnd(r *record.Record) {
	if r.DerivedJobs != nil && r.DerivedJobs.Succeeded.Count() > 0 {
		// Its derived jobs may have come and gone while no controller led.
		l.announce(report.JobStarted, cmp.Or(l.run.entry.Started, r.Current.Started), history.Attempt{})
	}
	l.announce(report.JobEventType("job."+r.Outcome), r.Ended, history.Attempt{Number: r.Attempt})
}

// announcedEarlier reports whether an earlier leader has announced all that follows from the record.
func (l *look) announcedEarlier() bool {
	return l.record != nil && l.knows(l.record) && !isPreparing(l.record)
}

// announce adds an event once.
func (l *look) announce(kind report.JobEventType, at time.Time, attempt history.Attempt) {
	const remembered = 4
	event, run := eventOf(kind, at, l.run.entry, attempt), l.run
	if slices.Contains(run.announced, event.ID) {
		return
	}
	run.announced = append(run.announced[max(0, len(run.announced)+1-remembered):], event.ID)
	l.send(event)
}

func (l *look) send(event report.JobEvent) {
	if !l.announcedEarlier() && !event.Time.Before(l.journal.tracker.announceFrom) {
		l.receipt.webhook = l.journal.webhook.add(event)
	}
}
