package life

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
)

// templated is a gang of two behind an open gate, of which the first member's task has started.
func templated(t *testing.T, change func(*api.TaskGroup)) (*scenario, []*nomad.Alloc) {
	s := admittedAs(t, 2, func(job *api.Job) {
		job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new("x"), DestPath: new("local/x")}}
		change(job.TaskGroups[0])
	})
	s.upgradeDriver()
	allocs := s.place(2)
	s.set(allocs[0], "t", nomad.Task{Started: s.Now})
	return s, allocs
}

func TestATaskThatDiesWithItsClientBeforeTheReleaseUsesNoRestart(t *testing.T) {
	s, allocs := templated(t, func(*api.TaskGroup) {})
	s.end(allocs[0], api.AllocClientStatusFailed, nomad.Task{Started: s.Now, Failed: true, Message: "rpc error: " + admission.SecondStart})
	s.settle()
	require.Equal(t, record.PreparationFailed, s.Record.Current.Cause)
}

func TestNoCommandIsReleasedUntilAllCouldStart(t *testing.T) {
	s, allocs := templated(t, func(*api.TaskGroup) {})
	require.Empty(t, s.signals)
	require.False(t, s.RanCommands())
	s.Now = s.Now.Add(time.Second)
	s.set(allocs[1], "t", nomad.Task{Started: s.Now})
	require.Equal(t, []string{admission.ReleaseSignal + " 0", admission.ReleaseSignal + " 1"}, s.signals)
	require.Empty(t, s.PreparationStatus())
	require.Equal(t, s.Now, s.Record.Current.Started, "the walltime counts from the release")
}

func TestNoCommandIsReleasedWhileAMemberIsUnaccountedFor(t *testing.T) {
	s, allocs := templated(t, func(*api.TaskGroup) {})
	s.Allocs, s.MissingSince = allocs[:1], s.Now
	s.settle()
	require.Empty(t, s.signals)
	require.Equal(t, record.Running, s.Phase())
}

func TestAMissingTemplateRollsBackAndEndsPreemption(t *testing.T) {
	s, allocs := templated(t, func(*api.TaskGroup) {})
	s.set(allocs[1], "t", nomad.Task{Awaits: "Missing: nomad.var.block(x)"})
	require.Contains(t, s.PreparationStatus(), `1 of 2 members are ready to start: task "t" of g[1]`)
	s.wait(time.Minute)
	require.True(t, s.Admissible())
	require.Contains(t, s.Record.Reason, "Missing: nomad.var.block(x)")
	require.Empty(t, s.signals)
	require.Equal(t, []int{0, 0}, []int{s.Record.Attempt, s.Record.Restarts})
	require.False(t, s.MayPreempt())
	s.Resubmitted = s.index + 1
	require.True(t, s.MayPreempt())
}

func TestADownloadHasALimitOfItsOwn(t *testing.T) {
	s, allocs := templated(t, func(*api.TaskGroup) {})
	s.set(allocs[1], "t", nomad.Task{Downloading: true, Awaits: "its artifacts"})
	s.wait(time.Hour - time.Second)
	require.Contains(t, s.PreparationStatus(), "is downloading its artifacts; the limit is 1h")
	s.wait(time.Second)
	require.True(t, s.Admissible())
}

func TestOnlyAPrestartTaskThatWaitsForPeersIsNotWaitedFor(t *testing.T) {
	for command, signals := range map[string]int{"fetch-weights": 0, "until nc -z $MASTER_ADDR 80; do :; done": 1} {
		s, allocs := templated(t, func(group *api.TaskGroup) {
			group.Tasks = append(group.Tasks, &api.Task{
				Name: "before", Driver: "caravan", Config: map[string]any{"command": command},
				Lifecycle: &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart},
			})
		})
		s.set(allocs[1], "before", nomad.Task{Started: s.Now})
		require.Len(t, s.signals, signals, command)
	}
}

