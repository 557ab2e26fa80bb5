package pin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
	"caravan/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m, 400) }

// Slices of 50 milli keep the model small, and have IDs of which one is the start of another.
const sliceMilli = 50

func emptyChoice(nodes, gpus int, cpu int64) Choice {
	choice := Choice{Room: map[int]sched.NodeRoom{}}
	for n := range nodes {
		node := sched.Node{ID: fmt.Sprint("n", n), Capacity: sched.Resources{CPU: cpu}}
		for g := range gpus {
			node.GPUs = append(node.GPUs, sched.GPU{UUID: fmt.Sprint("n", n, "g", g)})
		}
		choice.Nodes, choice.Room[n] = append(choice.Nodes, node), sched.RoomLeft(&node, nil)
	}
	return choice
}

// drawChoice scatters members wherever they fit, which makes plans that are tight and tangled.
func drawChoice(t *rapid.T) Choice {
	choice := emptyChoice(rapid.IntRange(1, 3).Draw(t, "nodes"), 2, 10)
	held := make([][]sched.Member, len(choice.Nodes))
	for group := range rapid.IntRange(1, 4).Draw(t, "groups") {
		choice.SliceMilli = append(choice.SliceMilli, []int{sliceMilli})
		cpu := rapid.Int64Range(1, 4).Draw(t, "cpu")
		shares := rapid.SliceOfN(rapid.SampledFrom([]int{200, 300, 400, 600, 1000}), 0, 2).Draw(t, "shares")
		for range rapid.IntRange(1, 8).Draw(t, "tries") {
			m := sched.Member{Group: group, Node: rapid.IntRange(0, len(held)-1).Draw(t, "node"), Resources: sched.Resources{CPU: cpu}}
			for _, milli := range shares {
				m.GPUs = append(m.GPUs, sched.BookedShare{GPU: rapid.IntRange(0, 1).Draw(t, "gpu"), Milli: milli})
			}
			with := append(slices.Clip(held[m.Node]), m)
			if left := sched.RoomLeft(&choice.Nodes[m.Node], with); left.CPU >= 0 && slices.Min(left.Milli) >= 0 {
				held[m.Node], choice.Members = with, append(choice.Members, m)
			}
		}
	}
	return choice
}

// nomad places members one at a time, on any node, GPU and slices that their pins allow.
type nomad struct {
	*rand.Rand
	choice Choice
	cpu    map[string]int64
	free   map[string][]string
	// onNode counts each group's members by node.
	onNode map[int]map[string]int
	// last has the GPUs of the member that was placed last.
	last []string
}

func newNomad(choice Choice, seed uint64) *nomad {
	n := &nomad{rand.New(rand.NewPCG(seed, 0)), choice, map[string]int64{}, map[string][]string{}, map[int]map[string]int{}, nil}
	for _, node := range choice.Nodes {
		n.cpu[node.ID] = node.Capacity.CPU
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

func (n *nomad) book(node sched.Node, share jobspec.SharePlan, free map[string][]string) bool {
	for _, g := range n.Perm(len(node.GPUs)) {
		uuid := node.GPUs[g].UUID
		allowed := slices.DeleteFunc(slices.Clone(free[uuid]), func(id string) bool { return !allows(share, id) })
		if need := share.Milli / share.SliceMilli; slices.Contains(share.GPUs, uuid) && len(allowed) >= need {
			n.Shuffle(len(allowed), func(i, j int) { allowed[i], allowed[j] = allowed[j], allowed[i] })
			free[uuid] = slices.DeleteFunc(slices.Clone(free[uuid]), func(id string) bool { return slices.Contains(allowed[:need], id) })
			n.last = append(n.last, uuid)
			return true
		}
	}
	return false
}

func (n *nomad) place(group int, plan jobspec.GroupPlan) bool {
	cpu := n.choice.Members[slices.IndexFunc(n.choice.Members, func(m sched.Member) bool { return m.Group == group })].Resources.CPU
	for _, i := range n.Perm(len(n.choice.Nodes)) {
		node, free := n.choice.Nodes[i], maps.Clone(n.free)
		n.last = nil
		fits := slices.Contains(plan.Nodes, node.ID) && n.cpu[node.ID] >= cpu && (plan.PerNode == 0 || n.onNode[group][node.ID] < plan.PerNode)
		if fits && !slices.ContainsFunc(plan.Shares, func(s jobspec.SharePlan) bool { return !n.book(node, s, free) }) {
			n.free, n.cpu[node.ID] = free, n.cpu[node.ID]-cpu
			n.onNode[group][node.ID]++
			return true
		}
	}
	return false
}

func TestEveryDivisionThatNomadMayChoosePlacesTheWholeGang(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		choice := drawChoice(t)
		for seed := range uint64(10) {
			pins, model := Plan(choice), newNomad(choice, seed)
			require.NoError(t, pins.UseSlices(model.free, nil))
			model.placeAll(t, pins)
		}
	})
}

