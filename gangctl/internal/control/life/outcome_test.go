package life

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
)

func TestAGangWhoseMembersFinishBeforeTheDroppedOnesExitRunsAgain(t *testing.T) {
	s := admittedAs(t, 4, func(job *api.Job) { job.TaskGroups[0].SetMeta("gang_min", "2") })
	allocs := s.place(4)
	require.True(t, s.CanShrink())
	s.do(s.Shrink([]int{2}, ""))
	s.finish(allocs[:2]...)
	require.False(t, s.CanShrink())
	s.settle()
	require.True(t, s.Admissible(), "the work of ranks 2 and 3 isn't done")
	require.Zero(t, s.Record.Restarts)
}

func TestAShrunkGangSucceedsWithThoseThatStay(t *testing.T) {
	s := admittedAs(t, 4, func(job *api.Job) { job.TaskGroups[0].SetMeta("gang_min", "2") })
	allocs := s.place(4)
	s.do(s.Shrink([]int{2}, ""))
	s.do(&Action{StopAllocs: allocs[2:]})
	s.finish(allocs[:2]...)
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}

func TestAShrinkIsNoSuccessWithoutProofThatTheOthersLeftFirst(t *testing.T) {
	shrunk := func() (s *scenario, stays, goes *nomad.Alloc) {
		s = admittedAs(t, 2, func(job *api.Job) { job.TaskGroups[0].SetMeta("gang_min", "1") })
		allocs := s.place(2)
		s.do(s.Shrink([]int{1}, ""))
		return s, allocs[0], allocs[1]
	}

	s, stays, goes := shrunk()
	s.end(goes, api.AllocClientStatusComplete, nomad.Task{Exited: true, Killed: true, Finished: s.Now.Add(time.Second)})
	s.end(stays, api.AllocClientStatusComplete, nomad.Task{Exited: true, Finished: s.Now})
	s.settle()
	require.True(t, s.Admissible(), "the one that stays ended first, and was heard of last")

	s, stays, _ = shrunk()
	s.finish(stays)
	s.Allocs = []*nomad.Alloc{stays}
	s.settle()
	require.True(t, s.Admissible(), "the one that goes was collected unseen")
}

func TestMembersThatSaveHaveNotFinished(t *testing.T) {
	s := admitted(t, map[string]string{"gang_checkpoint": "SIGUSR1@2m"})
	s.upgradeDriver()
	allocs := s.place(2)
	for _, alloc := range allocs {
		s.set(alloc, "t", nomad.Task{Started: s.Now})
	}
	s.do(s.Stop(record.Preempted, "it was preempted"))
	s.settle()
	sent := admission.ToHandlers + "SIGUSR1"
	require.Equal(t, []string{sent + " 0", sent + " 1"}, s.signals)
	s.end(allocs[0], api.AllocClientStatusComplete, nomad.Task{Exited: true, Signals: []string{sent}})
	s.finish(allocs[1])
	s.settle()
	require.True(t, s.Admissible(), "the grace ends early, and the job runs again")
	previous, _ := s.PreviousRoom()
	require.Empty(t, previous, "a victim keeps no room")
}

func TestTheGraceEndsWhenNoMemberHandlesTheSignal(t *testing.T) {
	s := admitted(t, map[string]string{"gang_checkpoint": "SIGUSR1@2m"})
	allocs := s.place(2)
	s.do(s.Stop(record.Preempted, "it was preempted"))
	deaf := nomad.Task{Started: s.Now, Unhandled: []string{admission.ToHandlers + "SIGUSR1"}}
	s.set(allocs[0], "t", deaf)
	require.Equal(t, record.Stopping, s.Phase())
	s.set(allocs[1], "t", deaf)
	require.True(t, s.Admissible())
}

func TestTheGraceIsCapped(t *testing.T) {
	s := admitted(t, map[string]string{"gang_checkpoint": "SIGUSR1@2h"})
	s.place(2)
	require.Equal(t, s.Now.Add(s.Timing.MaxGrace), s.Stop(record.Preempted, "").Save.Current.StopAt)
}