func TestTheWalltimeOfAnOnlyMemberCountsFromItsCommand(t *testing.T) {
	s := admittedAs(t, 1, func(job *api.Job) {
		job.TaskGroups[0].Tasks[0].Artifacts = []*api.TaskArtifact{{GetterSource: new("http://127.0.0.1/weights")}}
	})
	alloc := s.place(1)[0]
	s.set(alloc, "t", nomad.Task{Downloading: true})
	s.wait(20 * time.Minute)
	s.set(alloc, "t", nomad.Task{Started: s.Now})
	require.Equal(t, s.Now, s.Record.Current.Started)
}

func TestARollbackThatRepeatsFinishedWorkUsesARestart(t *testing.T) {
	s, allocs := templated(t, func(group *api.TaskGroup) { group.Tasks[0].Driver = "raw_exec" })
	s.end(allocs[0], api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true})
	s.wait(time.Minute)
	require.Equal(t, 1, s.Record.Restarts)
	require.False(t, s.MayPreempt())
}

func TestACrashDuringARollbackEndsOnlyAJobThatMayNotBeRestarted(t *testing.T) {
	for maxRestarts, want := range map[string]record.Phase{"0": record.Done, "1": record.Queued} {
		s := admittedAs(t, 1, func(job *api.Job) {
			job.SetMeta("gang_max_restarts", maxRestarts)
			job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new("x"), DestPath: new("local/x")}}
		})
		alloc := s.place(1)[0]
		// The stop is slow to arrive, and the template renders first.
		s.StopSent[alloc.ID] = s.Now.Add(time.Minute)
		s.wait(time.Minute)
		require.Equal(t, record.PreparationFailed, s.Record.Current.Cause)
		s.end(alloc, api.AllocClientStatusFailed, nomad.Task{Started: s.Now, Failed: true, Exited: true, ExitCode: 127})
		s.settle()
		s.wait(time.Minute)
		require.Equal(t, want, s.Phase())
		require.Zero(t, s.Record.Restarts)
		require.Equal(t, want == record.Done, s.Record.Outcome == record.Failed && s.Record.Current.ExitCode == 127)
	}
}

func TestRestartsThatEachStartAsksForAreDelayed(t *testing.T) {
	s := admitted(t, nil)
	for _, delayed := range []bool{false, true} {
		s.set(s.place(2)[0], "t", nomad.Task{Started: s.Now, RestartAsked: "Template re-rendered", Restarting: true})
		require.Equal(t, delayed, s.Record.NotBefore.After(s.Now))
		s.admit()
	}
	require.Contains(t, s.Record.Reason, "change_mode")
}

func TestAGateThatCannotBeOpenedEndsInARollback(t *testing.T) {
	s, _ := templated(t, func(*api.TaskGroup) {})
	clear(s.OpenedGates)
	s.Now = s.Now.Add(time.Minute)
	require.Equal(t, record.Stopping, s.Next().Save.Phase)
}

func TestAMemberThatWasNeverReleasedHasNotSaved(t *testing.T) {
	const grace = admission.ToHandlers + "SIGUSR1"
	for want, signals := range map[record.Phase][]string{record.Done: {grace}, record.Queued: {admission.ReleaseSignal, grace}} {
		s := admittedAs(t, 1, func(job *api.Job) {
			job.Meta = map[string]string{"gang_success": "g", "gang_checkpoint": "SIGUSR1@1m"}
			job.AddTaskGroup(jobtest.Group("helper", 1, jobtest.Task("t", 500)))
			job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new("x"), DestPath: new("local/x")}}
		})
		s.upgradeDriver()
		deciding, helper := s.addAlloc("g", 0), s.addAlloc("helper", 0)
		s.settle()
		// No release is confirmed.
		s.ResendAt = s.Now.Add(time.Hour)
		s.set(deciding, "t", nomad.Task{Started: s.Now})
		s.set(helper, "t", nomad.Task{Started: s.Now})
		s.do(s.Stop(record.Preempted, "it was preempted"))
		s.finish(deciding)
		s.end(helper, api.AllocClientStatusComplete, nomad.Task{Started: s.Now, Exited: true, Killed: true, Signals: signals})
		s.settle()
		require.Equal(t, want, s.Phase())
	}
}
