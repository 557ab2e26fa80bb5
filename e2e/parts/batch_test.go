package parts_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestBatchParts(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Nodes: harness.Nodes(1, 2), ACL: true, Controller: harness.ControllerSpec{Config: `restart_delay = "100ms"`},
	})
	c.Run("each shard is retried alone, and none runs again", shardsRunOnce)
	c.Run("a shard that keeps failing fails the array", failedShard)
	c.Run("an array of 10,000 floods nothing", largeArray)
	c.Run("a dispatch becomes a gang", dispatch)
	c.Run("periodic launches don't overlap", periodic)
}

func shardsRunOnce(t *testing.T, c *harness.Cluster) {
	j := job{
		id: "array", kind: "batch", count: 4, milli: 300, out: harness.TempDir(t),
		inJob: "meta {\n gang_mode = \"independent\"\n gang_max_parallel = \"2\"\n}",
		script: `echo $GANG_RANK/$GANG_SIZE/$GANG_ATTEMPT >> $OUT/log
			[ $GANG_RANK/$GANG_ATTEMPT != 0/1 ] || exit 3
			[ $GANG_RANK = 1 ] || until [ -e $OUT/go ]; do sleep 0.1; done`,
	}
	c.Submit(j.hcl())
	held := []string{"0/4/1", "0/4/2", "1/4/1", "2/4/1"}
	c.Eventually("two shards run", func() bool { return slices.Equal(j.lines(), held) })

	// None of this may bring the finished shard back, or let a third one start.
	c.Restart(c.Controller())
	c.Submit(j.hcl())
	c.Nomad("system", "gc")
	c.Consistently("nothing else starts", 2*time.Second, func() bool { return slices.Equal(j.lines(), held) })

	require.NoError(t, os.WriteFile(filepath.Join(j.out, "go"), nil, 0o644))
	c.WaitState(j.id, "succeeded")
	require.Equal(t, append(held, "3/4/1"), j.lines())
}

func failedShard(t *testing.T, c *harness.Cluster) {
	j := job{
		id: "partly", kind: "batch", count: 2, milli: 300, out: harness.TempDir(t), script: `exit $((GANG_RANK * 7))`,
		inJob: "meta {\n gang_mode = \"independent\"\n gang_max_restarts = \"0\"\n}",
	}
	c.Submit(j.hcl())
	status := c.WaitState(j.id, "failed")
	require.Contains(t, status.Reason, "1 of 2 members failed; the first was rank 1")
	require.Contains(t, status.JSON, `"exit_code": 7`)
}

func largeArray(t *testing.T, c *harness.Cluster) {
	j := job{
		id: "large", kind: "batch", count: 10000, milli: 1000, out: harness.TempDir(t),
		inJob: `meta { gang_mode = "independent" }`, script: `echo $GANG_RANK >> $OUT/log; exec sleep 3600`,
	}
	c.Submit(j.hcl())
	c.WaitStatus(j.id, "runs two", func(s harness.Status) bool { return strings.Contains(s.Reason, "2 of 10000 members run, 9998 wait") })
	c.Eventually("the first two have started", func() bool { return slices.Equal(j.lines(), []string{"0", "1"}) })
	require.Equal(t, []string{j.id}, listed(c, j.id))
	require.LessOrEqual(t, len(jobsUnder(t, c, j.id)), 20)

	c.Nomad("job", "stop", "-detach", "-yes", j.id)
	c.WaitState(j.id, "cancelled")
	c.Eventually("every part is stopped", func() bool {
		return !slices.ContainsFunc(jobsUnder(t, c, j.id), func(part *api.JobListStub) bool { return !part.Stop })
	})
}

func dispatch(t *testing.T, c *harness.Cluster) {
	j := job{
		id: "param", kind: "batch", count: 2, milli: 400, out: harness.TempDir(t),
		inJob:  "parameterized {\n payload = \"required\"\n meta_required = [\"who\"]\n}",
		inTask: `dispatch_payload { file = "in" }`,
		script: `echo $RANK/$WORLD_SIZE/$NOMAD_META_who/$(od -An -tx1 $NOMAD_TASK_DIR/in | tr -d " ") >> $OUT/log`,
	}
	c.Submit(j.hcl())
	response, _, err := c.API.Jobs().Dispatch(j.id, map[string]string{"who": "me"}, []byte("{{\x00\xff\n"), "", nil)
	require.NoError(t, err)
	status := c.WaitState(response.DispatchedJobID, "succeeded")
	require.Len(t, status.Members, 2)
	require.Equal(t, []string{"0/2/me/7b7b00ff0a", "1/2/me/7b7b00ff0a"}, j.lines())
	c.Eventually("Nomad sees the dispatch as over", func() bool {
		launched, _, err := c.API.Jobs().Info(response.DispatchedJobID, nil)
		return err == nil && *launched.Status == "dead"
	})
}

func periodic(t *testing.T, c *harness.Cluster) {
	j := job{
		id: "cron", kind: "batch", count: 1, milli: 100, out: harness.TempDir(t),
		inJob:  "periodic {\n crons = [\"* * * * * * *\"]\n prohibit_overlap = true\n}",
		script: `echo start >> $OUT/log; mkdir $OUT/lock || echo overlap >> $OUT/log; sleep 2.5; rmdir $OUT/lock`,
	}
	c.Submit(j.hcl())
	c.Eventually("two launches have started", func() bool { return len(j.lines()) >= 2 })
	c.Nomad("job", "stop", "-detach", "-yes", j.id)
	require.NotContains(t, j.lines(), "overlap")
}
