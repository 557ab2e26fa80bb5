package life

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
)

// The accessors of the tokens. The controller has never been told of the last, and a workload identity has none.
const (
	alice, aliceAgain, bob, controller, unseen = "a1", "a2", "b1", "c1", "u1"
	workload                                   = ""
)

// submittedBy returns a job that waits in a cluster with ACLs, whose controller has the token with an accessor.
func submittedBy(t *testing.T, accessor, controllers string, change func(*api.Job)) *scenario {
	s := newScenario(t)
	s.controller = controllers
	s.Directory = record.Directory{ACLs: true, Controller: controllers, Tokens: record.Tokens{
		alice: {Name: "alice"}, aliceAgain: {Name: "alice"}, bob: {Name: "bob"}, controller: {Controller: true},
	}}
	job := jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))
	change(job)
	s.registerAs(accessor, jobtest.Read(t, job).Raw)
	return s
}

func unchanged(*api.Job) {}

func otherCommand(job *api.Job) { job.TaskGroups[0].Tasks[0].Config["command"] = "other" }

func otherCount(job *api.Job) { job.TaskGroups[0].Count = new(3) }

func independent(job *api.Job) { job.SetMeta("gang_mode", "independent") }

func independentService(job *api.Job) {
	independent(job)
	job.Type = new(api.JobTypeService)
}

// registerAs registers a version with a token.
func (s *scenario) registerAs(accessor string, raw []byte) {
	s.registerChanged(accessor, raw, unchanged)
}

func (s *scenario) registerChanged(accessor string, raw []byte, change func(*api.Job)) {
	var job api.Job
	require.NoError(s, json.Unmarshal(raw, &job))
	change(&job)
	job.NomadTokenID, job.SubmitTime = &accessor, new(s.Now.UnixNano())
	raw, err := json.Marshal(job)
	require.NoError(s, err)
	s.register(raw)
}

// scale changes the count as Nomad does, which keeps the token.
func (s *scenario) scale() { s.registerChanged(s.Job.Accessor, s.Job.Raw, otherCount) }

func (s *scenario) stopJob() {
	s.registerChanged(s.Job.Accessor, s.Job.Raw, func(job *api.Job) { job.Stop = new(true) })
}

// start admits the gang and places it.
func (s *scenario) start() *scenario {
	s.admit()
	s.place(s.Job.Spec.Size())
	return s
}

// changes returns each that the record has, as "ACTION by USER".
func (s *scenario) changes() (texts []string) {
	for _, change := range s.Record.Changes {
		texts = append(texts, change.Action+change.By())
	}
	return texts
}

// derived returns the first derived job of a parent, registered with a token.
func (s *scenario) derived(accessor string, change func(*api.Job)) *scenario {
	id := s.DerivedGroups()[0].DerivedID
	raw, err := s.Job.Spec.Derive(id, 0)
	require.NoError(s, err)
	d := newScenario(s.T)
	d.Directory, d.controller = s.Directory, s.controller
	d.registerChanged(accessor, raw, change)
	d.FollowParent(s.Gang, id)
	return d
}

func (s *scenario) split() *scenario {
	s.do(s.Split())
	s.settle()
	return s
}

// eachController runs a test with a controller that has a token, and with one that has a workload identity.
func eachController(t *testing.T, test func(t *testing.T, controllers string)) {
	t.Run("token", func(t *testing.T) { test(t, controller) })
	t.Run("workload identity", func(t *testing.T) { test(t, workload) })
}

func TestAnOwnerOutlastsTheControllersOwnVersions(t *testing.T) {
	eachController(t, func(t *testing.T, controllers string) {
		for accessor, owner := range map[string]string{alice: "alice", aliceAgain: "alice", unseen: unseen, workload: ""} {
			s := submittedBy(t, accessor, controllers, unchanged)
			require.Equal(t, owner, s.Owner().User)
			s.crash(s.start().Allocs[0])
			s.start()
			require.Equal(t, 2, s.Record.Attempt)
			require.Equal(t, record.Owner{User: owner}, s.Owner())
			require.Empty(t, s.changes())
		}
	})
}

func TestAnAccessorGetsItsNameOnceTheTokenIsSeen(t *testing.T) {
	s := submittedBy(t, unseen, controller, unchanged).start()
	s.Directory.Tokens[unseen] = record.Token{Name: "carol"}
	require.Equal(t, "carol", s.Owner().User)
}

