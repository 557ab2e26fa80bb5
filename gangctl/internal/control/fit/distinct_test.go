package fit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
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
