package life

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
)

// A gang that is being stopped may still finish its work. Only a user's submission after that end runs it again.
func TestAGangThatFinishesAsItIsStoppedRunsAgainOnlyIfAsked(t *testing.T) {
	type step func(*scenario)
	finish := func(s *scenario) { s.finish(s.Allocs...) }
	ownHold := func(s *scenario) {
		action := s.Next()
		require.Equal(s, Hold, action.Register.Rewrite)
		s.do(action)
	}
	submit := func(accessor string, change func(*api.Job)) step {
		return func(s *scenario) {
			raw, err := json.Marshal(s.Job.Spec.Source)
			require.NoError(s, err)
			s.registerChanged(accessor, raw, change)
		}
	}
	otherPriority := func(job *api.Job) { job.Priority = new(70) }
	// The same jobspec over the held form makes no version.
	submitOverHold := func(s *scenario) { s.index++; s.Resubmitted = s.index }
	// An older release stored no owner, and its token may be one that nobody has told of.
	ofOlderRelease := func(s *scenario) {
		s.Record.Run, s.Record.Current.OwnHoldVersion, s.Record.Owner, s.Job.Accessor = "", 0, record.Owner{}, unseen
	}
	recreated := func(s *scenario) {
		s.registerChanged(controller, s.Job.Raw, func(job *api.Job) { job.CreateIndex = new(s.index + 1) })
		s.Job.Version, s.Record.CreateIndex = 0, s.Job.CreateIndex
	}
	for name, c := range map[string]struct {
		steps     []step
		runsAgain bool
	}{
		"the hold comes before the end":             {[]step{ownHold, finish}, false},
		"the hold comes after the end":              {[]step{finish, ownHold}, false},
		"an older release's hold comes after":       {[]step{finish, ownHold, ofOlderRelease}, false},
		"the job is registered anew after":          {[]step{ownHold, finish, recreated}, false},
		"it is submitted before the end":            {[]step{submit(alice, unchanged), finish}, false},
		"it is changed in place before the end":     {[]step{submit(workload, otherPriority), finish}, false},
		"it is scaled after the hold and end":       {[]step{ownHold, finish, (*scenario).scale}, true},
		"it is submitted after the end":             {[]step{finish, submit(alice, unchanged)}, true},
		"it is submitted after the hold and end":    {[]step{ownHold, finish, submitOverHold}, true},
		"it is submitted after the end and hold":    {[]step{finish, ownHold, submitOverHold}, true},
		"it is changed in place after the end":      {[]step{finish, submit(workload, otherPriority)}, true},
		"it is changed in place after hold and end": {[]step{ownHold, finish, submit(workload, otherPriority)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := submittedBy(t, alice, controller, unchanged).start()
			s.Record = s.Requeue(s.by("bob", record.ActionRequeue), 0)
			for _, step := range c.steps {
				step(s)
			}
			s.do(s.Next())
			require.Equal(t, record.Succeeded, s.Record.Outcome)
			next := s.Next()
			require.Equal(t, c.runsAgain, next.Save != nil && next.Save.Phase == record.Queued)
			if c.runsAgain {
				require.NotEqual(t, s.Directory.OwnerOf(controller), next.Save.Owner)
			}
		})
	}
}

func TestAJobspecThatNeverRanDoesNotPassItsOwnerToALaterSubmitter(t *testing.T) {
	s := submittedBy(t, alice, controller, unchanged).start()
	s.registerChanged(alice, s.Job.Spec.Raw, otherCommand)
	s.do(s.Next())
	s.stopJob()
	s.settle()
	require.Equal(t, record.Cancelled, s.Record.Outcome)
	s.Now = s.Now.Add(time.Minute)
	s.registerChanged(controller, s.Job.Raw, func(job *api.Job) { job.Stop = new(false) })
	require.Equal(t, s.Directory.OwnerOf(controller), s.Next().Save.Owner)
}

func TestTheHoldIsExpectedAgainAfterAnotherAdmittedVersion(t *testing.T) {
	s := admitted(t, nil)
	allocs := s.place(2)
	s.do(s.Stop(record.Preempted, ""))
	s.register(s.Job.Raw)
	for _, alloc := range allocs {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	}
	s.settle()
	require.Equal(t, record.Succeeded, s.Record.Outcome)
}
