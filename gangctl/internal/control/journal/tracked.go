package journal

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// trackedJob is what has been entered about one job ID, so that only changes are.
type trackedJob struct {
	// job, record, allocs and nodes are the facts as they were last seen. withSpec is the last job that had a jobspec.
	job, withSpec *jobspec.Job
	record        *record.Record
	allocs        []*nomad.Alloc
	nodes         map[string]*nomad.Node
	// undecided says that an allocation has yet to be given to an attempt.
	undecided bool
	// unreadable says that the job's record can't be decoded, so that nothing is known of its run.
	unreadable bool
	// waiting is the job while it waits without a record. Only the loop's goroutine reads it.
	waiting *state.Job

	run *trackedRun
	// attempt is the latest one, and earlier the one before. Either may be nil, or of an earlier run.
	attempt, earlier *trackedAttempt
	members          map[string]*trackedMember
	// receipt has the numbers of the job's latest entries.
	receipt receipt
}

type trackedRun struct {
	entry history.Run
	// entered says that the history has been told of the run, and enteredSpec is the fingerprint of the jobspec that it got.
	entered     bool
	spec        *jobspec.Spec
	enteredSpec string
	// announced has the IDs of the run's latest events.
	announced []string
}

type trackedAttempt struct {
	entry history.Attempt
	// since is the Raft index after which its allocations were made.
	since uint64
	// entered says that the history has been told of it, which it is with its first member. changed says that it
	// must be told again.
	entered, changed bool
	// changedMembers have yet to be entered.
	changedMembers []*trackedMember
}

type trackedMember struct {
	entry   history.Member
	attempt *trackedAttempt
	alloc   *nomad.Alloc
	role    role
	busy    mean
	// outputAsked says that its output has been asked for, or needn't be.
	outputAsked bool
	// inherited says that busy has the samples of earlier leaders.
	inherited bool
}

// current returns the member's entry with what is known of it at a moment.
func (m *trackedMember) current(now time.Time) history.Member {
	entry := m.entry
	entry.Seen, entry.Utilisation = cmp.Or(entry.Released, now.UTC()), m.busy.value()
	return entry
}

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
	if r != nil && r.Phase != record.Done && j.InHistory() {
		// A write that arrived late has left it behind, and the run's true end is known.
		r = nil
	}
	l.observeWaiting()
	l.leaveRun(r)
	if r != nil {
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
	case !j.Job.Stop:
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
	}
	l.enterAttempts()
}

// leaveRun ends the last record's run, unless next goes on with it. It reports whether the run is left.
func (l *look) leaveRun(next *record.Record) bool {
	last := l.record
	if last == nil || next != nil && next.RunID() == last.RunID() {
		return false
	}
	if last.Phase != record.Done && (l.run.entered || !last.Derived) {
		ended := endedWithoutRecord(last, l.now)
		l.noteRecord(ended, revisionAfter(last.Index))
		l.announceEnd(ended)
	}
	return true
}

// noteRecord enters a record's run, and notes its attempt.
func (l *look) noteRecord(r *record.Record, revision uint64) {
	if l.run == nil || l.run.entry.ID != r.RunID() {
		l.run = &trackedRun{}
	}
	run := l.run
	if revision < run.entry.Revision {
		// What was entered ahead of a save stands until the record has changed.
		return
	}
	entry := runOf(l.facts, l.parent, r, run.entry)
	changed := !run.entered || !reflect.DeepEqual(entry, run.entry)
	entry.Revision = revision
	run.entry = entry
	if !r.Derived {
		run.spec = cmp.Or(specOf(l.facts, r), run.spec)
	}
	if newSpec := run.spec != nil && run.spec.Fingerprint != run.enteredSpec; (changed || newSpec) && (run.entered || hasBegun(r)) {
		text := ""
		if newSpec {
			text, run.enteredSpec = l.journal.jobspecOf(run), run.spec.Fingerprint
		}
		if run.entered = true; !l.knows(r) {
			l.receipt.history = l.journal.history.add(historyEntry{Run: &entry, Jobspec: text})
		}
	}
	l.noteAttempt(r, revision)
}