func TestAJobThatIsSubmittedWithTheControllersTokenBelongsToThatToken(t *testing.T) {
	require.Equal(t, controller, submittedBy(t, controller, controller, unchanged).start().Owner().User)
}

func TestAChangedJobspecBecomesItsSubmitters(t *testing.T) {
	eachController(t, func(t *testing.T, controllers string) {
		for accessor, owner := range map[string]string{bob: "bob", unseen: unseen, workload: ""} {
			s := submittedBy(t, alice, controllers, unchanged).start()
			run := s.Record.RunID()
			s.registerChanged(accessor, s.Job.Spec.Raw, otherCommand)
			require.Equal(t, "alice", s.Owner().User, "the attempt that still runs is hers")
			s.settle()
			require.Equal(t, owner, s.start().Owner().User)
			require.Equal(t, []string{"submit" + record.Change{User: owner}.By()}, s.changes())
			require.Equal(t, run, s.Record.RunID())
		}
	})
}

func TestARunAfterTheEndBelongsToWhoeverAsksForIt(t *testing.T) {
	for accessor, owner := range map[string]string{bob: "bob", controller: controller, workload: ""} {
		s := submittedBy(t, alice, controller, unchanged).start()
		s.finish(s.Allocs...)
		s.settle()
		run := s.Record.RunID()
		s.wait(time.Second)
		s.registerAs(accessor, s.Job.Spec.Raw)
		s.settle()
		require.Equal(t, owner, s.Owner().User)
		require.NotEqual(t, run, s.Record.RunID())
	}
}

func TestOnlyTheOwnerCanAddACommandToARunningAttempt(t *testing.T) {
	action := func(job *api.Job) {
		job.TaskGroups[0].Tasks[0].Actions = []*api.Action{{Name: "look", Command: "ls"}}
	}
	priority := func(job *api.Job) { job.Priority = new(70) }
	for _, c := range []struct {
		accessor string
		change   func(*api.Job)
		phase    record.Phase
		owner    string
	}{
		{aliceAgain, action, record.Running, "alice"},
		{bob, priority, record.Running, "alice"},
		{bob, action, record.Queued, "bob"},
		{workload, action, record.Queued, ""},
	} {
		s := submittedBy(t, alice, controller, unchanged).start()
		s.registerChanged(c.accessor, s.Job.Spec.Raw, c.change)
		s.settle()
		require.Equal(t, c.phase, s.Phase(), c.accessor)
		require.Equal(t, c.owner, s.Owner().User, c.accessor)
		require.Len(t, s.changes(), 1)
	}
}

func TestAnImitationOfAnAdmittedJobBecomesItsSubmitters(t *testing.T) {
	eachController(t, func(t *testing.T, controllers string) {
		for accessor, owner := range map[string]string{bob: "bob", unseen: unseen, workload: ""} {
			s := submittedBy(t, alice, controllers, unchanged).start()
			s.registerChanged(accessor, s.Job.Raw, otherCommand)
			require.False(t, s.IsCurrentAdmission(s.Job))
			s.settle()
			require.True(t, s.Admissible())
			require.Equal(t, owner, s.start().Owner().User)
		}
	})
}

func TestACopyOfAnAdmissionHasNoOwnerButItsSubmitter(t *testing.T) {
	original := submittedBy(t, alice, controller, unchanged).start()
	s := submittedBy(t, bob, controller, unchanged)
	s.registerAs(bob, original.Job.Raw)
	s.settle()
	require.Equal(t, controller, s.Job.Accessor, "it is held again")
	require.Equal(t, "bob", s.Owner().User)
}

func TestADerivedJobInheritsOnlyIfTheControllerHasMadeIt(t *testing.T) {
	delimiter := func(job *api.Job) { job.TaskGroups[0].Tasks[0].Templates[0].LeftDelim = new("[[") }
	withTemplate := func(job *api.Job) {
		job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new("text"), DestPath: new("local/run")}}
	}
	eachController(t, func(t *testing.T, controllers string) {
		for _, kind := range []func(*api.Job){independent, independentService} {
			parent := submittedBy(t, alice, controllers, func(job *api.Job) { kind(job); withTemplate(job) }).split()
			require.Equal(t, "alice", parent.derived(controllers, unchanged).start().Owner().User)
			require.Equal(t, "bob", parent.derived(bob, unchanged).start().Owner().User)
			require.Equal(t, unseen, parent.derived(unseen, unchanged).start().Owner().User)
			require.Empty(t, parent.derived(workload, otherCommand).start().Owner().User)
			require.Empty(t, parent.derived(workload, delimiter).start().Owner().User)
		}
	})
}

