package life

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/slurmjob"
)

// submitWith registers a job of two members with some options.
func (s *scenario) submitWith(meta map[string]string) *scenario {
	job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
	job.Meta = meta
	s.register(jobtest.Read(s.T, job).Raw)
	s.settle()
	return s
}

func TestAJobAwaitsItsBegin(t *testing.T) {
	s := newScenario(t)
	begin := s.Now.Add(time.Hour).UTC()
	s.submitWith(map[string]string{jobspec.BeginKey: begin.Format(time.RFC3339)})
	require.True(t, s.AwaitsBegin())
	require.Equal(t, begin, s.Wake())
	s.wait(time.Hour)
	require.False(t, s.AwaitsBegin())
}

func TestEachRunStartsPausedOnce(t *testing.T) {
	s := newScenario(t).submitWith(map[string]string{jobspec.PausedKey: "true"})
	require.Nil(t, s.Record, "it needs no write")
	require.Equal(t, "it was submitted paused", s.PauseReason())
	s.Record = s.EditRecord()
	require.True(t, s.Paused(), "a record that is made for another cause")

	s.askToResume()
	s.submitWith(map[string]string{jobspec.PausedKey: "true", "gang_walltime": "1h"})
	require.False(t, s.Paused(), "a changed jobspec")

	s.admit()
	s.finish(s.place(2)...)
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
	s.register(s.Job.Spec.Raw)
	s.settle()
	require.True(t, s.Paused(), "the next run")
}

func TestAChangedJobspecCanBringThePause(t *testing.T) {
	s := newScenario(t).submitWith(nil)
	s.Record = s.EditRecord()
	require.True(t, s.submitWith(map[string]string{jobspec.PausedKey: "true"}).Paused())
}

func TestAJobThatNeverRequeuesEndsOnceItsCommandsHaveRun(t *testing.T) {
	stop := func(s *scenario, cause record.Cause, members []*nomad.Alloc, started time.Time) {
		s.do(s.Stop(cause, "it was stopped"))
		for _, m := range members {
			m.Leaving = true
			s.end(m, api.AllocClientStatusComplete, nomad.Task{Started: started, Killed: true, Exited: !started.IsZero()})
		}
	}
	for want, interrupt := range map[record.EndCause]func(*scenario, []*nomad.Alloc){
		record.EndedByPreemption:   func(s *scenario, members []*nomad.Alloc) { stop(s, record.Preempted, members, s.Now) },
		record.EndedByDisplacement: func(s *scenario, members []*nomad.Alloc) { stop(s, record.Requeued, members, s.Now) },
		record.EndedByLostNode:     func(s *scenario, members []*nomad.Alloc) { s.end(members[1], api.AllocClientStatusLost, nomad.Task{}) },
		"":                         func(s *scenario, members []*nomad.Alloc) { stop(s, record.Preempted, members, time.Time{}) },
	} {
		s := admitted(t, map[string]string{jobspec.RequeueKey: "false"})
		interrupt(s, s.place(2))
		s.settle()
		require.Equal(t, want, s.Record.Current.EndCause)
		require.Equal(t, want == "", s.Admissible(), want)
		require.Equal(t, want != "", s.Record.Outcome == record.Failed, want)
	}
}

// A job of one member has no gate and no release, so its command starts as soon as its templates are there.
func TestAStartOnALostNodeCountsThoughNomadForgetsIt(t *testing.T) {
	lose := func(requeue string, reported bool) *scenario {
		s := admittedAs(t, 1, func(job *api.Job) {
			job.SetMeta(jobspec.RequeueKey, requeue)
			job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new(`{{ key "data" }}`), DestPath: new("local/data")}}
		})
		member, task := s.addAlloc("g", 0), nomad.Task{}
		s.settle()
		require.False(t, s.RanCommands())
		if reported {
			task.Started = s.Now
		}
		s.end(member, api.AllocClientStatusLost, task)
		s.do(s.Next())
		require.Equal(t, record.Stopping, s.Phase())
		s.Allocs = nil
		s.settle()
		return s
	}
	for _, reported := range []bool{true, false} {
		require.Equal(t, record.Failed, lose("false", reported).Record.Outcome, reported)
	}
	require.Equal(t, 1, lose("true", true).Record.Attempt, "the next one is the second")
	require.Zero(t, lose("true", false).Record.Attempt)
}

func TestOnlyTheLastFailureGivesTheEndItsCauseAndSignal(t *testing.T) {
	outOfMemory := nomad.Task{Failed: true, Exited: true, ExitCode: 137, ExitSignal: 9, OutOfMemory: true}
	for _, last := range []nomad.Task{outOfMemory, {Failed: true, Exited: true, ExitCode: 3}} {
		s := admitted(t, map[string]string{"gang_max_restarts": "1"})
		s.end(s.place(2)[0], api.AllocClientStatusFailed, outOfMemory)
		s.settle()
		s.wait(time.Minute)
		s.admit()
		s.end(s.place(2)[0], api.AllocClientStatusFailed, last)
		s.settle()
		s.wait(time.Minute)
		ending := s.Record.Ending()
		require.Equal(t, record.Failed, ending.Outcome)
		require.Equal(t, last.ExitSignal, ending.Signal)
		require.Equal(t, last.OutOfMemory, ending.Cause == record.EndedByMemory)
	}
}

func TestAWorkloadsJobBelongsToWhomItsClaimProves(t *testing.T) {
	secret := []byte("the controllers' secret")
	for name, spoil := range map[string]func(job *jobspec.Job, key *[]byte, code *string){
		"":                   func(*jobspec.Job, *[]byte, *string) {},
		"another's key":      func(_ *jobspec.Job, key *[]byte, _ *string) { *key = slurmjob.Key(secret, "default", "j", "bob") },
		"another job's key":  func(_ *jobspec.Job, key *[]byte, _ *string) { *key = slurmjob.Key(secret, "default", "k", "alice") },
		"another namespace":  func(_ *jobspec.Job, key *[]byte, _ *string) { *key = slurmjob.Key(secret, "other", "j", "alice") },
		"other code":         func(_ *jobspec.Job, _ *[]byte, code *string) { *code += "0" },
		"submitted too late": func(job *jobspec.Job, _ *[]byte, _ *string) { job.Submitted = time.Unix(2001, 0) },
	} {
		s := newScenario(t).submitWith(nil)
		s.Directory = record.Directory{ACLs: true, SlurmSecret: secret}
		key, code := slurmjob.Key(secret, "default", "j", "alice"), s.Job.Spec.Code
		spoil(s.Job, &key, &code)
		s.Job.Login = slurmjob.Claim{Owner: "alice", Until: 2000}.Sign(key, code)
		require.Equal(t, map[string]string{"": "alice"}[name], s.Owner().User, name)
	}
}
