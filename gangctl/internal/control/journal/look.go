package journal

import (
	"cmp"
	"reflect"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// look is one look at a job. It brings the trackedJob up to date, and enters what has changed.
type look struct {
	*trackedJob
	journal *Journal
	now     time.Time
	// facts is the job, and parent its parent or nil.
	facts, parent *state.Job
	// first marks a new leader's first look, at which known is how far an earlier leader has come. Otherwise that is zero.
	first bool
	known cursor
}

// knows reports whether an earlier leader has entered what follows from a record.
func (l *look) knows(r *record.Record) bool { return r.Index != 0 && r.Index <= l.known.Records }

// observe enters the job as it is.
func (l *look) observe() {
	j := l.facts
	sameAllocs := len(j.Allocs) == len(l.allocs) && (len(j.Allocs) == 0 || &j.Allocs[0] == &l.allocs[0])
	l.nodes = j.Nodes
	// An accessor may get its name later.
	sameOwner := j.Record == nil || l.run == nil || j.Owner().User == l.run.entry.User
	if j.Job == l.job && j.Record == l.record && sameAllocs && sameOwner && !l.undecided && (l.waiting == nil || j.HasSpec()) {
		return
	}
	if j.HasSpec() {
		l.withSpec = j.Job
	}
	r := j.Record
	if r != nil && r.Phase != record.Done && j.HasStoredEnding() {
		// A write that arrived late has left it behind, and the run's true end is known.
		r = nil
	}
	l.observeWaiting()
	l.leaveRun(r)
	if r != nil {
		l.noteFinishedTask(r)
		l.noteRecord(r, revisionAt(r.Index))
		l.journal.tracker.sawRecord(r.Index)
	}
	l.job, l.record, l.allocs = j.Job, r, j.Allocs
	l.noteMembers()
	l.enterAttempts()
	if r != nil {
		l.announceRecord(r)
	}
}

// observeWaiting ends the run of a job that is purged while it only waits, and so never gets a record.
func (l *look) observeWaiting() {
	j, was := l.facts, l.waiting
	switch {
	case j.Record != nil:
		if was != nil && l.run == nil && was.Job.CreateIndex == j.Record.CreateIndex {
			// A stop changes the time of submission that Nomad gives.
			l.run = &trackedRun{entry: history.Run{ID: j.Record.RunID(), Submitted: was.Job.Submitted.UTC()}}
		}
		l.waiting = nil
	case was != nil && (j.Job == nil || j.Job.CreateIndex != was.Job.CreateIndex):
		if !j.Idle() {
			// Its first record may be on its way.
			return
		}
		r := endedWithoutRecord(was.EditRecord(), l.now)
		r.Reason = "the job was purged"
		purged := *l
		purged.facts = was
		purged.noteRecord(r, revisionAfter(0))
		purged.announceEnd(r)
		l.waiting, l.run = nil, nil
		l.observeWaiting()
	case !j.HasSpec() || j.IsDerived() || j.Job.Spec.Kind == jobspec.Launcher:
		l.waiting = nil
	case !j.Job.Stop && (j.Job.Form == jobspec.Held || was == nil):
		// The event of an admission may come before its record is seen, and has a later time of submission.
		l.waiting = j
	}
}

// beforeSave enters the end of the attempt, or of the run, that a record is about to move past. next is nil for a deletion.
func (l *look) beforeSave(next *record.Record) {
	if l.record == nil {
		return
	}
	if !l.leaveRun(next) {
		l.noteRecord(next, revisionAfter(l.record.Index))
		// Commands that have succeeded have started, whatever becomes of the save.
		succeeds := l.record.Phase != record.Done && next.Outcome == record.Succeeded
		if succeeds && attemptID(next) != "" && l.attempt != nil && l.attempt.entry.Number > 0 {
			l.announceStart(l.attempt.entry)
		}
	}
	l.enterAttempts()
}

// leaveRun ends the last record's run, unless next goes on with it. It reports whether the run is left.
func (l *look) leaveRun(next *record.Record) bool {
	last := l.record
	if last == nil || next != nil && next.RunID() == last.RunID() {
		return false
	}
	if last.Phase != record.Done && !goesOn(last, next) && (l.run.entered || !last.Derived) {
		ended := endedWithoutRecord(last, l.now)
		l.noteRecord(ended, revisionAfter(last.Index))
		l.announceEnd(ended)
	}
	return true
}

// noteRecord enters a record's run, and notes its attempt.
func (l *look) noteRecord(r *record.Record, revision uint64) {
	if l.run == nil || l.run.entry.ID != r.RunID() {
		l.run, l.earlierRun = &trackedRun{inherited: l.first}, l.run
	}
	run := l.run
	if revision < run.entry.Revision {
		// What was entered ahead of a save stands until the record has changed.
		return
	}
	entry := runOf(l.facts, l.parent, r, run.entry)
	// An earlier leader may have entered another end ahead of a save that failed, with the same revision as ours.
	// The end that was saved must outrank both.
	contested := run.inherited && r.Phase == record.Done && revision > run.entry.Revision
	changed := !run.entered || contested || !reflect.DeepEqual(entry, run.entry)
	entry.Revision = revision
	run.entry = entry
	if !r.Derived {
		run.spec = cmp.Or(specOf(l.facts, r), run.spec)
	}
	if (changed || run.hasNewSpec()) && (run.entered || hasBegun(r) || !entry.Started.IsZero()) {
		l.enterRun(l.trackedJob, run, l.knows(r))
	}
	l.enterParentsStart(entry)
	l.noteAttempt(r, revision)
}

// trackedParent returns the parent of a derived job, and that run of it which the job belongs to. Both are nil if
// that run is no longer tracked.
func (l *look) trackedParent(derived history.Run) (*trackedJob, *trackedRun) {
	if l.facts.DerivedID == nil {
		return nil, nil
	}
	if parent := l.journal.tracker.jobs[l.facts.DerivedID.Parent]; parent != nil {
		for _, run := range []*trackedRun{parent.run, parent.earlierRun} {
			if run != nil && run.entry.ID == derived.ParentRun {
				return parent, run
			}
		}
	}
	return nil, nil
}

// enterParentsStart gives a parent's run the start of the first of its derived jobs.
func (l *look) enterParentsStart(derived history.Run) {
	parent, run := l.trackedParent(derived)
	if parent == nil || derived.Started.IsZero() {
		return
	}
	if run.entry.Started.IsZero() || derived.Started.Before(run.entry.Started) {
		run.entry.Started = derived.Started
		// An earlier leader has entered this only if it has come past both records.
		l.enterRun(parent, run, l.facts.Record != nil && l.knows(l.facts.Record) && parent.record != nil && l.knows(parent.record))
		l.receipt.history = max(l.receipt.history, parent.receipt.history)
	}
}

// enterRun enters a job's run, with its jobspec if that is new. known says that an earlier leader has done so.
func (l *look) enterRun(t *trackedJob, run *trackedRun, known bool) {
	text := ""
	if run.hasNewSpec() {
		text, run.enteredSpec = l.journal.jobspecOf(run), run.spec.Fingerprint
	}
	if run.entered = true; !known {
		t.receipt.history = l.journal.history.add(historyEntry{Run: &run.entry, Jobspec: text})
	}
}

// gang returns the facts with a job that has a jobspec, as life needs them, or nil.
func (l *look) gang() *life.Gang {
	if l.record == nil || l.withSpec == nil {
		return nil
	}
	g := l.facts.Gang
	g.Job = l.withSpec
	return &g
}
