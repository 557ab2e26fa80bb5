package life

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
)

// grown is a running gang of two with templates, and a third member that has just passed its gate.
func grown(t *testing.T) (s *scenario, first []*nomad.Alloc, added *nomad.Alloc) {
	s, first = templated(t, func(group *api.TaskGroup) { group.SetMeta("gang_min", "1") })
	s.set(first[1], "t", nomad.Task{Started: s.Now})
	plan := jobtest.Plan(s.Job.Spec, s.NewPlan().Token)
	plan.Groups[0].Count, plan.Groups[0].Want = 1, 1
	s.do(s.Grow(plan))
	added = s.placeIn(s.Record.Current.Growing[0], 1)[0]
	require.Len(t, s.Members(), 3)
	s.signals = nil
	return s, first[:2:2], added
}

func TestAnAddedMemberIsNotReleasedIntoAFinishedGang(t *testing.T) {
	s, first, added := grown(t)
	s.finish(first...)
	s.set(added, "t", nomad.Task{Started: s.Now})
	require.Empty(t, s.signals)
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestAStoppedGangIsDoneUnlessAnAddedMemberHadJoinedIt(t *testing.T) {
	for name, c := range map[string]struct {
		signals []string
		want    record.Phase
	}{
		"its release was lost": {nil, record.Done},
		"it was released":      {[]string{admission.ReleaseSignal}, record.Queued},
	} {
		t.Run(name, func(t *testing.T) {
			s, first, added := grown(t)
			s.ResendAt = s.Now.Add(time.Second)
			s.set(added, "t", nomad.Task{Started: s.Now})
			s.finish(first...)
			s.do(s.Stop(record.Preempted, "it was preempted"))
			s.end(added, api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Killed: true, Exited: true, Signals: c.signals})
			s.settle()
			require.Equal(t, c.want, s.Phase())
		})
	}
}

func TestAnAddedMemberThatNeverStartsCostsTheGangNothing(t *testing.T) {
	s, _, _ := grown(t)
	s.wait(time.Minute)
	require.Equal(t, record.Running, s.Phase())
	require.Len(t, s.Members(), 2)
}

func TestAnAddedMemberWhoseReleaseWentUnansweredMayHaveWorked(t *testing.T) {
	s, first, added := grown(t)
	s.ResendAt = s.Now.Add(time.Hour)
	s.set(added, "t", nomad.Task{Started: s.Now, Signals: []string{admission.ReleaseSignal}})
	s.finish(first...)
	s.Now = s.Now.Add(time.Minute)
	for s.Phase() == record.Running {
		s.do(s.Next())
	}
	require.Equal(t, record.Stopping, s.Phase())
	require.Contains(t, s.Record.Reason, "the work of those is not done")
}

func TestAnAllocationThatWasNeverAMemberTakesNoWorkWithIt(t *testing.T) {
	s := admitted(t, nil)
	allocs := s.place(2)
	s.do(s.Shrink([]int{1}, "it was shrunk"))
	s.end(allocs[0], api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true})
	s.end(s.addAlloc("g", 0), api.AllocClientStatusFailed, nomad.Task{})
	s.end(allocs[1], api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true})
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestAChangeInPlaceCostsAGrownGangOnlyItsAddedMembers(t *testing.T) {
	s, _, added := grown(t)
	s.set(added, "t", nomad.Task{Started: s.Now})
	changed := *s.Job.Spec.Source
	changed.Priority = new(70)
	raw, err := json.Marshal(changed)
	require.NoError(t, err)
	s.register(raw)
	added.Leaving = true
	s.settle()
	require.Equal(t, record.Running, s.Phase())
	require.Equal(t, s.Job.Spec.Fingerprint, s.Record.Fingerprint)
}

func TestAMemberThatNeverRanIsNotWaitedForToSave(t *testing.T) {
	s, first, _ := grown(t)
	s.Timing.PreemptSignal, s.Timing.PreemptGrace = "SIGUSR1", time.Minute
	s.do(s.Stop(record.Preempted, "it was preempted"))
	s.settle()
	require.Equal(t, []string{"caravan:handlers:SIGUSR1 0", "caravan:handlers:SIGUSR1 1"}, s.signals)
	for _, alloc := range first {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true, Signals: []string{"caravan:handlers:SIGUSR1"}})
	}
	s.settle()
	require.True(t, s.Admissible())
}

func TestAGangThatFinishesAsAnAddedMemberIsDroppedRunsAgainOnlyIfThatHadStarted(t *testing.T) {
	for name, c := range map[string]struct {
		started time.Time
		signals []string
		want    record.Phase
	}{
		"it never started":      {time.Time{}, nil, record.Done},
		"it was never released": {time.Unix(1000, 0), nil, record.Done},
		"it had started":        {time.Unix(1000, 0), []string{admission.ReleaseSignal}, record.Queued},
	} {
		t.Run(name, func(t *testing.T) {
			s, first, added := grown(t)
			s.register(s.Job.Spec.Raw)
			added.Leaving = true
			s.settle()
			s.finish(first...)
			s.settle()
			s.end(added, api.AllocClientStatusComplete, nomad.Task{Started: c.started, Signals: c.signals, Killed: true})
			s.settle()
			require.Equal(t, c.want, s.Phase())
		})
	}
}

// The controller holds a finishing gang to be rid of an added member, and the last member may end just before that.
func TestAGangThatFinishesLosesNothingWithADroppedMemberThatWasNeverReleased(t *testing.T) {
	for name, drop := range map[string]func(*scenario){
		"it is shrunk":          func(s *scenario) { s.do(s.Shrink([]int{2}, "it was shrunk")) },
		"it is submitted again": func(s *scenario) { s.register(s.Job.Spec.Raw) },
	} {
		t.Run(name, func(t *testing.T) {
			s, first, added := grown(t)
			// Its task has started, and our driver keeps the command back.
			added.Tasks["t"] = nomad.Task{Started: s.Now}
			drop(s)
			added.Leaving = true
			s.settle()
			s.finish(first...)
			s.settle()
			s.end(added, api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Killed: true, Exited: true})
			s.settle()
			require.Equal(t, record.Succeeded, s.Record.Outcome)
		})
	}
}

func TestOnlyAUsersSubmissionAfterTheEndRunsAGrownGangAgain(t *testing.T) {
	for byUser, want := range map[bool]record.Phase{false: record.Done, true: record.Queued} {
		s, first, _ := grown(t)
		before := s.index + 1
		s.finish(first[0])
		s.settle()
		require.Equal(t, jobspec.Held, s.Job.Form)
		if byUser {
			s.register(s.Job.Raw)
		}
		s.end(first[1], api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true, Ended: true})
		first[1].EndIndex = before
		s.settle()
		require.Equal(t, want, s.Phase(), "by the user: %t", byUser)
	}
}
