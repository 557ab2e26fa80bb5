// Package upgrade_test lets the current programs take over a cluster from the released ones.
package upgrade_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
	"caravan/internal/localcluster"
	"caravan/internal/version"
)

// site is a cluster whose programs lie in one folder, where an upgrade replaces them.
type site struct {
	*harness.Cluster
	folder            string
	released, current localcluster.Programs
}

// The manual asks for this order.
func TestUpgradeOfThePluginsAndThenTheController(t *testing.T) {
	testUpgrade(t, (*site).upgradePlugins, (*site).upgradeController)
}

func TestUpgradeOfTheControllerAndThenThePlugins(t *testing.T) {
	testUpgrade(t, (*site).upgradeController, (*site).upgradePlugins)
}

func testUpgrade(t *testing.T, steps ...func(*site)) {
	t.Parallel()
	s := startReleasedSite(t)
	c := s.Cluster
	w := startWorkload(c)
	before, hours := observe(c, w), readGPUHours(c)
	requireWorkloadAsDescribed(t, w, before)

	for i, step := range steps {
		step(s)
		runNewGang(c, fmt.Sprint("after-step-", i+1))
		require.Equal(t, before, observe(c, w), "after step %d", i+1)
		assertGPUHoursCarriedOn(c, hours)
	}
	assertDoctorFindsOneVersion(c)
	assert.Contains(t, c.Must(c.Command(s.released.Gangctl, "status")), w.fractions.ID, "the released gangctl still works")

	c.Run("the history has the jobs that it found", w.historyHasTheJobs)

	// The current controller must see that these are the jobspecs which the released one admitted.
	for _, job := range append(w.running(), w.dependent) {
		job.Submit()
	}
	runNewGang(c, "after-resubmission")
	require.Equal(t, before, observe(c, w), "after the same jobs were submitted again")

	c.Together(map[string]harness.Subtest{
		"ended jobs keep their results":        w.endedJobsKeepTheirResults,
		"waiting jobs start in their order":    w.waitingJobsStartInOrder,
		"a gang goes on counting its restarts": w.restartsAreCountedOn,
		"every member of the array runs once":  w.arrayRunsEachMemberOnce,
	})
	// This comes last, since a new version of a service could take a GPU that the waiting jobs need, and keep it.
	c.Run("services can be updated", w.servicesCanBeUpdated)
}

func startReleasedSite(t *testing.T) *site {
	s := &site{folder: harness.TempDir(t), released: releasedPrograms(t), current: harness.Programs(t)}
	install(t, s.folder, s.released.Gangctl, s.released.DevicePlugin, s.released.DriverPlugin)
	options := harness.Options{Programs: programsIn(s.folder), ACL: true, Controller: harness.ControllerSpec{Config: controllerConfig}}
	for _, gpus := range gpusByNode {
		options.Nodes = append(options.Nodes, harness.NodeSpec{GPUs: gpus, OldDriver: true})
	}
	s.Cluster = harness.Start(t, options)
	require.Contains(t, s.Gangctl("version"), releasedVersion)
	for _, node := range s.Nodes {
		waitForPluginVersion(s.Cluster, node, releasedVersion)
	}
	return s
}

func (s *site) upgradePlugins() {
	install(s.T(), s.folder, s.current.DevicePlugin, s.current.DriverPlugin)
	for i, node := range s.Nodes {
		require.NoError(s.T(), node.Configure(harness.NodeSpec{GPUs: gpusByNode[i]}))
		s.Restart(node)
		waitForPluginVersion(s.Cluster, node, version.Number)
	}
}

func (s *site) upgradeController() {
	install(s.T(), s.folder, s.current.Gangctl)
	harness.Stop(s.Controller())
	// The time without a controller must be billed too, and it has to be long enough for that to show.
	time.Sleep(2 * time.Second)
	s.Restart(s.Controller())
}

