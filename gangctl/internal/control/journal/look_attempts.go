package journal

import (
	"cmp"
	"time"

	"caravan/gangctl/internal/control/record"
)

// This file is the part of a look that follows attempts, and enters them with their members.

func (l *look) noteAttempt(r *record.Record, revision uint64) {
	id, a := attemptID(r), l.attempt
	if a != nil && a.entry.ID != id && a.entry.Run == l.run.entry.ID && l.record != nil && a.entry.ID == attemptID(l.record) {
		a.set(concluded(a.entry, l.record, r), revision)
		if r.Phase == record.Queued {
			l.announceReturn(a.entry)
		}
	}
	if id == "" {
		return
	}
	if a == nil || a.entry.ID != id {
		a = &trackedAttempt{since: max(r.Current.HeldIndex, r.Current.LastAllocIndex)}
		// An earlier leader may have entered members that Nomad has collected since.
		a.entered = l.first && len(r.Current.Groups) > 0
		l.attempt, l.earlier = a, l.attempt
	}
	entry := attemptOf(l.run.entry, r)
	if r.Phase == record.Done {
		entry = concluded(entry, r, r)
		entry.Ended, a.failedAsWhole = a.entry.Ended, r.Outcome == record.Failed && (r.Current.Cause == "" || r.Current.Cause == record.Idle)
	}
	a.set(entry, revision)
	a.changed = a.changed && !l.knows(r)
}

// enterAttempts enters the attempts that have changed, or whose members have.
func (l *look) enterAttempts() {
	l.enterAttempt(l.earlier)
	l.enterAttempt(l.attempt)
	for _, m := range l.members {
		l.enterAttempt(m.attempt)
	}
}

func (l *look) enterAttempt(a *trackedAttempt) {
	if a == nil {
		return
	}
	if a.entry.Cause != "" && a.entry.Ended.IsZero() {
		a.entry.Ended = l.endOf(a)
	}
	if len(a.changedMembers) == 0 && (!a.changed || !a.entered) {
		return
	}
	entry := a.entry
	for _, m := range a.changedMembers {
		entry.Members = append(entry.Members, m.current(l.now))
	}
	l.receipt.history = l.journal.history.add(historyEntry{Attempt: &entry})
	for i, m := range a.changedMembers {
		if task := m.wantedOutput(); task != "" {
			request := outputRequest{Attempt: a.entry, Task: task, Asked: l.now}
			request.Attempt.Members = entry.Members[i : i+1]
			l.receipt.output, m.outputAsked = l.journal.output.add(request), true
		}
	}
	a.entered, a.changed, a.changedMembers = true, false, nil
}

// endOf returns when a concluded attempt's last member ended. If some have yet to, it is when the run did.
func (l *look) endOf(a *trackedAttempt) time.Time {
	decided := l.now.UTC()
	if l.run != nil && l.run.entry.ID == a.entry.Run {
		decided = cmp.Or(l.run.entry.Ended, decided)
	}
	var last time.Time
	for _, m := range l.members {
		if m.attempt == a {
			last = latest(last, cmp.Or(m.entry.Released, decided))
		}
	}
	return latest(cmp.Or(last, decided), a.entry.Started)
}
