// Package sched_test shows each feature of the queues on real agents.
package sched_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// site is the cluster that the tests share, with the controller's config file.
type site struct{ configFile, config string }

func TestQueues(t *testing.T) {
	t.Parallel()
	config, err := os.ReadFile("testdata/controller.hcl")
	require.NoError(t, err)
	s := site{configFile: harness.TempDir(t) + "/controller.hcl", config: string(config)}
	require.NoError(t, os.WriteFile(s.configFile, config, 0o644))
	c := harness.Start(t, harness.Options{
		Controller: harness.ControllerSpec{ConfigFile: s.configFile},
		Nodes: []harness.NodeSpec{
			{GPUs: 3, GPUModel: "NVIDIA H100 80GB HBM3", MemoryMB: 4096, Meta: map[string]string{"rack": "r1"}},
			{GPUs: 2, GPUModel: "NVIDIA A100-SXM4-80GB", MemoryMB: 4096, Meta: map[string]string{"rack": "r2"}},
		},
	})

	// These keep to a node each, or need no GPU.
	c.Together(map[string]harness.Subtest{
		"node-1": func(_ *testing.T, c *harness.Cluster) {
			c.Run("backfill", withJobs(testBackfill))
			c.Run("starvation", withJobs(testStarvation))
			c.Run("elastic", withJobs(testElastic))
		},
		"node-2": func(_ *testing.T, c *harness.Cluster) {
			c.Run("preemption", withJobs(testPreemption))
			c.Run("reclaim", withJobs(testReclaim))
			c.Run("kept room", withJobs(testKeptRoom))
		},
		"no GPUs": func(_ *testing.T, c *harness.Cluster) {
			c.Run("bad input", withJobs(testBadInput))
			c.Run("walltime", withJobs(testWalltime))
			c.Run("job set", withJobs(testJobSet))
		},
	})
	c.Run("throughput", withJobs(testThroughput))
	c.Run("dependencies", withJobs(testDependencies))
	c.Run("fair share", withJobs(testFairShare))
	c.Run("preempted by Nomad", withJobs(testPreemptedByNomad))
	c.Run("reload", withJobs(s.testReload))
	c.Run("provision and topology", withJobs(s.testProvisionAndTopology))
}

// reload writes the config file, and has the controller read it.
func (s site) reload(c *jobs, config string) {
	require.NoError(c.t, os.WriteFile(s.configFile, []byte(config), 0o644))
	c.Controller().Signal(syscall.SIGHUP)
}