// requireWorkloadAsDescribed makes sure that the comparisons with the first observation have something to compare.
func requireWorkloadAsDescribed(t *testing.T, w *workload, o observation) {
	booked := 0
	for _, gpu := range o.GPUs {
		booked += gpu.BookedMilli
	}
	const milliOfFractions, milliOfArray, milliOfServices = 2 * 250, 2 * 100, 5 * 10
	require.Equal(t, wholeGPUs*1000+milliOfFractions+milliOfArray+milliOfServices, booked)
	require.Len(t, o.Allocations, 11)
	require.Contains(t, o.Queues, queueReport{Name: "whole", Used: wholeGPUs, Demand: 3 * wholeGPUs, Running: 1, Waiting: 3})
	require.Equal(t, 1, o.Jobs[w.fractions.ID].Restarts)
	require.Equal(t, 1, o.Jobs[w.array.ID].Parts.Succeeded)
	require.IsIncreasing(t, []int{0, o.Jobs[w.inLine[0].ID].Position, o.Jobs[w.inLine[1].ID].Position, o.Jobs[w.inLine[2].ID].Position})
}

func (w *workload) endedJobsKeepTheirResults(t *testing.T, c *harness.Cluster) {
	assert.Equal(t, "succeeded", c.Status(w.collected.ID).State)
	assert.Equal(t, 7, c.TryGangctl("wait", w.failed.ID).Code)
	assert.Contains(t, c.Gangctl("logs", w.failed.ID), "start of rank 0 in attempt 1")
}

func (w *workload) waitingJobsStartInOrder(t *testing.T, c *harness.Cluster) {
	whole := w.whole.For(c)
	whole.Exit(0, whole.Starts()...)
	assert.Zero(t, c.EndsAs(whole.ID, "succeeded").Restarts)
	logs := c.Gangctl("logs", whole.ID)
	assert.Contains(t, logs, "start of rank 1 in attempt 1", "written before the upgrade")
	assert.Contains(t, logs, "exit of rank 1", "written after it, by the same process")

	// There is room for one of them at a time.
	for i, job := range w.inLine {
		c.Eventually("the next job to start", func() bool {
			for _, later := range w.inLine[i+1:] {
				require.Empty(t, later.Starts(), "%s has started before %s", later.ID, job.ID)
			}
			return len(job.Starts()) > 0
		})
		job.For(c).Exit(0, job.For(c).WaitStarts(2)...)
	}
	for _, job := range append(w.inLine, w.dependent) {
		assert.Equal(t, 1, c.EndsAs(job.ID, "succeeded").Attempt, job.ID)
	}
	assert.Len(t, whole.Starts(), 2)
	assert.Len(t, w.dependent.Starts(), 1)
}

// restartsAreCountedOn crashes a gang that had one of its two restarts before the upgrade.
func (w *workload) restartsAreCountedOn(t *testing.T, c *harness.Cluster) {
	gang := w.fractions.For(c)
	gang.Exit(1, alive(gang)[0])
	thirdAttempt := gang.WaitStarts(6)[4:]
	assert.Equal(t, 2, c.WaitAttempt(gang.ID, 3).Restarts)
	gang.Exit(9, thirdAttempt[0])
	status := c.EndsAs(gang.ID, "failed")
	assert.Equal(t, []int{3, 2, 9}, []int{status.Attempt, status.Restarts, status.ExitCode})
	logs := c.Gangctl("logs", gang.ID)
	for attempt := 1; attempt <= 3; attempt++ {
		assert.Contains(t, logs, fmt.Sprint("start of rank 0 in attempt ", attempt))
	}
}

func (w *workload) arrayRunsEachMemberOnce(t *testing.T, c *harness.Cluster) {
	array := w.array.For(c)
	// Each exit lets one more member start, since two may run at a time.
	for ended := 1; ended < arrayMembers; ended++ {
		array.Exit(0, array.WaitStarts(min(ended+2, arrayMembers))[ended])
	}
	c.EndsAs(array.ID, "succeeded")
	assert.Equal(t, arrayMembers, ask[jobReport](c, "status", "-json", array.ID).Parts.Succeeded)
	ranks, err := os.ReadFile(w.ranksFile)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"0", "1", "2", "3", "4", "5"}, strings.Fields(string(ranks)))
}

func (w *workload) servicesCanBeUpdated(t *testing.T, c *harness.Cluster) {
	sticky, replicas := w.sticky.For(c), w.replicas.For(c)
	for _, service := range []*probe.Probe{sticky, replicas} {
		service.Revision = "v2"
		service.Submit()
	}
	assert.Equal(t, "v1", sticky.WaitStarts(2)[1].Data, "it finds what the old version left on its disk")
	replicas.WaitStarts(4)
}
