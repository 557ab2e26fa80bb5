package life

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
)

func TestAGangThatIsPlacedInPartIsRolledBackWithItsGateClosed(t *testing.T) {
	s := admitted(t, nil)
	s.place(1)
	require.Zero(t, s.opened)
	require.True(t, s.Admissible())
	require.Equal(t, "Nomad placed only 1 of 2 members", s.Record.Reason)
	require.Equal(t, []int{0, 0}, []int{s.Record.Attempt, s.Record.Restarts})
}

func TestFailuresWaitLongerEachTimeAndThenEndTheJob(t *testing.T) {
	s := admitted(t, map[string]string{"gang_max_restarts": "2"})
	for _, wait := range []time.Duration{time.Second, 2 * time.Second} {
		s.crash(s.place(2)[0])
		require.Equal(t, wait, s.Record.NotBefore.Sub(s.Now))
		s.admit()
	}
	s.crash(s.place(2)[0])
	s.Now = s.Wake()
	s.settle()
	require.Equal(t, record.Failed, s.Record.Outcome)
	require.Equal(t, 9, s.Record.Current.ExitCode)
	require.True(t, s.Job.Stop)
}

func TestACrashBesideALostNodeUsesUpNoRestart(t *testing.T) {
	s := admitted(t, map[string]string{"gang_max_restarts": "0"})
	members := s.place(2)
	s.StopSent = map[string]time.Time{members[1].ID: s.Now}
	s.crash(members[0])
	require.Equal(t, record.Stopping, s.Phase())
	s.end(members[1], api.AllocClientStatusLost, nomad.Task{})
	s.settle()
	require.True(t, s.Admissible())
	require.Zero(t, s.Record.Restarts)
}

func TestALostNodeUsesUpNoRestartOfAJobThatWasSubmittedAgainInVain(t *testing.T) {
	s := admitted(t, map[string]string{"gang_max_restarts": "0", "gang_rerun": "never"})
	for _, alloc := range s.place(2) {
		s.end(alloc, api.AllocClientStatusLost, nomad.Task{})
	}
	s.register(s.Job.Spec.Raw)
	s.settle()
	s.wait(time.Minute)
	require.True(t, s.Admissible())
	require.Zero(t, s.Record.Restarts)
}

func TestARestartIsGivenBackWhenTheGPUTurnsOutFaulty(t *testing.T) {
	s := admitted(t, nil)
	s.crash(s.place(2)[0])
	require.Equal(t, 1, s.Record.Restarts)
	s.Nodes["n"].GPUs[0].Faulty = true
	s.settle()
	require.Zero(t, s.Record.Restarts)
}

func TestOnlyASubmissionAfterTheEndRunsTheJobAgain(t *testing.T) {
	for _, late := range []bool{false, true} {
		s := admitted(t, nil)
		members := s.place(2)
		// The controller is down for all of this, and the second submission makes no new version.
		s.register(s.Job.Spec.Raw)
		for _, alloc := range members {
			s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
		}
		if late {
			s.Resubmitted = s.index + 1
		}
		s.settle()
		require.Equal(t, late, s.Admissible())
		require.Equal(t, !late, s.Record.Outcome == record.Succeeded)
	}
}

func TestMembersCollectedUnseenAreNotRunAgain(t *testing.T) {
	s := admitted(t, nil)
	s.place(2)
	s.Allocs = nil
	s.settle()
	require.Equal(t, record.Failed, s.Record.Outcome)
}

func TestAnInvalidSubmissionCostsNeitherTheRunNorItsOutcome(t *testing.T) {
	s := admitted(t, nil)
	members := s.place(2)
	s.register(jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500))).SetMeta("gang_queue", "typo")).Raw)
	s.ConfigProblem = errors.New("there is no such queue")
	s.settle()
	require.Equal(t, record.Running, s.Phase())
	for _, alloc := range members {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	}
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestTheLastFailureWaitsForTheReportOfAFaultyGPU(t *testing.T) {
	s := admitted(t, map[string]string{"gang_max_restarts": "0"})
	s.crash(s.place(2)[0])
	require.Equal(t, record.Stopping, s.Phase())
	s.Nodes["n"].GPUs[0].Faulty = true
	s.settle()
	require.True(t, s.Admissible())
}

