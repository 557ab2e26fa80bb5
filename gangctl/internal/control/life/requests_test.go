package life

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

func (s *scenario) by(user, action string) record.Change {
	return record.Change{Time: s.Now, User: user, Action: action}
}

func (s *scenario) askToPause() {
	s.Record = s.Pause(s.by("bob", record.ActionPause))
	s.settle()
}

func (s *scenario) askToResume() {
	s.Record = s.Resume(s.by("bob", record.ActionResume))
	s.settle()
}

// follow shows a derived job what has been done to its parent.
func (s *scenario) follow(parent *scenario) {
	s.FollowParent(parent.Gang, parent.DerivedGroups()[0].DerivedID)
	s.settle()
}

func TestAPauseInAnyPhaseKeepsTheJobsAgeAndRestarts(t *testing.T) {
	for name, prepare := range map[string]func(*scenario){
		"waiting":  func(*scenario) {},
		"starting": func(s *scenario) { s.admit(); s.addAlloc("g", 0) },
		"running":  func(s *scenario) { s.start() },
		"stopping": func(s *scenario) { s.do(s.start().Stop(record.Preempted, "")) },
	} {
		s := submittedBy(t, alice, controller, unchanged)
		submitted := s.Job.Submitted
		s.Now = s.Now.Add(time.Hour)
		s.Settled = false
		prepare(s)
		s.Settled = true
		s.Record = s.Pause(s.by("bob", record.ActionPause))
		s.settle()
		require.True(t, s.Paused() && s.Admissible(), name)
		require.Equal(t, "it was paused by bob", s.PauseReason(), name)
		_, keepUntil := s.PreviousRoom()
		require.Zero(t, keepUntil, name)

		s.askToResume()
		require.False(t, s.Paused(), name)
		require.Equal(t, submitted, s.Record.Submitted, name)
		require.Zero(t, s.Record.Restarts, name)
		require.Equal(t, []string{"pause by bob", "resume by bob"}, s.changes(), name)
		require.Equal(t, record.Running, s.start().Phase(), name)
	}
}

func TestAPauseAndARequeueLeaveTimeToSave(t *testing.T) {
	for action, ask := range map[string]func(*scenario, record.Change) *record.Record{
		record.ActionPause:   (*scenario).Pause,
		record.ActionRequeue: func(s *scenario, change record.Change) *record.Record { return s.Requeue(change, s.index) },
	} {
		s := submittedBy(t, alice, controller, func(job *api.Job) { job.SetMeta("gang_max_restarts", "0") }).start()
		s.Timing.PreemptSignal, s.Timing.PreemptGrace = "SIGUSR1", time.Minute
		for _, alloc := range s.Allocs {
			alloc.Tasks["t"] = nomad.Task{Started: s.Now}
		}
		s.Record = ask(s, s.by("bob", action))
		s.settle()
		require.Equal(t, []string{"SIGUSR1 0", "SIGUSR1 1"}, s.signals, action)
		require.True(t, s.HoldsResources(), action)
		s.wait(time.Minute)
		require.True(t, s.Admissible(), action)
		require.Contains(t, s.Record.Reason, action+"d by bob")
		require.Zero(t, s.Record.NotBefore, action)
		require.Equal(t, time.Minute, s.RunTime(), action)
	}
}

func TestAPauseOutlastsAChangedJobspecAndEndsWithTheRun(t *testing.T) {
	s := submittedBy(t, alice, controller, unchanged).start()
	s.askToPause()
	s.registerChanged(alice, s.Job.Spec.Raw, otherCommand)
	s.settle()
	require.True(t, s.Paused())

	s.stopJob()
	s.settle()
	require.Equal(t, record.Cancelled, s.Record.Outcome)
	s.registerChanged(alice, s.Job.Raw, func(job *api.Job) { job.Stop = new(false) })
	s.settle()
	require.True(t, s.Admissible() && !s.Paused())
}

func TestAGangThatFinishesAsItIsPausedHasSucceeded(t *testing.T) {
	s := submittedBy(t, alice, controller, unchanged).start()
	s.Record = s.Pause(s.by("bob", record.ActionPause))
	s.finish(s.Allocs...)
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
	require.False(t, s.Paused())
}

// A controller that can't read the parent's record knows a derived job only by its own.
func TestADerivedJobsOwnRecordHasItsParentsPause(t *testing.T) {
	parent := submittedBy(t, alice, controller, independent).split()
	waiting, running := parent.derived(controller, unchanged), parent.derived(controller, unchanged).start()
	parent.askToPause()
	_, orders, _ := parent.NextForDerived(nil)
	require.Empty(t, orders.Start)
	for _, s := range []*scenario{waiting, running} {
		s.follow(parent)
		require.True(t, s.Record.IsPaused() && s.Admissible())
		s.FollowParent(&Gang{}, jobspec.DerivedID{})
		require.True(t, s.Paused())
	}

	parent.askToResume()
	_, orders, _ = parent.NextForDerived(nil)
	require.Len(t, orders.Start, 2)
	for _, s := range []*scenario{waiting, running} {
		s.follow(parent)
		require.False(t, s.Record.IsPaused())
		require.Equal(t, "alice", s.Owner().User)
	}
}

func TestAParentsRequeueStopsEachDerivedJobOnce(t *testing.T) {
	parent := submittedBy(t, alice, controller, independent).split()
	s := parent.derived(controller, unchanged).start()
	parent.Record = parent.Requeue(parent.by("bob", record.ActionRequeue), s.index)
	s.follow(parent)
	require.True(t, s.Admissible())
	require.Contains(t, s.Record.Reason, "requeued by bob")
	require.Equal(t, record.Running, s.start().Phase())
}

func TestAReplicasProgressDeadlineCountsAnewAfterAPause(t *testing.T) {
	update := &api.UpdateStrategy{ProgressDeadline: new(time.Minute)}
	parent := submittedBy(t, alice, controller, independentService).split()
	replica := parent.derived(controller, unchanged)
	parent.askToPause()
	parent.wait(time.Hour)
	parent.askToResume()
	replica.follow(parent)
	require.False(t, DerivedJob{Gang: replica.Gang}.unhealthy(update, parent.Now))
	require.True(t, DerivedJob{Gang: replica.Gang}.unhealthy(update, parent.Now.Add(time.Minute)))
}

func TestFailedMembersHaveTheirIndexesAndCodes(t *testing.T) {
	s := submittedBy(t, alice, controller, func(job *api.Job) {
		independent(job)
		job.SetMeta(jobspec.ArrayKey, "23,4,17,99").TaskGroups[0].Count = new(4)
	}).split()
	var ended []DerivedJob
	for number, r := range []*record.Record{
		{Outcome: record.Failed, Current: record.Attempt{ExitCode: 7}, Reason: "it crashed"},
		{Outcome: record.Succeeded},
		{Outcome: record.Failed, Current: record.Attempt{ExitCode: 137}},
		{Outcome: record.Cancelled},
	} {
		id := s.DerivedGroups()[0].DerivedID
		id.Number, r.Phase = number, record.Done
		ended = append(ended, DerivedJob{DerivedID: id, Gang: &Gang{Record: r}})
	}
	action, _, _ := s.NextForDerived(ended)
	s.do(action)
	require.Equal(t, []FailedMember{{4, 7}, {23, 137}, {99, 0}}, s.FailedMembers())
	require.Equal(t, "3 of 4 members failed; the first was rank 4 (it crashed)", s.Record.Reason)
}
