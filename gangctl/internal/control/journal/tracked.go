package journal

import (
	"cmp"
	"reflect"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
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

	// run is the latest one. earlierRun is the one before, whose derived jobs may still be starting.
	run, earlierRun *trackedRun
	// attempt is the latest one, and earlier the one before. Either may be nil, or of an earlier run.
	attempt, earlier *trackedAttempt
	members          map[string]*trackedMember
	// finishedRun is the last one that the job's member was seen to have gone on from.
	finishedRun string
	// receipt has the numbers of the job's latest entries.
	receipt receipt
}

type trackedRun struct {
	entry history.Run
	// entered says that the history has been told of the run, and enteredSpec is the fingerprint of the jobspec that it got.
	entered     bool
	spec        *jobspec.Spec
	enteredSpec string
	// inherited says that the run was there when this term began.
	inherited bool
	// announced has the IDs of the run's latest events.
	announced []string
	// lastIdleEvent is kept apart, since any number of those must not crowd the start out.
	lastIdleEvent string
}

func (r *trackedRun) hasNewSpec() bool { return r.spec != nil && r.spec.Fingerprint != r.enteredSpec }

type trackedAttempt struct {
	entry history.Attempt
	// since is the Raft index after which its allocations were made.
	since uint64
	// entered says that the history has been told of it, which it is with its first member. changed says that it
	// must be told again.
	entered, changed bool
	// failedAsWhole says that it has failed although no member did.
	failedAsWhole bool
	// changedMembers have yet to be entered.
	changedMembers []*trackedMember
}

type trackedMember struct {
	entry   history.Member
	attempt *trackedAttempt
	alloc   *nomad.Alloc
	role    role
	part    laterPart
	busy    mean
	// outputAsked says that its output has been asked for, or needn't be.
	outputAsked bool
	// ownMean says that the history has no samples which busy lacks: those were taken over, or have been overwritten.
	ownMean bool
}

func (a *trackedAttempt) set(entry history.Attempt, revision uint64) {
	entry.Revision = a.entry.Revision
	a.changed = a.changed || !reflect.DeepEqual(entry, a.entry)
	a.entry = entry
	a.entry.Revision = revision
}

// wantedOutput names the task whose output is still to be asked for, or returns "".
func (m *trackedMember) wantedOutput() string {
	if m.outputAsked {
		return ""
	}
	return telltaleTask(m.alloc, m.role, m.attempt.failedAsWhole)
}

// current returns the member's entry with what is known of it at a moment, for the caller to send.
func (m *trackedMember) current(now time.Time) history.Member {
	entry := m.entry
	entry.Seen, entry.Utilisation = cmp.Or(entry.Released, now.UTC()), m.busy.value()
	m.ownMean = m.ownMean || entry.Utilisation != nil
	return entry
}

func (t *trackedJob) addMember(allocID string, a *trackedAttempt) *trackedMember {
	if t.members == nil {
		t.members = map[string]*trackedMember{}
	}
	t.members[allocID] = &trackedMember{attempt: a, role: role{rank: noRank}}
	return t.members[allocID]
}