func TestAServicePassesToTheSubmitterOfAValidJobspec(t *testing.T) {
	s := submittedBy(t, alice, controller, independentService).split()
	s.registerChanged(bob, s.Job.Spec.Raw, otherCommand)
	s.ConfigProblem = errors.New("there is no such queue")
	s.settle()
	s.Record = s.EditRecord()
	require.Equal(t, "alice", s.Owner().User)

	s.ConfigProblem = nil
	s.settle()
	require.Equal(t, "bob", s.Owner().User)
	require.Equal(t, "bob", s.derived(controller, unchanged).Owner().User)
}

func TestWithoutACLsTheLoginNameIsTheOwner(t *testing.T) {
	s := newScenario(t)
	job, err := jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, jobtest.Task("t", 500)))).WithLogin("ann lee")
	require.NoError(t, err)
	s.registerAs(jobspec.NoACLsAccessor, job.Raw)
	s.crash(s.start().Allocs[0])
	require.Empty(t, s.Job.Login)
	require.Equal(t, record.Owner{User: "ann lee", Unverified: true}, s.Owner())

	withACLs := submittedBy(t, workload, controller, unchanged)
	withACLs.registerAs(workload, job.Raw)
	require.Empty(t, withACLs.Owner().User)
}

func TestARunOfAnOlderReleaseHasNoOwnerUntilItIsChanged(t *testing.T) {
	// That release's controller had a token which this one has never seen.
	s := submittedBy(t, alice, unseen, unchanged).start()
	s.Record.Owner, s.Record.Run, s.Record.Code, s.Record.Submissions = record.Owner{}, "", "", nil
	s.controller, s.Directory.Controller = controller, controller
	s.settle()
	require.Equal(t, record.Running, s.Phase())
	s.scale()
	s.settle()
	require.Empty(t, s.start().Owner().User)

	s.registerChanged(bob, s.Job.Spec.Raw, otherCommand)
	s.settle()
	require.Equal(t, "bob", s.Owner().User)
}

func TestAScalingKeepsTheOwnerAndIsByWhoeverAnnouncedIt(t *testing.T) {
	for name, prepare := range map[string]func(*scenario){
		"running": func(s *scenario) { s.start() },
		"waiting": func(s *scenario) { s.do(&Action{Save: s.EditRecord()}) },
	} {
		for _, announcer := range []string{"", "bob"} {
			s := submittedBy(t, alice, controller, unchanged)
			prepare(s)
			if announcer != "" {
				s.Record = s.Announce(s.by(announcer, record.ActionScale))
			}
			s.scale()
			s.settle()
			require.Equal(t, "alice", s.Owner().User, name)
			require.Equal(t, []string{"scale" + record.Change{User: announcer}.By()}, s.changes(), name)
			require.Equal(t, "to a size of 3", s.Record.Changes[0].Detail, name)
		}
	}
}

func TestAStopIsByItsAnnouncerOnlyIfItFollowsSoon(t *testing.T) {
	for _, c := range []struct {
		untilStop, untilSeen time.Duration
		by                   string
	}{{time.Second, 0, " by bob"}, {time.Second, time.Hour, " by bob"}, {time.Hour, 0, ""}} {
		s := submittedBy(t, alice, controller, unchanged).start()
		s.Record = s.Announce(s.by("bob", record.ActionCancel))
		s.wait(c.untilStop)
		s.stopJob()
		s.wait(c.untilSeen)
		require.Equal(t, "the job was stopped"+c.by, s.Record.Reason)
		require.Equal(t, []string{"cancel" + c.by}, s.changes())
		require.Equal(t, "alice", s.Owner().User)
	}
}

func TestADerivedJobRemembersTheRunOfItsParent(t *testing.T) {
	parent := submittedBy(t, alice, controller, independent)
	parent.do(parent.Split())
	child := parent.derived(controller, unchanged)
	child.follow(parent)
	child.admit()
	require.Equal(t, parent.Record.RunID(), child.Record.ParentRun)

	parent.Record.Submitted = parent.Now.Add(time.Second)
	stray := parent.derived(controller, unchanged)
	stray.follow(parent)
	require.Empty(t, stray.EditRecord().ParentRun, "it is of an earlier run")
}
