package pin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/internal/sched"
	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 400) }

// Slices of 50 milli keep the model small, and have IDs of which one is a prefix of another.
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

// drawChoice puts members at random wherever they fit, so that groups often compete for the last room.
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

func TestEveryDivisionThatNomadMayChoosePlacesTheWholeGang(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		choice := drawChoice(t)
		for seed := range uint64(10) {
			pins, model := Plan(choice), newFakeNomad(choice, seed)
			require.NoError(t, pins.UseSlices(model.free, nil))
			model.placeAll(t, pins)
		}
	})
}

// drawPackedChoice fills every GPU with members that lie on it alone, so that groups seldom have a safe order.
func drawPackedChoice(t *rapid.T) Choice {
	const gpus = 3
	choice := emptyChoice(rapid.IntRange(1, 3).Draw(t, "nodes"), gpus, 0)
	shares := rapid.SliceOfN(rapid.SampledFrom([][]int{{300}, {400}, {300, 300}, {250}, {350}, {600}, {100, 200}}), 2, 4).Draw(t, "shares")
	choice.SliceMilli = slices.Repeat([][]int{{sliceMilli}}, len(shares))
	for gpu := range gpus * len(choice.Nodes) {
		free := 1000
		for _, group := range rapid.SliceOfN(rapid.IntRange(0, len(shares)-1), 1, 6).Draw(t, "groups") {
			m, left := sched.Member{Group: group, Node: gpu / gpus}, free
			for _, milli := range shares[group] {
				m.GPUs, left = append(m.GPUs, sched.BookedShare{GPU: gpu % gpus, Milli: milli}), left-milli
			}
			if left >= 0 {
				choice.Members, free = append(choice.Members, m), left
			}
		}
	}
	return choice
}

func TestMembersThatLieOnOneGPUNeedNoSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		choice := drawPackedChoice(t)
		choice.NoSlicePins = true
		pins := Plan(choice)
		require.Empty(t, pins.SliceNodes)
		require.False(t, pins.LeftToChance)
		for seed := range uint64(10) {
			model := newFakeNomad(choice, seed)
			model.followsAffinities = true
			model.placeAll(t, pins)
		}
	})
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
	booked := map[gpuRef]int{}
	for group := range rapid.IntRange(1, 3).Draw(t, "groups") {
		choice.SliceMilli, choice.Distinct[group] = append(choice.SliceMilli, []int{sliceMilli}), group < 2
		shares := rapid.SliceOfN(rapid.SampledFrom([]int{50, 500, 100, 300, 600}), 1, 2).Draw(t, "shares")
		for node := range choice.Nodes {
			m := sched.Member{Group: group, Node: node}
			for _, index := range rapid.Permutation([]int{0, 1, 2, 3}).Draw(t, "GPUs") {
				if milli, on := shares[len(m.GPUs)], (gpuRef{node, index}); booked[on]+milli <= choice.Room[node].Milli[index] {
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
			pins, model := Plan(choice), newFakeNomad(choice, seed)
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

func TestGroupsWithoutASafeOrderGetSlicesOnlyIfNomadKeepsToThem(t *testing.T) {
	choice := emptyChoice(1, 2, 0)
	choice.SliceMilli = [][]int{{1}, {1}}
	for i, milli := range []int{400, 400, 300, 300, 300, 300} {
		choice.Members = append(choice.Members, sched.Member{Group: min(i/2, 1), GPUs: []sched.BookedShare{{GPU: i % 2, Milli: milli}}})
	}
	require.Equal(t, []int{0}, Plan(choice).SliceNodes)

	choice.NoSlicePins = true
	pins := Plan(choice)
	require.Empty(t, pins.SliceNodes)
	require.Len(t, pins.Stages, 2)
	require.Equal(t, []int{1, 2}, []int{pins.Stages[0][0].Count, pins.Stages[0][1].Count})
	require.Equal(t, [][]string{{"n0g0"}, {"n0g1"}}, pins.Stages[0][1].Shares[0].Order)
	require.False(t, pins.LeftToChance)

	// The same shares, with the small ones in pairs that lie on both GPUs.
	choice.Members = choice.Members[:2]
	for gpu := range 2 {
		choice.Members = append(choice.Members, sched.Member{Group: 1, GPUs: []sched.BookedShare{{GPU: gpu, Milli: 300}, {GPU: 1 - gpu, Milli: 300}}})
	}
	pins = Plan(choice)
	require.True(t, pins.LeftToChance)
	require.Empty(t, pins.Stages[0][0].Shares[0].Order, "the same order would fail at every try")
}

func TestWholeGPUsNeedOneStageAndNotTheirNodesToThemselves(t *testing.T) {
	choice := emptyChoice(2, 2, 0)
	choice.SliceMilli = [][]int{{1}}
	for i := range 3 {
		choice.Members = append(choice.Members, sched.Member{Node: i / 2, GPUs: []sched.BookedShare{{GPU: i % 2, Milli: 1000}}})
	}
	pins := Plan(choice)
	require.Len(t, pins.Stages, 1)
	require.False(t, pins.NeedsNodesToItself())
}
