package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/internal/sched"
)

func TestSiblingsUseUpTheLimitsOfTheirGroupAndOfTheJob(t *testing.T) {
	c := clusterOf(nodesInRacks("r1", "r1", "r2", "r3", "r3")...)
	job := jobOf(jobtest.Task("t")).Constrain(api.NewConstraint("", "distinct_hosts", "true"))
	job.TaskGroups[0].Constrain(api.NewConstraint("${meta.rack}", "distinct_property", "1"))
	ofSameGroup, ofOtherGroup := sched.Member{Node: 0}, sched.Member{Node: 3}

	filter := c.AmongSiblings(firstGroup(t, c, job), []sched.Member{ofSameGroup}, []sched.Member{ofSameGroup, ofOtherGroup}, false).Nodes
	const rackTaken, nodeTaken = "taken by other members, under distinct_property ${meta.rack}", "taken by other members, under distinct_hosts"
	require.Equal(t, []string{rackTaken, rackTaken, "", nodeTaken, ""}, causesByNode(filter.Cause, filter.Causes))
	require.Empty(t, filter.Lasting.Causes)
}

func TestAMemberPrefersTheValuesThatItsSiblingsLeaveShortOfASpread(t *testing.T) {
	c := clusterOf(nodesInRacks("r1", "r1", "r2")...)
	onFirstNode := []sched.Member{{Node: 0}}
	preference := func(preferOtherNodes bool, spreads ...*api.Spread) []float64 {
		job := jobOf(jobtest.Task("t"))
		job.Spreads = spreads
		return c.AmongSiblings(firstGroup(t, c, job), onFirstNode, onFirstNode, preferOtherNodes).Preference
	}
	require.Equal(t, []float64{0, 0, 0}, preference(false))
	require.Equal(t, []float64{-1, 0, 0}, preference(true))
	require.Equal(t, []float64{-10, -10, 0}, preference(false, api.NewSpread("${meta.rack}", 10, nil)))
	require.Equal(t, []float64{10, 10, 0}, preference(false, api.NewSpread("${meta.rack}", 10, []*api.SpreadTarget{api.NewSpreadTarget("r1", 100)})))
}

func TestAMemberKeepsOffItsSiblingsGPUsOnlyForNow(t *testing.T) {
	c := clusterOf(readyNode("a", "T4", "T4"), readyNode("b", "T4"))
	group := groupOf(t, c, jobtest.Task("t", 250))
	f := c.WithoutGPUsOf(group, []sched.Member{{Node: 0, GPUs: []sched.BookedShare{{GPU: 1, Milli: 250}}}}).Variants[0].Shares[0].GPUs
	require.Equal(t, []uint64{0b01, 0b1}, []uint64{f.Mask[0] & 0b11, f.Mask[1] & 0b1})
	require.Equal(t, uint64(0b11), f.Lasting.Mask[0]&0b11)
	require.Nil(t, group.Variants[0].Shares[0].GPUs, "other jobs have the same variants")
}
