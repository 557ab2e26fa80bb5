package nomadtest_test

import (
	"encoding/json"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
)

// evaluateAndWait asks for an evaluation of a job, and follows it in the event stream to its end. It must look like
// that of a registration, and leave the job's version as it is.
func (c cluster) evaluateAndWait(t *testing.T, id string) {
	before, read, err := c.api.Jobs().Info(id, nil)
	require.NoError(t, err)
	body, err := c.api.Raw().Response("/v1/event/stream?topic=Evaluation", (&api.QueryOptions{WaitIndex: read.LastIndex}).WithContext(t.Context()))
	require.NoError(t, err)
	defer body.Close()
	var answer api.JobRegisterResponse
	_, err = c.api.Raw().Write("/v1/job/"+id+"/evaluate", api.JobEvaluateRequest{JobID: id}, &answer, nil)
	require.NoError(t, err)
	require.Greater(t, answer.EvalCreateIndex, *before.JobModifyIndex)

	var statuses []string
	for lines := json.NewDecoder(body); len(statuses) < 2; {
		var line struct {
			Events []struct {
				Payload struct{ Evaluation api.Evaluation }
			}
		}
		require.NoError(t, lines.Decode(&line))
		for _, event := range line.Events {
			if eval := event.Payload.Evaluation; eval.ID == answer.EvalID {
				require.Equal(t, "job-register", eval.TriggeredBy)
				require.Equal(t, answer.EvalCreateIndex, eval.CreateIndex)
				statuses = append(statuses, eval.Status)
			}
		}
	}
	require.Equal(t, []string{api.EvalStatusPending, api.EvalStatusComplete}, statuses)
	after, _, err := c.api.Jobs().Info(id, nil)
	require.NoError(t, err)
	require.Equal(t, *before.JobModifyIndex, *after.JobModifyIndex)
}

// evaluatesAgain shows that an evaluation alone starts nothing again, whether the job runs, has finished or is stopped.
func evaluatesAgain(t *testing.T, c cluster) {
	c.run(t, plain("half-done", api.JobTypeBatch, jobtest.Group("quick", 1, sleepTask("0")), jobtest.Group("slow", 1, sleepTask(anHour))))
	c.run(t, plain("done", api.JobTypeBatch, jobtest.Group("quick", 1, sleepTask("0"))))
	staysAsItIs := func(id string, want ...string) {
		c.await(t, id, status, want...)
		c.evaluateAndWait(t, id)
		c.await(t, id, status, want...)
	}
	staysAsItIs("done", "run complete")
	staysAsItIs("half-done", "run complete", "run running")
	c.purge(t, "half-done")

	c.run(t, plain("stopped", api.JobTypeService, jobtest.Group("g", 1, sleepTask(anHour))))
	staysAsItIs("stopped", "run running")
	_, _, err := c.api.Jobs().Deregister("stopped", false, nil)
	require.NoError(t, err)
	staysAsItIs("stopped", "stop complete")
	c.purge(t, "stopped")

	c.purge(t, "done")
	_, _, err = c.api.Jobs().ForceEvaluate("done", nil)
	require.ErrorContains(t, err, "not found")
}
