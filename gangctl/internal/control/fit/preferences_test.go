package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/sched"
)

func TestDistinctHostsAndDistinctProperty(t *testing.T) {
	c := clusterOf(nodesInRacks("r1", "r1", "")...)
	byNode, byRack := []string{"n0", "n1", "n2"}, []string{"r1", "r1", ""}
	for _, test := range []struct {
		name           string
		inJob, inGroup *api.Constraint
		limits         []sched.Limit
	}{
		{
			name: "in a group it holds for that group", inGroup: api.NewConstraint("", "distinct_hosts", "true"),
			limits: []sched.Limit{{Name: "distinct_hosts", Values: byNode, Max: 1}},
		},
		{
			name: "in the job it holds across groups", inJob: api.NewConstraint("", "distinct_hosts", ""),
			limits: []sched.Limit{{Name: "distinct_hosts", Values: byNode, Max: 1, WholeGang: true}},
		},
		{name: "turned off", inGroup: api.NewConstraint("", "distinct_hosts", "false")},
		{
			name: "a property allows one member by default", inGroup: api.NewConstraint("${meta.rack}", "distinct_property", ""),
			limits: []sched.Limit{{Name: "distinct_property ${meta.rack}", Values: byRack, Max: 1}},
		},
		{
			name: "or as many as it says", inJob: api.NewConstraint("${meta.rack}", "distinct_property", "3"),
			limits: []sched.Limit{{Name: "distinct_property ${meta.rack}", Values: byRack, Max: 3, WholeGang: true}},
		},
	} {
		job := jobOf(jobtest.Task("t"))
		if test.inJob != nil {
			job.Constrain(test.inJob)
		} else {
			job.TaskGroups[0].Constrain(test.inGroup)
		}
		group := firstGroup(t, c, job)
		assert.Equal(t, test.limits, group.Limits, test.name)
		assert.Empty(t, group.Nodes.Causes, test.name)
	}
}

func TestTheAffinitiesOfJobGroupAndTaskAddUp(t *testing.T) {
	c := clusterOf(nodesInRacks("r1", "r2", "r3")...)
	job := jobOf(jobtest.Task("t"))
	require.Nil(t, firstGroup(t, c, job).Preference)

	job.AddAffinity(&api.Affinity{LTarget: "${meta.rack}", Operand: "regexp", RTarget: "r[12]"})
	job.TaskGroups[0].AddAffinity(api.NewAffinity("${meta.rack}", "=", "r1", 20))
	job.TaskGroups[0].Tasks[0].AddAffinity(api.NewAffinity("${meta.rack}", "=", "r3", -100))
	group := firstGroup(t, c, job)
	require.Equal(t, []float64{70, 50, -100}, group.Preference, "the default weight is 50")
	require.Empty(t, group.Nodes.Causes, "an affinity excludes no node")
}

func TestADeviceAffinityPutsThePreferredGPUsFirst(t *testing.T) {
	c := clusterOf(readyNode("a", "T4", "H100"), readyNode("b", "A100"))
	variantsOf := func(device string, affinities ...*api.Affinity) (allowed [][]string, preference []float64) {
		task := deviceTask(device, 1)
		task.Resources.Devices[0].Affinities = affinities
		group := groupOf(t, c, task)
		for _, variant := range group.Variants {
			allowed = append(allowed, allowedGPUs(c, variant))
		}
		return allowed, group.Preference
	}
	best, good := api.NewAffinity("${device.model}", "=", "H100", 80), api.NewAffinity("${device.model}", "=", "A100", 30)

	allowed, _ := variantsOf("nvidia/gpu", best, good)
	require.Equal(t, [][]string{{"a1"}, {"a1", "b0"}, {"a0", "a1", "b0"}}, allowed)
	allowed, _ = variantsOf("nvidia/gpu", api.NewAffinity("${device.ids}", "set_contains", "a0", -50))
	require.Equal(t, [][]string{{"a1", "b0"}, {"a0", "a1", "b0"}}, allowed)

	allowed, preference := variantsOf("nvidia/milligpu", best, good)
	require.Equal(t, [][]string{{"a0", "a1", "b0"}}, allowed, "in a block for our own plugin it only breaks ties")
	require.Equal(t, []float64{40, 30}, preference)
}

func TestSpreadsOfJobAndGroupKeepTheirTargets(t *testing.T) {
	job := jobOf(jobtest.Task("t"))
	job.AddSpread(&api.Spread{Attribute: "${node.datacenter}"})
	job.TaskGroups[0].AddSpread(api.NewSpread("${meta.rack}", 100, []*api.SpreadTarget{api.NewSpreadTarget("r1", 75)}))
	require.Equal(t, []sched.Spread{
		{Values: []string{"dc1", "dc1"}, Weight: 50, Targets: map[string]float64{}},
		{Values: []string{"r1", "r2"}, Weight: 100, Targets: map[string]float64{"r1": 0.75}},
	}, firstGroup(t, clusterOf(nodesInRacks("r1", "r2")...), job).Spreads)
}
