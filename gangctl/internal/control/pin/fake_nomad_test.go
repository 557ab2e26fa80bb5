package pin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// fakeNomad places members one at a time, on any node, GPU and slices that their pins allow.
type fakeNomad struct {
	*rand.Rand
	choice Choice
	// freeCPU is by node ID, and free has the free slice IDs by GPU UUID.
	freeCPU map[string]int64
	free    map[string][]string
	// onNode counts each group's members by node. earlier counts those of earlier stages, which Nomad
	// updates in place, and then counts a second time against the limit for a node.
	onNode  map[int]map[string]int
	earlier map[string]int
	// lastGPUs has the GPUs of the member that was placed last.
	lastGPUs []string
	// followsAffinities makes a share take the first GPU of its Order that has room.
	followsAffinities bool
}

func newFakeNomad(choice Choice, seed uint64) *fakeNomad {
	n := &fakeNomad{
		Rand: rand.New(rand.NewPCG(seed, 0)), choice: choice,
		freeCPU: map[string]int64{}, free: map[string][]string{}, onNode: map[int]map[string]int{},
	}
	for _, node := range choice.Nodes {
		n.freeCPU[node.ID] = node.Capacity.CPU
		for _, gpu := range node.GPUs {
			for i := range 1000 / sliceMilli {
				n.free[gpu.UUID] = append(n.free[gpu.UUID], fmt.Sprint(gpu.UUID, "-", i))
			}
		}
	}
	return n
}

// allows finds an ID anywhere in the list, as Nomad's regexp does.
func allows(share jobspec.SharePlan, id string) bool {
	return (share.Slices == nil || strings.Contains(strings.Join(share.Slices, "|"), id)) && !slices.Contains(share.NotSlices, id)
}

// book takes the slices of one share out of free, and reports whether a GPU of the node had them.
func (n *fakeNomad) book(node sched.Node, share jobspec.SharePlan, free map[string][]string) bool {
	order := n.Perm(len(node.GPUs))
	if n.followsAffinities {
		rank := func(g int) int {
			return slices.IndexFunc(share.Order, func(set []string) bool { return slices.Contains(set, node.GPUs[g].UUID) })
		}
		slices.SortStableFunc(order, func(a, b int) int { return rank(a) - rank(b) })
	}
	for _, g := range order {
		uuid := node.GPUs[g].UUID
		allowed := slices.DeleteFunc(slices.Clone(free[uuid]), func(id string) bool { return !allows(share, id) })
		if need := share.Milli / share.SliceMilli; slices.Contains(share.GPUs, uuid) && len(allowed) >= need {
			n.Shuffle(len(allowed), func(i, j int) { allowed[i], allowed[j] = allowed[j], allowed[i] })
			free[uuid] = slices.DeleteFunc(slices.Clone(free[uuid]), func(id string) bool { return slices.Contains(allowed[:need], id) })
			n.lastGPUs = append(n.lastGPUs, uuid)
			return true
		}
	}
	return false
}

// place places one member, and reports whether a node had room for it.
func (n *fakeNomad) place(group int, plan jobspec.GroupPlan) bool {
	cpu := n.choice.Members[slices.IndexFunc(n.choice.Members, func(m sched.Member) bool { return m.Group == group })].Resources.CPU
	for _, i := range n.Perm(len(n.choice.Nodes)) {
		node, free := n.choice.Nodes[i], maps.Clone(n.free)
		n.lastGPUs = nil
		fits := slices.Contains(plan.Nodes, node.ID) && n.freeCPU[node.ID] >= cpu && (plan.PerNode == 0 || n.onNode[group][node.ID]+n.earlier[node.ID] < plan.PerNode)
		if fits && !slices.ContainsFunc(plan.Shares, func(s jobspec.SharePlan) bool { return !n.book(node, s, free) }) {
			n.free, n.freeCPU[node.ID] = free, n.freeCPU[node.ID]-cpu
			n.onNode[group][node.ID]++
			return true
		}
	}
	return false
}

// placeAll places stage after stage, and returns the GPU of each share, by group.
func (n *fakeNomad) placeAll(t *rapid.T, pins *Pins) map[int][]string {
	placed, total, gpus := make([]int, len(n.choice.SliceMilli)), 0, map[int][]string{}
	for s, stage := range pins.Stages {
		for _, group := range n.Perm(len(stage)) {
			if placed[group] == 0 {
				n.onNode[group] = map[string]int{}
			}
			n.earlier = maps.Clone(n.onNode[group])
			for ; placed[group] < stage[group].Count; placed[group]++ {
				require.True(t, n.place(group, stage[group]), "stage %d, group %d: %+v", s, group, pins.Stages)
				total, gpus[group] = total+1, append(gpus[group], n.lastGPUs...)
			}
		}
	}
	require.Len(t, n.choice.Members, total)
	return gpus
}
