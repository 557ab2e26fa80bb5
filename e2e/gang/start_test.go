package gang_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestFiveMembersWaitForTheFifthGPU(t *testing.T) {
	c := start(t, 2, 2)
	noAllocs := func() bool { return len(c.Allocs("train")) == 0 }
	c.SubmitFile(harness.Example("train.nomad.hcl"), "members=5", "milli=1000", "steps=1")
	waitReason(c, "train", "4 of 5")

	// A gang that can't fit even the empty cluster blocks nobody.
	runFraction(c, "occupant", "1000")
	c.AddNode(harness.NodeSpec{GPUs: 1})
	staysTrue(c, "train has no allocation", noAllocs)
	waitReason(c, "train", "4 of 5")

	c.StopJobs("occupant")
	status := c.WaitState("train", "succeeded", "failed")
	require.Equal(t, "succeeded", status.State, status.JSON)
	assert.Equal(t, 1, status.Attempt)
	assert.Len(t, c.Allocs("train"), 5)
	require.Len(t, status.Members, 5)

	addresses, gpus := map[string]string{}, map[string]bool{}
	for _, node := range c.Nodes {
		addresses[node.Name] = node.IP
	}
	for rank, member := range status.Members {
		assert.Equal(t, rank, member.Rank)
		require.Len(t, member.GPUs, 1)
		gpus[member.GPUs[0].UUID] = true
		stdout := c.Nomad("alloc", "logs", member.AllocID, "train")
		assert.Contains(t, stdout, fmt.Sprintf("rank %d of 5 has 1000 milli of %s\n", rank, member.GPUs[0].UUID))
		assert.Contains(t, stdout, "met the gang at "+addresses[status.Members[0].Node]+":")
		assert.Contains(t, stdout, "step 1: the ranks sum to 10\n")
	}
	assert.Len(t, gpus, 5)
}

func TestUnlikeGroupsStartWhole(t *testing.T) {
	t.Parallel()
	// Only node-1 has the memory for the leader, so its gate runs on a node without GPUs.
	c := harness.Start(t, options([]harness.NodeSpec{{}, {GPUs: 1, MemoryMB: 1000}}))
	for _, driver := range []string{"caravan", "raw_exec"} {
		c.Nomad("namespace", "apply", strings.ReplaceAll(driver, "_", "-"))
		c.In(strings.ReplaceAll(driver, "_", "-")).Run(driver, func(t *testing.T, c *harness.Cluster) {
			c.SubmitFile(harness.Example("leader-workers.nomad.hcl"), "driver="+driver, "distinct_gpus=false")
			status := c.WaitState("leader-workers", "succeeded", "failed")
			require.Equal(t, "succeeded", status.State, status.JSON)
			require.Len(t, status.Members, 4)

			leader := c.WaitStdout(status.Members[0].AllocID, "main", "hosts:")
			assert.Regexp(t, `^leader: rank 0 of 4, master 127\.0\.0\.2:\d+, GPUs \[\]\n`, leader)
			assert.Contains(t, leader, "hosts: 127.0.0.2 127.0.0.3 127.0.0.3 127.0.0.3\n")
			master := strings.Split(leader, ", ")[1]
			for rank := 1; rank < 4; rank++ {
				worker := status.Members[rank]
				require.Len(t, worker.GPUs, 1)
				assert.Equal(t, 250, worker.GPUs[0].Milli)
				assert.Equal(t, fmt.Sprintf("worker: rank %d of 4, %s, GPUs [%s]\n", rank, master, worker.GPUs[0].UUID),
					c.WaitStdout(worker.AllocID, "main", "\n"))
			}
		})
	}
}

func TestMixedSharesAlwaysStart(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct{ nodes, gpus, runs int }{
		"one node":  {1, 2, 10},
		"two nodes": {2, 1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, shape.nodes, shape.gpus)
			for run := range shape.runs {
				job := fmt.Sprint("mixed-", run)
				c.SubmitFile(harness.Example("mixed-shares.nomad.hcl"), "name="+job)
				status := c.WaitState(job, "succeeded", "failed")
				require.Equal(t, "succeeded", status.State, status.JSON)
				require.Len(t, c.Allocs(job), 4, "it started at the first try")

				booked := map[string]int{}
				for _, member := range status.Members {
					var milli int
					var uuid string
					_, err := fmt.Sscanf(c.WaitStdout(member.AllocID, "main", "\n"), "%d milli of %s", &milli, &uuid)
					require.NoError(t, err)
					assert.Equal(t, []harness.GPU{{UUID: uuid, Milli: milli}}, member.GPUs)
					booked[uuid] += milli
				}
				require.Len(t, booked, 2)
				for uuid, milli := range booked {
					assert.Equal(t, 1000, milli, uuid)
				}
			}
		})
	}
}

func TestServiceRestartsWhole(t *testing.T) {
	c := start(t, 1, 1)
	c.SubmitFile(harness.Example("service.nomad.hcl"), "distinct_gpus=false")
	for attempt := 1; ; attempt++ {
		status := c.WaitAttempt("serve", attempt)
		require.Len(t, status.Members, 2)
		for rank, member := range status.Members {
			want := fmt.Sprintf("shard %d of 2, attempt %d\n", rank, attempt)
			assert.Equal(t, want, askService(c, "serve", member.AllocID))
		}
		assert.Len(t, c.LiveAllocs("serve"), 2)
		if attempt == 3 {
			return
		}
		c.Nomad("alloc", "signal", "-s", "SIGKILL", status.Members[attempt%2].AllocID, "serve")
	}
}

// askService returns the page of an allocation, which it finds in Nomad's service catalog.
func askService(c *harness.Cluster, service, allocID string) string {
	var page []byte
	c.Poll("an answer of "+allocID, func() error {
		entries, _, err := c.API.Services().Get(service, nil)
		for _, entry := range entries {
			if entry.AllocID != allocID {
				continue
			}
			response, err := http.Get(fmt.Sprintf("http://%s:%d/", entry.Address, entry.Port))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			page, err = io.ReadAll(response.Body)
			return err
		}
		return errors.Join(errors.New("it is not in the catalog"), err)
	})
	return string(page)
}

func TestQueueGoesByPriorityThenAge(t *testing.T) {
	c := start(t, 1, 1)
	// The occupant outranks the others, so that none of them may preempt it.
	running := submitPuppet(t, c, "occupant", "members=1", "milli=1000", "priority=90")
	member := running.waitStarts(1, 1)
	queue := map[string]*puppet{}
	for _, job := range [][2]string{{"older", "50"}, {"newer", "50"}, {"urgent", "70"}} {
		queue[job[0]] = submitPuppet(t, c, job[0], "members=1", "milli=1000", "priority="+job[1])
		waitReason(c, job[0], "")
	}
	for _, name := range []string{"urgent", "older", "newer"} {
		running.exit(0, member...)
		running = queue[name]
		delete(queue, name)
		member = running.waitStarts(1, 1)
		for _, waiting := range queue {
			assert.Empty(t, c.Allocs(waiting.name))
		}
	}
}
