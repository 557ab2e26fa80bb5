package journal

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// This file is the part of a look that follows a member from one task of its array to the next. Each task is a run of
// its own, and has the part of the allocation's time from when it was given out until the next one was.

// goesOn reports whether one record follows another because the member has gone on to a later task.
func goesOn(last, next *record.Record) bool {
	return next != nil && next.Later != nil && next.Later.Before.Run == last.RunID()
}

// laterPart is the part of an allocation that a later task has. It is zero for the allocation's first task.
type laterPart struct {
	allocID string
	since   time.Time
}

// laterPartOf returns the part of an allocation that a record's run has.
func laterPartOf(r *record.Record, alloc *nomad.Alloc) laterPart {
	if r == nil || r.Later == nil || r.Later.Alloc != gate.ShortID(alloc.ID) {
		return laterPart{}
	}
	return laterPart{history.LaterTaskID(alloc.ID, r.Later.Index), r.Later.Since.UTC()}
}

// of returns that part of the entry about a whole allocation.
func (p laterPart) of(m history.Member) history.Member {
	if p.allocID == "" {
		return m
	}
	m.AllocID, m.Booked, m.Provisional = p.allocID, p.since, false
	if !m.Released.IsZero() {
		m.Released = latest(m.Released, p.since)
	}
	return m
}

// noteFinishedTask enters the success of the task that a record's member has gone on from. All of that follows from the
// record, which moves past the attempt only once the entries are safe.
func (l *look) noteFinishedTask(r *record.Record) {
	if r.Later == nil || l.finishedRun == r.Later.Before.Run {
		return
	}
	later, before := r.Later, r.Later.Before
	l.finishedRun = before.Run
	i := slices.IndexFunc(l.facts.Allocs, func(a *nomad.Alloc) bool { return gate.ShortID(a.ID) == later.Alloc })
	sameAttempt := attemptID(r) != "" && len(r.Current.Groups) > 0 && r.Current.Groups[0].Members[0].Alloc == later.Alloc
	run := runOf(l.facts, l.parent, r, history.Run{})
	run.Changes = nil
	if l.run != nil && l.run.entry.ID == before.Run {
		run, l.attempt = l.run.entry, nil
	}
	var member []history.Member
	if i >= 0 {
		member = append(member, l.finishedMember(r, l.facts.Allocs[i]))
	}
	if !sameAttempt || l.knows(r) {
		return
	}
	run.ID, run.Revision, run.ArrayIndex, run.Restarts = before.Run, revisionAt(r.Index), &before.Index, before.Restarts
	run.State, run.Reason, run.ExitCode = string(record.Succeeded), "", 0
	run.Started, run.Ended = before.Started.UTC(), later.Since.UTC()
	attempt := attemptOf(run, r)
	attempt.Revision, attempt.Number, attempt.Started, attempt.Ended = run.Revision, before.Attempt, run.Started, run.Ended
	attempt.Queue, attempt.Cause, attempt.Members = cmp.Or(run.Queue, attempt.Queue), string(record.Succeeded), member
	l.journal.history.add(historyEntry{Run: &run})
	l.receipt.history = l.journal.history.add(historyEntry{Attempt: &attempt})
	if !run.Ended.Before(l.journal.tracker.announceFrom) {
		l.receipt.webhook = l.journal.webhook.add(eventOf(report.JobSucceeded, run.Ended, run, history.Attempt{Number: before.Attempt}))
	}
}

// finishedMember returns the entry about the finished task's part of an allocation, and stops following that part.
func (l *look) finishedMember(r *record.Record, alloc *nomad.Alloc) history.Member {
	later, before := r.Later, r.Later.Before
	tracked := cmp.Or(l.members[alloc.ID], &trackedMember{})
	delete(l.members, alloc.ID)
	m := memberOf(alloc, l.nodes[alloc.NodeID], tracked.role, tracked.entry, l.now)
	m.Revision, m.Rank, m.Status, m.ExitCode = revisionAfter(max(r.Index, alloc.ModifyIndex)), before.Index, api.AllocClientStatusComplete, new(0)
	m.Released, m.Seen, m.Utilisation = later.Since.UTC(), later.Since.UTC(), tracked.busy.value()
	switch {
	case before.Later:
		m = laterPart{history.LaterTaskID(alloc.ID, before.Index), before.Started.UTC()}.of(m)
	case m.Booked.IsZero() || m.Booked.After(m.Released):
		// Its client has yet to report the start, or has a clock that is ahead.
		m.Booked, m.Provisional = m.Released.Add(-before.Took), false
	}
	return m
}