func TestAnOnlyMemberThatFinishesDuringItsRollbackIsNotRunAgain(t *testing.T) {
	s := admittedOf(t, 1, nil)
	s.do(s.Next())
	require.Equal(t, record.Stopping, s.Phase())
	s.StopSent = map[string]time.Time{fmt.Sprint("alloc-", s.index+1): s.Now}
	s.end(s.place(1)[0], api.AllocClientStatusComplete, nomad.Task{Exited: true})
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestALostNodeThatReturnsInTimeEndsTheJob(t *testing.T) {
	s := admitted(t, nil)
	members := s.place(2)
	for _, alloc := range members {
		s.end(alloc, api.AllocClientStatusLost, nomad.Task{})
	}
	s.settle()
	require.True(t, s.Admissible())
	for _, alloc := range members {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	}
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestNomadsReplacementOfAnOnlyMemberCanFinishTheJob(t *testing.T) {
	s := admittedOf(t, 1, nil)
	lost := s.place(1)[0]
	replacement := s.place(1)[0]
	s.end(lost, api.AllocClientStatusLost, nomad.Task{})
	s.end(replacement, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestAWarningWaitsForEachTaskToStart(t *testing.T) {
	s := admitted(t, map[string]string{"gang_walltime": "2h", "gang_warn": "SIGUSR1@1h"})
	for _, alloc := range s.place(2) {
		require.Nil(t, s.WarnOfWalltime())
		alloc.Tasks["t"] = nomad.Task{Started: s.Now}
		s.do(s.WarnOfWalltime())
		require.False(t, s.Record.Current.Warned)
	}
	s.do(s.WarnOfWalltime())
	require.True(t, s.Record.Current.Warned)
	require.Equal(t, []string{"SIGUSR1 0", "SIGUSR1 1"}, s.signals)
}

func TestAWarnedGangStillGetsItsGraceSignal(t *testing.T) {
	s := admitted(t, map[string]string{"gang_walltime": "2h", "gang_warn": "SIGUSR1@1h"})
	s.Timing.PreemptSignal, s.Timing.PreemptGrace = "SIGUSR1", time.Minute
	members := s.place(2)
	members[0].Tasks["t"] = nomad.Task{Started: s.Now}
	s.do(s.WarnOfWalltime())
	s.do(s.Stop(record.Preempted, ""))
	s.settle()
	members[1].Tasks["t"] = nomad.Task{Started: s.Now}
	s.settle()
	require.Equal(t, []string{"SIGUSR1 0", "SIGUSR1 0", "SIGUSR1 1"}, s.signals)
}

func TestAMemberPlacedWithTheHeldVersionUsesUpNoRestart(t *testing.T) {
	for count, task := range map[int]nomad.Task{1: {Failed: true, Message: "rpc error: " + admission.Missing}, 2: {Started: time.Unix(1, 0)}} {
		s := admittedOf(t, count, map[string]string{"gang_max_restarts": "0"})
		s.place(count)[0].Tasks = map[string]nomad.Task{"t": task}
		s.settle()
		require.True(t, s.Admissible())
		require.Contains(t, s.Record.Reason, "submitted again as g[0] on")
		require.Zero(t, s.Record.Restarts)
	}
}

func TestClientsAreAskedOnlyAboutMembersWithNothingToSetUp(t *testing.T) {
	s := admitted(t, nil)
	for number := range 2 {
		require.Empty(t, s.UnreportedAllocs(), "the gang isn't placed whole")
		s.Allocs = append(s.Allocs, &nomad.Alloc{ID: fmt.Sprint(number), Group: "g", Number: number, CreateIndex: 9, Holdings: &nomad.Holdings{}})
	}
	s.settle()
	require.Equal(t, s.Allocs, s.UnreportedAllocs())

	purged := *s.Gang
	purged.Job = nil
	require.Empty(t, purged.UnreportedAllocs())

	s.Allocs[0].Preempts = true
	require.Empty(t, s.UnreportedAllocs())
	s.Allocs[0].Preempts = false
	s.SpecGroup(0).Source.Volumes = map[string]*api.VolumeRequest{"data": {}}
	require.Empty(t, s.UnreportedAllocs())

	s.SeenOnClient["0"] = true
	s.settle()
	require.Zero(t, s.opened)
	s.SeenOnClient["1"] = true
	s.settle()
	require.Equal(t, 1, s.opened)
}

func TestARunsEndAndTheNextShowWithoutAController(t *testing.T) {
	s := admitted(t, nil)
	s.Now = s.Now.Add(time.Hour)
	s.Record = s.ExpectedRecord()
	require.Equal(t, record.Starting, s.Phase(), "nobody rolls it back")

	s.Job.Stop = true
	s.Record = s.ExpectedRecord()
	require.Equal(t, record.Cancelled, s.Record.Outcome)

	s.register(s.Job.Spec.Raw)
	s.Record = s.ExpectedRecord()
	require.Equal(t, record.Queued, s.Phase())
}

func TestAStopThatNomadHasLostIsSentAgain(t *testing.T) {
	s := admitted(t, nil)
	members := s.place(2)
	survivor := members[1]
	s.StopSent[survivor.ID] = s.Now
	s.crash(members[0])
	require.True(t, survivor.Live())
	require.Equal(t, s.Now.Add(stopShowsWithin), s.Wake())

	s.Now = s.Wake()
	require.Equal(t, []*nomad.Alloc{survivor}, s.Next().StopAllocs)
	survivor.Leaving = true
	require.Nil(t, s.Next(), "one that is slow to exit needs no second stop")
}