func TestAJobThatIsCollectedAtOnceKeepsItsOutcome(t *testing.T) {
	s := admitted(t, nil)
	s.finish(s.place(2)...)
	s.collect()
	s.do(s.Next())
	require.Equal(t, record.Succeeded, s.Next().StoreEnding.Outcome)
}

func TestAJobThatFinishesAsItIsStoppedAndIsCollectedNeedsNoNewRegistration(t *testing.T) {
	s := admitted(t, nil)
	allocs := s.place(2)
	s.do(s.Stop(record.Requeued, "it was requeued"))
	s.finish(allocs...)
	s.collect()
	action := s.Next()
	require.Nil(t, action.Create)
	require.Equal(t, record.Succeeded, action.Save.Outcome)
}

func TestAJobThatIsCollectedAsItCrashesIsNotLost(t *testing.T) {
	s := admittedOf(t, 1, nil)
	s.end(s.place(1)[0], api.AllocClientStatusFailed, nomad.Task{Failed: true, Exited: true, ExitCode: 1})
	s.collect()
	previous, until := s.StandIn(false).PreviousRoom()
	require.Equal(t, s.Allocs, previous)
	require.Equal(t, s.Now.Add(s.Timing.KeepRoom), until)
	s.settle()
	require.True(t, s.Admissible())
	require.Equal(t, 1, s.Record.Restarts)
}

func TestACrashedJobThatAReadFindsGoneKeepsItsRoomUntilItsEvent(t *testing.T) {
	s := admittedOf(t, 1, nil)
	s.end(s.place(1)[0], api.AllocClientStatusFailed, nomad.Task{Failed: true, Exited: true, ExitCode: 1})
	job := s.Job
	s.Job, s.MissingSince = nil, s.Now
	standIn := s.StandIn(false)
	require.NotNil(t, standIn)
	previous, _ := standIn.PreviousRoom()
	require.Equal(t, s.Allocs, previous)

	s.Removal = &nomad.Removal{Job: job}
	require.Nil(t, s.StandIn(false), "it was purged")
	s.Removal, s.Now = nil, s.Now.Add(time.Minute)
	require.Nil(t, s.StandIn(false), "no event came")
}

func TestACrashThatCannotBeSavedKeepsTheWholeRoom(t *testing.T) {
	s := admitted(t, nil)
	allocs := s.place(2)
	s.finish(allocs[0])
	require.Nil(t, s.StandIn(true))
	s.end(allocs[1], api.AllocClientStatusFailed, nomad.Task{Failed: true, Exited: true, ExitCode: 1})
	previous, _ := s.StandIn(true).PreviousRoom()
	require.Equal(t, allocs, previous)
}

func TestAJobThatAListMissesWaitsForItsEvents(t *testing.T) {
	s := admitted(t, nil)
	s.place(2)
	s.Job, s.MissingSince = nil, s.Now
	require.True(t, s.MissesJobOrMember())
	require.Nil(t, s.Next())
	s.Now = s.Wake()
	require.Equal(t, record.Cancelled, s.Next().Save.Outcome)
}

func TestARestartThatWasAskedForIsNoFailureAndKeepsTheRoom(t *testing.T) {
	s := admitted(t, map[string]string{"gang_max_restarts": "0"})
	allocs := s.place(2)
	s.set(allocs[0], "t", nomad.Task{Started: s.Now, RestartAsked: "Template with change_mode restart re-rendered", Restarting: true})
	require.True(t, s.Admissible())
	require.Zero(t, s.Record.Restarts)
	previous, until := s.PreviousRoom()
	require.Equal(t, allocs, previous)
	require.Equal(t, s.Now.Add(s.Timing.KeepRoom), until)
	s.wait(s.Timing.KeepRoom)
	previous, _ = s.PreviousRoom()
	require.Empty(t, previous)
}

