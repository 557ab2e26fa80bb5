package fit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

func TestWhichGroupsAreKeptOnDifferentGPUs(t *testing.T) {
	c := clusterOf(readyNode("n", "T4"))
	for _, test := range []struct {
		meta     map[string]string
		sets     []int
		optional bool
	}{
		{nil, []int{0, 0, 0}, false},
		{map[string]string{"gang_framework": "mpi"}, []int{0, 0, 0}, false},
		{map[string]string{"gang_distinct_gpus": "true"}, []int{2, 3, 4}, false},
		{map[string]string{"gang_framework": "jax"}, []int{1, 1, 0}, true},
		{map[string]string{"gang_framework": "pytorch", "gang_distinct_gpus": "true"}, []int{1, 1, 4}, false},
		{map[string]string{"gang_framework": "pytorch", "gang_distinct_gpus": "false"}, []int{0, 0, 0}, false},
	} {
		group := func(name string) *api.TaskGroup { return jobtest.Group(name, 2, jobtest.Task("t", 250)) }
		job := jobtest.Held("j", group("master"), group("worker"), group("monitor").SetMeta("gang_ranked", "false"))
		job.Meta = test.meta
		spec := jobtest.Read(t, job).Spec
		require.NoError(t, spec.Problem)
		d := c.Demand(spec, c.Demand(spec, nil))
		sets := []int{d.Groups[0].DistinctSet, d.Groups[1].DistinctSet, d.Groups[2].DistinctSet}
		require.Equal(t, test.sets, sets, test.meta)
		require.Equal(t, test.optional, d.DistinctOptional, test.meta)
	}
}

func TestOnlyALargeGangOnDistinctGPUsIsLimitedOnEachNode(t *testing.T) {
	var nodes []*nomad.Node
	for i := range 8 {
		nodes = append(nodes, readyNode(fmt.Sprint("n", i, "-"), slices.Repeat([]string{"T4"}, 8)...))
	}
	c := clusterOf(nodes...)
	perNode := func(members int, mode string) int {
		job := jobtest.Held("j", jobtest.Group("g", members, jobtest.Task("t", 250))).SetMeta("gang_distinct_gpus", "true").SetMeta("gang_mode", mode)
		return firstGroup(t, c, job).Variants[0].DistinctPerNode
	}
	require.Equal(t, 1, perNode(32, "gang"))
	require.Zero(t, perNode(4, "gang"), "the same variants without the limit")
	require.Zero(t, perNode(32, "independent"), "each member is placed alone")
}

func TestAnOlderNomadKeepsSmallSharesApartOnlyByNode(t *testing.T) {
	variant := func(members int, milli uint64, versions ...string) sched.Variant {
		var nodes []*nomad.Node
		for i, version := range versions {
			nodes = append(nodes, readyNode(fmt.Sprint("n", i, "-"), "T4", "T4"))
			nodes[i].Attributes["nomad.version"] = version
		}
		job := jobtest.Held("j", jobtest.Group("g", members, jobtest.Task("t", milli))).SetMeta("gang_distinct_gpus", "true")
		return firstGroup(t, clusterOf(nodes...), job).Variants[0]
	}
	for _, version := range []string{"1.9.7", "1.10.5+ent", "1.11.0"} {
		require.Equal(t, 1, variant(2, 500, version).DistinctPerNode, version)
	}
	require.Equal(t, 1, variant(2, 100, "1.9.7", "").DistinctPerNode)
	require.Equal(t, "until Nomad is upgraded to 1.11.1", variant(2, 500, "1.9.7").DistinctPerNodeScope)
	require.Zero(t, variant(2, 501, "1.9.7").DistinctPerNode, "no GPU holds two such shares")
	require.Zero(t, variant(1, 500, "1.9.7").DistinctPerNode, "one member needs no pins to slices")
	require.Zero(t, variant(2, 500, "1.11.1").DistinctPerNode)
	require.Zero(t, variant(2, 500, "1.9.7", "2.0.0").DistinctPerNode, "the servers are at least as new as any client")
}