// placeAll returns the GPU of each share, by group.
func (n *nomad) placeAll(t *rapid.T, pins *Pins) map[int][]string {
	placed, total, gpus := make([]int, len(n.choice.SliceMilli)), 0, map[int][]string{}
	for s, stage := range pins.Stages {
		for _, group := range n.Perm(len(stage)) {
			if placed[group] == 0 {
				n.onNode[group] = map[string]int{}
			}
			for ; placed[group] < stage[group].Count; placed[group]++ {
				require.True(t, n.place(group, stage[group]), "stage %d, group %d: %+v", s, group, pins.Stages)
				total, gpus[group] = total+1, append(gpus[group], n.last...)
			}
		}
	}
	require.Len(t, n.choice.Members, total)
	return gpus
}

// drawDistinctChoice puts the shares of each group on different GPUs, some of which have a neighbour.
func drawDistinctChoice(t *rapid.T) Choice {
	choice := emptyChoice(rapid.IntRange(1, 2).Draw(t, "nodes"), 4, 0)
	choice.Distinct = map[int]bool{}
	for node := range choice.Nodes {
		for gpu := range choice.Room[node].Milli {
			choice.Room[node].Milli[gpu] -= rapid.SampledFrom([]int{0, 0, 200, 500, 900}).Draw(t, "neighbour")
		}
	}
	booked := map[gpu]int{}
	for group := range rapid.IntRange(1, 3).Draw(t, "groups") {
		choice.SliceMilli, choice.Distinct[group] = append(choice.SliceMilli, []int{sliceMilli}), group < 2
		shares := rapid.SliceOfN(rapid.SampledFrom([]int{50, 500, 100, 300, 600}), 1, 2).Draw(t, "shares")
		for node := range choice.Nodes {
			m := sched.Member{Group: group, Node: node}
			for _, index := range rapid.Permutation([]int{0, 1, 2, 3}).Draw(t, "GPUs") {
				if milli, on := shares[len(m.GPUs)], (gpu{node, index}); booked[on]+milli <= choice.Room[node].Milli[index] {
					m.GPUs, booked[on] = append(m.GPUs, sched.BookedShare{GPU: index, Milli: milli}), booked[on]+milli
				}
				if len(m.GPUs) == len(shares) {
					choice.Members, m.GPUs = append(choice.Members, m), nil
				}
			}
		}
	}
	return choice
}

func TestNomadCannotPutTwoDistinctSharesOnOneGPU(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		choice := drawDistinctChoice(t)
		for seed := range uint64(6) {
			pins, model := Plan(choice), newNomad(choice, seed)
			free, taken := map[string][]string{}, map[string][]string{}
			for n, node := range choice.Nodes {
				for i, gpu := range node.GPUs {
					ids := slices.Clone(model.free[gpu.UUID])
					model.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
					room := choice.Room[n].Milli[i] / sliceMilli
					free[gpu.UUID], taken[gpu.UUID] = ids[:room], ids[room:]
				}
			}
			require.NoError(t, pins.UseSlices(free, taken))
			// With an odd seed the neighbours exit before Nomad places the gang.
			if seed%2 == 0 {
				model.free = free
			} else if len(pins.SliceNodes) == 0 && len(choice.SliceMilli) > 1 {
				// Their room could then lead one group to take that of another, which is a failed start.
				continue
			}
			for group, gpus := range model.placeAll(t, pins) {
				if slices.Sort(gpus); choice.Distinct[group] {
					require.Equal(t, slices.Compact(slices.Clone(gpus)), gpus, "%+v", pins.Stages)
				}
			}
		}
	})
}

func TestOnlyLargeGroupsOfFineFractionsAreLimitedOnANode(t *testing.T) {
	most := func(members, milli, sliceMilli int) int {
		return DistinctGroup{Members: members, SliceMilli: sliceMilli, Shares: []sched.Share{{Milli: milli}}, Groups: 1}.MostPerNode()
	}
	require.Equal(t, []int{0, 0, 0, 0}, []int{most(8, 499, 1), most(16, 500, 1), most(32, 250, 10), most(4096, 501, 1)})
	require.Equal(t, []int{3, 1, 3}, []int{most(16, 250, 1), most(32, 250, 1), most(64, 500, 1)})
}

func TestLargerSharesGoFirstAndNeedNoSlices(t *testing.T) {
	choice := emptyChoice(1, 2, 0)
	choice.SliceMilli = [][]int{{1}, {1}}
	for i, milli := range []int{400, 400, 600, 600} {
		choice.Members = append(choice.Members, sched.Member{Group: i / 2, GPUs: []sched.BookedShare{{GPU: i % 2, Milli: milli}}})
	}
	pins := Plan(choice)
	require.Empty(t, pins.SliceNodes)
	require.Len(t, pins.Stages, 2)
	require.Equal(t, []int{0, 2}, []int{pins.Stages[0][0].Count, pins.Stages[0][1].Count})
}

func TestWholeGPUsNeedOneStageAndNoQuiet(t *testing.T) {
	choice := emptyChoice(2, 2, 0)
	choice.SliceMilli = [][]int{{1}}
	for i := range 3 {
		choice.Members = append(choice.Members, sched.Member{Node: i / 2, GPUs: []sched.BookedShare{{GPU: i % 2, Milli: 1000}}})
	}
	pins := Plan(choice)
	require.Len(t, pins.Stages, 1)
	require.False(t, pins.NeedsNodesToItself())
}