func (l *look) noteAttempt(r *record.Record, revision uint64) {
	id, a := attemptID(r), l.attempt
	if a != nil && a.entry.ID != id && a.entry.Run == l.run.entry.ID && l.record != nil && a.entry.ID == attemptID(l.record) {
		a.set(concluded(a.entry, l.record, r), revision)
		if r.Phase == record.Queued && a.entry.Number > 0 && a.entry.Cause != string(record.Preempted) {
			l.announce(report.JobRequeued, l.now, a.entry)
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
		entry.Ended = a.entry.Ended
	}
	a.set(entry, revision)
	a.changed = a.changed && !l.knows(r)
}

func (a *trackedAttempt) set(entry history.Attempt, revision uint64) {
	entry.Revision = a.entry.Revision
	a.changed = a.changed || !reflect.DeepEqual(entry, a.entry)
	a.entry = entry
	a.entry.Revision = revision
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

// noteMembers brings the members up to date with the job's allocations.
func (l *look) noteMembers() {
	var roles map[string]role
	g := l.gang()
	if g != nil && len(l.allocs) > 0 {
		roles = rolesOf(g)
	}
	l.undecided = false
	present := 0
	for _, alloc := range l.allocs {
		m := l.members[alloc.ID]
		if m == nil {
			a := l.attemptFor(alloc)
			if a == nil {
				continue
			}
			m = l.addMember(alloc.ID, a)
		}
		present++
		as, isMember := roles[alloc.ID]
		if m.alloc == alloc && (!isMember || as.rank == m.role.rank) {
			continue
		}
		if isMember {
			m.role = as
		} else if g != nil {
			m.role.interruption = g.Interruption(life.Member{Alloc: alloc, Succeeded: !alloc.Leaving})
		}
		l.noteMember(m, alloc)
	}
	if present < len(l.members) {
		l.releaseVanished()
	}
}

func (t *trackedJob) addMember(allocID string, a *trackedAttempt) *trackedMember {
	if t.members == nil {
		t.members = map[string]*trackedMember{}
	}
	t.members[allocID] = &trackedMember{attempt: a, role: role{rank: noRank}}
	return t.members[allocID]
}

// attemptFor returns the attempt that a new allocation belongs to, or nil. One that Nomad makes between two
// attempts goes with the earlier.
func (l *look) attemptFor(alloc *nomad.Alloc) *trackedAttempt {
	j := l.facts
	if l.record == nil || j.Job != nil && j.Job.Form == jobspec.Plain && alloc.CreateIndex > j.Job.Index {
		return nil
	}
	for _, a := range []*trackedAttempt{l.attempt, l.earlier} {
		if a == nil || alloc.CreateIndex <= a.since {
			continue
		}
		if a == l.attempt && (a.entry.Cause != "" || j.Phase() == record.Queued) && !j.Idle() {
			// The record of the next attempt may be stored already.
			break
		}
		return a
	}
	l.undecided = l.undecided || !j.Idle()
	return nil
}

func (l *look) noteMember(m *trackedMember, alloc *nomad.Alloc) {
	entry := memberOf(alloc, l.nodes[alloc.NodeID], m.role, m.entry, l.now)
	m.entry.Revision = entry.Revision
	changed := !reflect.DeepEqual(entry, m.entry)
	m.entry, m.alloc = entry, alloc
	l.journal.tracker.sawAlloc(alloc.ModifyIndex)
	switch {
	case entry.Booked.IsZero():
	case l.record != nil && l.knows(l.record) && alloc.ModifyIndex < l.known.Allocs:
		m.attempt.entered, m.outputAsked = true, failedTask(alloc) != ""
	case changed || !m.outputAsked && failedTask(alloc) != "":
		m.attempt.changedMembers = append(m.attempt.changedMembers, m)
	}
}

// releaseVanished forgets the members whose allocations Nomad no longer has, and releases those that it never saw end.
func (l *look) releaseVanished() {
	present := make(map[string]bool, len(l.allocs))
	for _, alloc := range l.allocs {
		present[alloc.ID] = true
	}
	var attempts []*trackedAttempt
	for id, m := range l.members {
		if present[id] {
			continue
		}
		delete(l.members, id)
		if m.entry.Released.IsZero() {
			m.entry = releasedAt(m.entry, l.now)
			m.entry.Revision = revisionAfter(m.alloc.ModifyIndex)
			m.attempt.changedMembers, attempts = append(m.attempt.changedMembers, m), append(attempts, m.attempt)
		}
	}
	for _, a := range attempts {
		l.enterAttempt(a)
	}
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
		if task := failedTask(m.alloc); task != "" && !m.outputAsked {
			request := outputRequest{Attempt: a.entry, Task: task}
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
