package proxy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// The cluster has no nodes, so every job stays as it was stored.
func TestWhichJobsAreTaken(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "controller.hcl")
	require.NoError(t, os.WriteFile(config, nil, 0o644))
	c := harness.Start(t, harness.Options{Proxy: true, Controller: harness.ControllerSpec{ConfigFile: config}})
	c.Nomad("namespace", "apply", "ml-vision")
	jobs := map[string]spec{
		"cpu":       {milli: noGPUs},
		"gpu":       {},
		"key":       {milli: noGPUs, inTask: `meta { gang_gpu_memory = "1GiB" }`},
		"opt-in":    {milli: noGPUs, meta: `gang_hold = "true"`},
		"typed":     {milli: noGPUs, inJob: hold},
		"system":    {kind: "system", count: 1, meta: `gang_walltime = "1h"`},
		"sysbatch":  {kind: "sysbatch", count: 1},
		"elsewhere": {inJob: `namespace = "ml-vision"`},
	}
	round := 0
	taken := func(setting string) (ids []string) {
		round++
		// The queue shows when the controller has the new config.
		require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "proxy {\n%s\n}\nqueue \"q%d\" { default_for = [\"*\"] }", setting, round), 0o644))
		c.Controller().Signal(syscall.SIGHUP)
		c.Eventually("the reload", func() bool { return strings.Contains(c.Gangctl("queues"), fmt.Sprint("q", round)) })
		for name, job := range jobs {
			job.id = fmt.Sprint(name, round)
			expect(c, 0, job, "run -detach")
			view := c
			if name == "elsewhere" {
				view = c.In("ml-vision")
			}
			if isGang(storedJob(view, job.id)) {
				ids = append(ids, name)
			}
		}
		return ids
	}
	assert.ElementsMatch(t, []string{"gpu", "key", "opt-in", "typed", "elsewhere"}, taken(""))
	assert.ElementsMatch(t, []string{"key", "opt-in", "typed"}, taken(`jobs = "keys"`))
	assert.ElementsMatch(t, []string{"cpu", "gpu", "key", "opt-in", "typed", "elsewhere"}, taken(`jobs = "all"`))
	assert.ElementsMatch(t, []string{"typed", "elsewhere"}, taken(`namespaces = ["ml-*"]`))
	jobs["opt-out"] = spec{meta: `gang_hold = "false"`}
	assert.ElementsMatch(t, []string{"gpu", "key", "opt-in", "typed", "elsewhere"}, taken("allow_opt_out = true"))
	expect(c, 0, spec{id: "idle-key", meta: "gang_hold = \"false\"\ngang_walltime = \"1h\""}, "run -detach", "these keys do nothing: gang_walltime")
	expect(c, 1, spec{id: "both", meta: `gang_hold = "false"`, inJob: hold}, "run -detach", "remove one")

	c.Run("a job that isn't taken gets Nomad's own answers", func(t *testing.T, c *harness.Cluster) {
		job := spec{id: "untouched", milli: noGPUs}
		assert.Equal(t, expect(c.Direct(), 1, job, "plan -verbose"), expect(c, 1, job, "plan -verbose"))
		expect(c, 2, job, "run", "No nodes were eligible")
		assert.JSONEq(t, c.Direct().Nomad("job", "inspect", job.id), c.Nomad("job", "inspect", job.id))
	})

	c.Run("a revert doesn't skip the queues", func(t *testing.T, c *harness.Cluster) {
		job := spec{id: "older"}
		c.Direct().Submit(job.String())
		job.count = 3
		c.Submit(job.String())
		c.Nomad("job", "revert", "-detach", job.id, "0")
		stored := storedJob(c, job.id)
		assert.True(t, isGang(stored))
		assert.Equal(t, 2, *stored.TaskGroups[0].Count)
	})

	c.Run("nor do preserved resources", func(t *testing.T, c *harness.Cluster) {
		for id, first := range map[string]*harness.Cluster{"preserved": c, "preserved-plain": c.Direct()} {
			first.Submit(spec{id: id}.String())
			// The nomad command has no flag for this before 1.11.
			job, err := c.API.Jobs().ParseHCL(spec{id: id, milli: noGPUs}.String(), false)
			require.NoError(t, err)
			_, _, err = c.ProxyAPI().Jobs().RegisterOpts(job, &api.RegisterOptions{PreserveResources: true}, nil)
			require.NoError(t, err)
			assert.True(t, isGang(storedJob(c, id)), id)
			assert.Len(t, storedJob(c, id).TaskGroups[0].Tasks[0].Resources.Devices, 1, id)
		}
	})

	c.Run("another region's job is Nomad's to refuse", func(t *testing.T, c *harness.Cluster) {
		invalid := spec{id: "far", meta: `gang_waltime = "1h"`}
		expect(c, 1, invalid, "run -region=far", "No path to region")
		_, _, err := c.ProxyAPI().Jobs().Register(&api.Job{ID: new("far"), Region: new("far"), Meta: map[string]string{"gang_waltime": "1h"}}, nil)
		assert.ErrorContains(t, err, "No path to region")
	})
}
