//go:build long

package outcomes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
	"caravan/internal/localcluster"
	"caravan/internal/names"
)

// firstRelease is the commit whose jobs and records must go on working.
const firstRelease = "77c5c25"

func buildFirstRelease(t *testing.T) localcluster.Programs {
	dir := harness.TempDir(t)
	cmd := exec.Command("sh", "-ec", `git archive -o "$2/source.tar" "$1"; tar -C "$2" -xf "$2/source.tar"; make -C "$2" build`, "sh", firstRelease, dir)
	cmd.Dir = harness.Path()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "this test needs a clone with the project's history: %s", output)
	bin := filepath.Join(dir, "bin")
	return localcluster.Programs{
		Gangctl: filepath.Join(bin, "gangctl"), DevicePlugin: filepath.Join(bin, names.DevicePlugin), DriverPlugin: filepath.Join(bin, names.DriverPlugin),
	}
}

// The controller is upgraded first, and then the node. Commands stay those of the first release.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	current := harness.Programs(t)
	c := harness.Start(t, harness.Options{
		Programs: buildFirstRelease(t), Nodes: []harness.NodeSpec{{GPUs: 2, OldDriver: true}}, ACL: true,
		Controller: harness.ControllerSpec{Config: quickRestarts},
	})
	probe.Submit(c, probe.Job{ID: "collected", Groups: one(probe.Group{Then: "leave 0"})})
	endsAs(c, "collected", "succeeded")
	collect(c, "collected")
	probe.Submit(c, probe.Job{ID: "failed", Meta: meta{"gang_max_restarts": "0"}, Groups: one(probe.Group{Then: "leave 7"})})
	endsAs(c, "failed", "failed")

	probe.SetValue(c, "nomad/jobs/gang", "a")
	independent := meta{"gang_mode": "independent"}
	gang := probe.Submit(c, probe.Job{ID: "gang", Groups: one(probe.Group{Count: 2, InTask: probe.Template("nomad/jobs/gang")})})
	solo := probe.Submit(c, probe.Job{ID: "solo", Type: "service", Groups: one(probe.Group{InGroup: "ephemeral_disk { sticky = true }"})})
	other := probe.Submit(c, probe.Job{ID: "other", Type: "service", Groups: one(probe.Group{Count: 2, Driver: "raw_exec"})})
	replicas := probe.Submit(c, probe.Job{ID: "replicas", Type: "service", Meta: independent,
		Groups: one(probe.Group{Count: 2, InGroup: `update { min_healthy_time = "1s" }`})})
	array := probe.Submit(c, probe.Job{ID: "array", Meta: independent, Groups: one(probe.Group{Count: 2})})
	waiting := probe.Submit(c, probe.Job{ID: "waiting", Meta: meta{"gang_after_success": "gang,collected"}})
	array.Exit(0, array.WaitStarts(2)[0])
	c.WaitReason(array.ID, "running", "1 have succeeded")
	sizes := map[*probe.Probe]int{gang: 2, solo: 1, other: 2, replicas: 2, array: 2, waiting: 0}
	events := map[*probe.Probe][]probe.Event{}
	for p, size := range sizes {
		p.WaitReported(slices.DeleteFunc(p.WaitStarts(size), func(s probe.Start) bool { return !s.Alive() })...)
		events[p] = p.Events()
	}
	undisturbed := func() {
		// Once a new gang has run, the controller has judged all the others.
		marker := probe.Submit(c, probe.Job{ID: "marker", Groups: one(probe.Group{Count: 2, Then: "leave 0"})})
		marker.WaitStarts(2)
		endsAs(c, marker.ID, "succeeded")
		startsStay(c, marker, 2)
		for p := range sizes {
			require.Equal(t, events[p], p.Events(), p.ID)
			if p != waiting {
				status := c.Status(p.ID)
				assert.Equal(t, []any{"running", 1, 0}, []any{status.State, status.Attempt, status.Restarts}, status.JSON)
			}
		}
	}

	c.Controller().Args[0] = current.Gangctl
	c.Restart(c.Controller())
	undisturbed()
	for p := range sizes {
		p.Submit()
	}
	undisturbed()
	assert.Equal(t, "succeeded", c.Status("collected").State)
	assert.Equal(t, 7, c.TryGangctl("wait", "failed").Code)

	// The new controller starts a gang that has something to prepare under the old driver.
	probe.SetValue(c, "nomad/jobs/mixed", "a")
	mixed := probe.Submit(c, probe.Job{ID: "mixed", Groups: one(probe.Group{Count: 2, InTask: probe.Template("nomad/jobs/mixed")})})
	mixed.Exit(0, mixed.WaitStarts(2)...)
	endsAs(c, mixed.ID, "succeeded")

	node := c.Node(1)
	harness.Stop(node)
	for name, program := range map[string]string{names.DevicePlugin: current.DevicePlugin, names.DriverPlugin: current.DriverPlugin} {
		link := filepath.Join(node.Dir, "plugins", name)
		require.NoError(t, os.Remove(link))
		require.NoError(t, os.Symlink(program, link))
	}
	c.Restart(node)
	c.Eventually("the node to have the new driver", func() bool {
		info, _, err := c.API.Nodes().Info(node.ID, nil)
		return err == nil && info.Attributes[names.NodeAttrSignals] == "true"
	})
	undisturbed()

	gang.Exit(1, gang.Starts()[0])
	gang.Exit(0, gang.WaitStarts(4)[2:]...)
	assert.Equal(t, 1, endsAs(c, gang.ID, "succeeded").Restarts)
	waiting.WaitStarts(1)
	array.Exit(0, array.Starts()[1])
	endsAs(c, array.ID, "succeeded")
	assert.Len(t, array.Starts(), 2)
	for _, p := range []*probe.Probe{solo, replicas} {
		p.Revision = "v2"
		p.Submit()
	}
	assert.Equal(t, "v1", solo.WaitStarts(2)[1].Data)
	replicas.WaitStarts(4)
}
