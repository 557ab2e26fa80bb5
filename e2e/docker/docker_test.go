//go:build docker

package docker_test

import (
	"testing"

	"caravan/e2e/containers"
)

func TestDocker(t *testing.T) {
	r := containers.Start(t, startEngine(t))
	r.Run("a share", testShare)
	r.Run("two GPUs", testTwoGPUs)
	r.Run("ordinals", testOrdinals)
	r.Run("a jobspec for NVIDIA's plugin", testNvidiaJobspec)
	r.Run("tasks without GPUs", testTasksWithoutGPUs)
	r.Run("a prestart container with a GPU", testPrestartWithGPU)
	r.Run("a gang on the host's network", testGang("", `network_mode = "host"`))
	r.Run("a gang on Docker's bridge", testGang("", ""))
	r.Run("a gang on Nomad's bridge", testGang(`network { mode = "bridge" }`, ""))
	r.Run("an adapter beside the GPU", testAdapter)
	r.Run("a member fails", testMemberFails)
	r.Run("a checkpoint", testCheckpoint)
	r.Run("a warning of the walltime", testWarning)
	r.Run("logs and exec", testLogsAndExec)
	r.Run("submit", testSubmit)
	r.Run("submit with an ENTRYPOINT", testSubmitWithEntrypoint)
	r.Run("steps", testSteps)
	r.Run("the memory guard", containers.CheckGuard)
	r.Run("the client restarts", testClientRestarts)
}
