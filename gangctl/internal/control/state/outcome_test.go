package state

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
)

func TestAJobWithoutTheHoldIsJudgedByItsMainTasks(t *testing.T) {
	finished, killed := nomad.Task{Exited: true}, nomad.Task{Exited: true, Killed: true}
	outcome := func(kind string, count int, mains ...nomad.Task) record.Outcome {
		before := jobtest.Task("before")
		before.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
		job := jobtest.Held("j", jobtest.Group("g", count, before, jobtest.Task("main")))
		job.Type, job.Constraints, job.Status = &kind, nil, new("dead")
		var allocs []*nomad.Alloc
		for i, main := range mains {
			allocs = append(allocs, &nomad.Alloc{
				Group: "g", Number: i % count, NodeID: fmt.Sprint(i), CreateIndex: 1, Status: api.AllocClientStatusComplete,
				Tasks: map[string]nomad.Task{"before": finished, "main": main},
			})
		}
		return PlainOutcome(jobtest.Read(t, job), allocs)
	}
	assert.Equal(t, record.Succeeded, outcome(api.JobTypeBatch, 2, finished, finished))
	assert.Equal(t, record.Cancelled, outcome(api.JobTypeBatch, 2, finished), "one member was never placed")
	assert.Equal(t, record.Cancelled, outcome(api.JobTypeBatch, 1, killed))
	assert.Equal(t, record.Succeeded, outcome(api.JobTypeSysbatch, 1, finished, finished))
	assert.Equal(t, record.Cancelled, outcome(api.JobTypeSysbatch, 1, killed, finished))
}
