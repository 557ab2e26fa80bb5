//go:build frameworks

// Package frameworks_test runs examples/frameworks with the real frameworks. `make test-frameworks`
// installs those, and cuts the tests off from the network.
package frameworks_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func prefix(framework string) string { return harness.Path(".tools", "frameworks", framework) }

func submit(c *harness.Cluster, example string, variables ...string) {
	c.SubmitFile(harness.Example("frameworks/"+example+".nomad.hcl"), append(variables, "prefix="+prefix(filepath.Dir(example)))...)
}

// results waits for the first attempt of a job to succeed, and returns the lines that start with "ok: ".
func results(t *testing.T, c *harness.Cluster, job string) []string {
	var status harness.Status
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
		if status, _ = c.TryStatus(job); status.Attempt > 1 || status.State == "succeeded" || status.State == "failed" || status.State == "invalid" {
			break
		}
	}
	var lines []string
	var logs strings.Builder
	for _, alloc := range c.Allocs(job) {
		for task := range alloc.TaskStates {
			stdout, stderr := c.Stdout(alloc.ID, task), c.Stderr(alloc.ID, task)
			logs.WriteString(alloc.Name + " " + task + ":\n" + stdout + stderr[max(len(stderr)-4000, 0):])
			for line := range strings.Lines(stdout) {
				if result, ok := strings.CutPrefix(strings.TrimSpace(line), "ok: "); ok {
					lines = append(lines, result)
				}
			}
		}
	}
	if status.State != "succeeded" || status.Attempt != 1 {
		c.StopJobs(job)
		require.FailNow(t, "the first attempt did not succeed", "%s\n%s", status.JSON, &logs)
	}
	return lines
}

func example(name string, want ...string) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		submit(c, name)
		assert.ElementsMatch(t, want, results(t, c, filepath.Base(name)))
	}
}

// twoGangsAtOnce shows that gangs on one host keep to their own ports.
func twoGangsAtOnce(t *testing.T, c *harness.Cluster) {
	submit(c, "pytorch/ddp")
	submit(c, "pytorch/torchrun")
	assert.ElementsMatch(t, []string{"rank 0 of 2", "rank 1 of 2"}, results(t, c, "ddp"))
	assert.ElementsMatch(t, []string{"rank 0 of 4", "rank 1 of 4", "rank 2 of 4", "rank 3 of 4"}, results(t, c, "torchrun"))
}

// isolatedOnOneNode runs DDP on two members that share a node, each with a simulated GPU. PyTorch has no
// CUDA here, so the ranks talk by Gloo. The task also says what NCCL would be told.
func isolatedOnOneNode(ipc string, wantHosts int) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		if os.Geteuid() != 0 {
			t.Skip("isolation needs a Nomad agent that runs as root")
		}
		script := `echo "ok: $(id -un) $CUDA_VISIBLE_DEVICES"; echo "ok: host $NCCL_HOSTID"; exec python "$0"`
		job := strings.TrimSpace(c.Gangctl("submit", "-n", "2", "-gang", "-gpus", "1", "-framework", "pytorch", "-ipc", ipc, "-gpu-ids", "ordinals",
			"-env", "PATH="+prefix("pytorch")+"/bin:/usr/bin:/bin", "--", "bash", "-c", script, harness.Example("frameworks/pytorch/ddp.py")))
		lines := results(t, c, job)
		assert.Subset(t, lines, []string{"rank 0 of 2", "rank 1 of 2", "nobody 0"})
		hosts := slices.DeleteFunc(slices.Sorted(slices.Values(lines)), func(line string) bool { return !strings.HasPrefix(line, "host caravan-") })
		assert.Len(t, slices.Compact(hosts), wantHosts)
		members := c.Allocs(job)
		assert.Equal(t, members[0].NodeID, members[1].NodeID)
	}
}

func mpiWithoutMpirun(t *testing.T, c *harness.Cluster) {
	script := harness.Example("frameworks/mpi/pi.py")
	job := c.Gangctl("submit", "-n", "8", "-gang", "-framework", "mpi", "-env", "PATH="+prefix("mpi")+"/bin:/usr/bin:/bin", "--", "python", script)
	assert.Equal(t, []string{"8 processes on 8 members"}, results(t, c, strings.TrimSpace(job)))
}

// fill leaves room for Ray's head and one of its three workers.
func fill(c *harness.Cluster) {
	c.Submit(`job "filler" {
  group "g" {
    count = 2
    constraint { distinct_hosts = true }
    task "t" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["3600"]
      }
      resources { memory = 5900 }
    }
  }
}`)
	c.WaitAllocs("filler", 2, "running")
}

func rayStartsSmall(t *testing.T, c *harness.Cluster) {
	fill(c)
	defer c.StopJobs("filler")
	submit(c, "ray/ray")
	assert.Equal(t, []string{"2 nodes"}, results(t, c, "ray"))
}

func rayGrows(t *testing.T, c *harness.Cluster) {
	fill(c)
	c.Nomad("namespace", "apply", "grows") // The example's job ID is taken in the default one.
	defaults := c
	c = c.In("grows")
	submit(c, "ray/ray", "nodes=4")
	assert.Len(t, c.WaitState("ray", "running").Members, 2)
	defaults.StopJobs("filler")
	assert.Equal(t, []string{"4 nodes"}, results(t, c, "ray"))
}

func TestFrameworks(t *testing.T) {
	node, checkpoints := harness.NodeSpec{MemoryMB: 8192}, harness.TempDir(t)
	require.NoError(t, os.Chmod(checkpoints, 0o777))
	if os.Geteuid() == 0 {
		node.Isolation = "required"
		node.DriverConfig = `unveil_paths = ["rx:` + harness.Path() + `", "rw:` + checkpoints + `"]`
	}
	controller := harness.ControllerSpec{Config: `preemption { min_run_time = "0s" }`}
	withGPUs := node
	withGPUs.GPUs = 2
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{withGPUs, node}, Controller: controller})
	c.Run("pytorch-one-node", isolatedOnOneNode("private", 2))
	c.Run("pytorch-one-node-shared", isolatedOnOneNode("shared", 1))
	c.Run("pytorch", twoGangsAtOnce)
	c.Run("pytorch-resumes", resumes(checkpoints, ""))
	c.Run("pytorch-resumes-in-bash", resumes(checkpoints, `trap 'echo cleaned up' EXIT; set -e; torchrun local/resume.py; echo "torchrun exited with $?"`))
	c.Run("mpi", example("mpi/mpi", "3 processes on 3 members"))
	c.Run("mpi-submit", mpiWithoutMpirun)
	c.Run("tensorflow", example("tensorflow/tensorflow", "chief 0 of 3", "worker 0 of 3", "worker 1 of 3"))
	c.Run("jax", example("jax/jax", "rank 0 of 2", "rank 1 of 2"))
	c.Run("xgboost", example("xgboost/xgboost", "rank 0 of 3", "rank 1 of 3", "rank 2 of 3"))
	c.Run("ray", rayStartsSmall)
	c.Run("ray-grows", rayGrows)
	c.Run("spark", example("spark/spark", "2 executors"))
}
