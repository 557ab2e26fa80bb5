package nomad_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
)

// A user may wait for the controller to have seen an evaluation, in a cluster where nothing else happens.
func TestListsAloneBringAMirrorPastACollectedEvaluation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.Sleep(time.Second)
		defer cancel()
		model := nomadtest.New(1, 1, 1)
		go model.Run(ctx)
		client := nomad.New(nomadtest.Client(model))
		_, _, err := client.API().Jobs().Register(jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t", 500))), nil)
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		var evaluated api.JobRegisterResponse
		_, err = client.API().Raw().Write("/v1/job/j/evaluate", api.JobEvaluateRequest{JobID: "j"}, &evaluated, nil)
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		model.Collect()

		mirror := nomad.NewMirror()
		keepNothing := func(jobspec.Key) (uint64, bool) { return 0, false }
		require.NoError(t, mirror.List(ctx, client, keepNothing))
		require.Less(t, mirror.Index, evaluated.EvalCreateIndex, "a job may have changed between the lists of jobs and of evaluations")
		require.NoError(t, mirror.List(ctx, client, keepNothing))
		require.GreaterOrEqual(t, mirror.Index, evaluated.EvalCreateIndex)
	})
}
