package terraform_test

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// scenario is a subtest with a job that is named after it, and the resource that manages that job through the proxy.
type scenario struct {
	*testing.T
	c        *harness.Cluster
	job      *job
	resource *resource
}

func newScenario(t *testing.T, c *harness.Cluster, kind string) scenario {
	j := newJob(path.Base(t.Name()), kind)
	return scenario{t, c, &j, &resource{client: c.ProxyAPI(), wait: true}}
}

// withoutProxy returns a scenario whose job has the hold typed in, and whose resource talks to Nomad itself.
func (s scenario) withoutProxy() scenario {
	j := newJob(s.job.id+"-direct", s.job.kind)
	j.typedHold = true
	return scenario{s.T, s.c, &j, &resource{client: s.c.API}}
}

// configured returns the resource, with the job as it is now for its jobspec.
func (s scenario) configured() *resource {
	s.resource.jobspec = s.job.hcl()
	return s.resource
}

// timeout returns a context that stands for the provider's own time limit.
func (s scenario) timeout() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), harness.Patience)
	s.Cleanup(cancel)
	return ctx
}

// apply plans a change and applies it, and checks that the state then has what the plan promised.
func (s scenario) apply() {
	s.Helper()
	planned, err := s.configured().plan()
	require.NoError(s, err)
	require.NotNil(s, planned, "the plan is empty")
	require.NoError(s, s.resource.applyPlanned(s.timeout()))
	assert.Equal(s, planned.taskGroups, s.resource.state.taskGroups)
}

// startApply returns once the job is queued. The resource is the apply's own until that has sent its result.
func (s scenario) startApply() <-chan error {
	s.Helper()
	result, r, ctx := make(chan error, 1), s.configured(), s.timeout()
	go func() { result <- r.apply(ctx) }()
	s.c.WaitState(s.job.id, "queued")
	return result
}

// hasEmptyPlan checks that a plan has no change, and that its refresh finds the job as its jobspec says.
func (s scenario) hasEmptyPlan() {
	s.Helper()
	before := *s.resource.state
	planned, err := s.configured().plan()
	require.NoError(s, err)
	assert.Nil(s, planned)
	parsed, err := s.resource.parse(s.job.hcl())
	require.NoError(s, err)
	after := s.resource.state
	assert.Equal(s, s.job.hcl(), after.jobspec)
	assert.Equal(s, parsed.Constraints, after.constraints)
	assert.Equal(s, before.taskGroups, after.taskGroups)
	assert.Equal(s, before.modifyIndex, after.modifyIndex)
}

// keepQueued makes the job wait for another one. It returns a function that ends the wait, and lets the job start.
func (s scenario) keepQueued() (admit func()) {
	s.Helper()
	s.job.after = s.job.id + "-first"
	first := newJob(s.job.after, "batch")
	first.count = 1
	s.c.Submit(first.hcl())
	s.c.WaitState(first.id, "running")
	return func() {
		s.Helper()
		s.c.StopJobs(first.id)
		s.c.WaitState(s.job.id, "running")
	}
}

// createQueued applies the job without waiting for it, and keeps it queued as keepQueued does.
func (s scenario) createQueued() (admit func()) {
	s.Helper()
	admit = s.keepQueued()
	s.resource.wait = false
	require.NoError(s, s.configured().apply(s.timeout()))
	s.c.WaitState(s.job.id, "queued")
	return admit
}

// startedMembers asks Nomad itself for the allocations, of the job or of its derived jobs, whose commands run.
func (s scenario) startedMembers() (members []*api.Allocation) {
	s.Helper()
	all, _, err := s.c.API.Allocations().List(s.c.Query())
	require.NoError(s, err)
	for _, stub := range all {
		owner, _, _ := strings.Cut(stub.JobID, "/")
		main := stub.TaskStates["main"]
		if owner == s.job.id && stub.DesiredStatus == api.AllocDesiredStatusRun && main != nil && main.State == "running" {
			members = append(members, s.c.Alloc(stub.ID))
		}
	}
	return members
}

// runningMembers checks, without waiting, that all members run the job's release, and then that Caravan knows
// them. It returns the IDs of their allocations.
func (s scenario) runningMembers() (ids []string) {
	s.Helper()
	for _, member := range s.startedMembers() {
		assert.Equal(s, s.job.release, mainTask(member).Meta["release"])
		ids = append(ids, member.ID)
	}
	require.Len(s, ids, s.job.count, "members that run")
	s.c.WaitStatus(s.job.id, "to have those members", func(status harness.Status) bool {
		return len(status.Members) == len(ids) &&
			!slices.ContainsFunc(status.Members, func(member harness.Member) bool { return !slices.Contains(ids, member.AllocID) })
	})
	return ids
}

// membersEnd waits until some allocations have ended.
func (s scenario) membersEnd(ids []string) {
	s.Helper()
	for _, id := range ids {
		s.c.Eventually("allocation "+id+" to end", func() bool {
			alloc, _, err := s.c.API.Allocations().Info(id, s.c.Query())
			// Nomad may remove those of a purged job at once.
			return err == nil && alloc.ClientTerminalStatus() || err != nil && strings.Contains(err.Error(), "404")
		})
	}
}

func mainTask(alloc *api.Allocation) *api.Task {
	for _, task := range alloc.GetTaskGroup().Tasks {
		if task.Name == "main" {
			return task
		}
	}
	panic(fmt.Sprintf("allocation %s has no main task", alloc.ID))
}
