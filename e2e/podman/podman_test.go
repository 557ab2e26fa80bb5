//go:build podman

package podman_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/containers"
)

func TestPodman(t *testing.T) {
	r := containers.Start(t, startEngine(t))
	r.Run("a share", testOneMember(300, 300))
	r.Run("two GPUs", testOneMember(2000, 1000, 1000))
	r.Run("a gang on podman's bridge", func(_ *testing.T, r containers.Rig) { containers.CheckRendezvous(r, "", "") })
	r.Run("a gang on Nomad's bridge", func(_ *testing.T, r containers.Rig) {
		containers.CheckRendezvous(r, `network { mode = "bridge" }`, "")
	})
	r.Run("submit", testSubmit)
	r.Run("the memory guard", containers.CheckGuard)
}

func testOneMember(milli int, wantMilli ...int) func(*testing.T, containers.Rig) {
	return func(_ *testing.T, r containers.Rig) {
		member := r.Launch(containers.Job{Name: "one", Main: containers.Task{Milli: milli, Script: containers.Idle}})[0]
		r.CheckGPUs(member, r.WaitReport(member.AllocID, "main"), wantMilli...)
	}
}

func testSubmit(t *testing.T, r containers.Rig) {
	script := r.WriteFile("show.sh", `echo "$1"; report`)
	r.Gangctl("submit", "-wait", "-name", "line", "-n", "2", "-gang", "-gpus", "0.3", "-retries", "0",
		"-image", containers.Image, "-image-driver", "podman", "-no-entrypoint", "-script", script, "${x} \xff")
	for _, member := range r.Status("line").Members {
		output := r.Gangctl("logs", "-no-prefix", "-rank", strconv.Itoa(member.Rank), "line")
		r.CheckGPUs(member, containers.ParseReport(output), 300)
		assert.Contains(t, output, "${x} \xff\n")
	}
}