func TestACountThatCameTooLateIsNotTakenToHaveRun(t *testing.T) {
	s := admitted(t, nil)
	allocs, ran := s.place(2), s.Job.Spec.Fingerprint
	var scaled map[string]any
	require.NoError(t, json.Unmarshal(s.Job.Raw, &scaled))
	scaled["TaskGroups"].([]any)[0].(map[string]any)["Count"] = 3
	raw, err := json.Marshal(scaled)
	require.NoError(t, err)
	s.register(raw)
	s.finish(allocs...)
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
	require.Equal(t, ran, s.Record.Fingerprint)
	require.False(t, s.StartedAsSubmitted())
}

func TestAChangeInPlaceHasRunEvenIfItsAdmissionCameAfterTheEnd(t *testing.T) {
	s := admitted(t, nil)
	allocs, changed := s.place(2), *s.Job.Spec.Source
	changed.Priority = new(70)
	raw, err := json.Marshal(changed)
	require.NoError(t, err)
	s.register(raw)
	update := s.Next()
	for _, alloc := range allocs {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	}
	s.do(update)
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
	require.True(t, s.StartedAsSubmitted())
}

func TestAnOnlyMemberRestartsInPlace(t *testing.T) {
	s := admittedOf(t, 1, nil)
	s.set(s.place(1)[0], "t", nomad.Task{Started: s.Now, RestartAsked: "User requested task to restart", Restarting: true})
	require.Equal(t, record.Running, s.Phase())
}

func TestMaxRunDurationIsNotRetried(t *testing.T) {
	s := admitted(t, nil)
	alloc := s.place(2)[0]
	s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Killed: true, Exited: true})
	alloc.TimedOut = true
	s.settle()
	require.Equal(t, record.Failed, s.Record.Outcome)
	require.Contains(t, s.Record.Reason, "max_run_duration")
	require.Equal(t, Stopped, s.Interruption(s.Members()[0]))
}

func TestADisconnectedMemberIsWaitedForIfItsGroupSaysSo(t *testing.T) {
	for replace, phase := range map[bool]record.Phase{false: record.Running, true: record.Queued} {
		s := admittedAs(t, 1, func(job *api.Job) {
			job.TaskGroups[0].Disconnect = &api.DisconnectStrategy{Replace: &replace, LostAfter: new(time.Hour)}
		})
		s.place(1)[0].Status = api.AllocClientStatusUnknown
		s.settle()
		require.Equal(t, phase, s.Phase())
	}
}

func TestARecordThatWasLeftBehindChangesNoOutcome(t *testing.T) {
	s := admitted(t, nil)
	s.Job, s.Record.CreateIndex, s.StoredEnding = nil, 7, &record.Ending{CreateIndex: 7, Outcome: record.Succeeded}
	require.Equal(t, &Action{DeleteRecord: true}, s.Next())
}

func TestAJobWithoutAGateThatIsCollectedUnseenDoesNotRunAgain(t *testing.T) {
	s := admittedOf(t, 1, nil)
	require.Equal(t, record.Starting, s.Phase())
	s.collect()
	s.do(s.Next())
	require.Equal(t, record.Failed, s.Record.Outcome)
	require.Contains(t, s.Record.Reason, "before their results were read")
}

func TestAnOutageIsNoRunTime(t *testing.T) {
	for _, nodeClockBehind := range []time.Duration{0, time.Minute} {
		s := admitted(t, nil)
		members := s.place(2)
		started, byNode := s.Now, s.Now.Add(-nodeClockBehind)
		for i, m := range members {
			s.end(m, api.AllocClientStatusComplete, nomad.Task{Exited: true, Started: byNode, Finished: byNode.Add(time.Duration(11+i) * time.Second)})
		}
		s.wait(time.Hour)
		require.Equal(t, record.Succeeded, s.Record.Outcome)
		require.Equal(t, 12*time.Second, s.RunTime())
		require.Equal(t, started.Add(12*time.Second), s.Record.WorkEnded())
		require.WithinDuration(t, s.Record.WorkEnded(), s.Record.Ending().Ended, time.Second, "gangctl finds a run in the history by its end")
	}
}
