package layout

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/slurmjob"
)

func describe(p Placement) (text string) {
	for _, part := range p.Parts {
		text += fmt.Sprintf("n%d:%v c%d g%v; ", part.Node, part.Tasks, part.CPUs, part.GPUs)
	}
	return text
}

func on(nodes, tasks int, r Request) Request {
	r.MinNodes, r.MaxNodes, r.Tasks = nodes, nodes, tasks
	return r
}

// The expected values are what Slurm 22.05 did in the same jobs.
func TestAStepAloneIsPlacedAsInSlurm(t *testing.T) {
	even := slices.Repeat([]slurmjob.Node{{CPUs: 4, MemoryMiB: 4000, GPUs: 2}}, 3)
	uneven := []slurmjob.Node{{CPUs: 8}, {CPUs: 2}}
	for _, c := range []struct {
		nodes   []slurmjob.Node
		request Request
		want    any
	}{
		{even, on(3, 4, Request{}), "n0:[0 1] c4 g[0 1]; n1:[2] c4 g[0 1]; n2:[3] c4 g[0 1]; "},
		{even, on(3, 7, Request{Distribution: Distribution{Way: Cyclic}, NoGPUs: true}), "n0:[0 3 6] c4 g[]; n1:[1 4] c4 g[]; n2:[2 5] c4 g[]; "},
		{even, on(3, 7, Request{Distribution: Distribution{Way: Plane, PlaneSize: 2}, NoGPUs: true}), "n0:[0 1 6] c4 g[]; n1:[2 3] c4 g[]; n2:[4 5] c4 g[]; "},
		{even, on(2, 3, Request{Distribution: Distribution{Way: Arbitrary}, Include: []int{1, 0, 1}, NoGPUs: true}), "n0:[1] c4 g[]; n1:[0 2] c4 g[]; "},
		{even, on(2, 2, Request{Exclude: []int{0}, GPUsPerNode: 1}), "n1:[0] c4 g[0]; n2:[1] c4 g[0]; "},
		{even, on(1, 1, Request{Include: []int{1}, Exact: true, CPUsPerTask: 2}), "n1:[0] c2 g[0 1]; "},
		{even, on(2, 2, Request{GPUs: 3}), "n0:[0] c4 g[0 1]; n1:[1] c4 g[0]; "},
		{even, on(3, 13, Request{Overcommit: true, NoGPUs: true}), "n0:[0 1 2 3 4] c4 g[]; n1:[5 6 7 8] c4 g[]; n2:[9 10 11 12] c4 g[]; "},
		{uneven, on(2, 5, Request{}), "n0:[0 1 2] c8 g[]; n1:[3 4] c2 g[]; "},
		{uneven, on(2, 7, Request{}), "n0:[0 1 2 3 4] c8 g[]; n1:[5 6] c2 g[]; "},
		{even, on(3, 13, Request{}), ErrCPUs},
		{even, on(1, 5, Request{}), ErrCPUs},
		{even, on(2, 2, Request{CPUsPerTask: 8, Exact: true}), ErrCPUs},
		{even, on(1, 1, Request{GPUsPerNode: 3}), ErrGPUs},
		{even, on(1, 1, Request{Shards: 1}), ErrGPUs},
		{uneven, on(1, 1, Request{GPUsPerNode: 1}), ErrGPUs},
		{even, on(3, 1_000_000, Request{}), ErrCPUs},
		{even, on(1, 513, Request{Overcommit: true}), ErrTasks},
		// Slurm waits for ever here.
		{even, on(1, 1, Request{MemoryMiB: 4001}), ErrMemory},
		{even, on(1, 1, Request{Include: []int{1}, Exclude: []int{1}}), ErrNodes},
	} {
		var got any = Check(c.nodes, c.request)
		if placement, found := NewLedger(c.nodes).Book(c.request); found {
			got = describe(placement)
		}
		assert.Equal(t, c.want, got, "%+v", c.request)
	}
}

func TestStepsShareAJobAsInSlurm(t *testing.T) {
	ledger := NewLedger([]slurmjob.Node{{CPUs: 3, GPUs: 1}, {CPUs: 1, GPUs: 1}})
	book := func(r Request) string {
		placement, _ := ledger.Book(on(1, 1, r))
		return describe(placement)
	}
	small := Request{Exact: true, NoGPUs: true}
	first, _ := ledger.Book(on(1, 1, Request{Exact: true}))
	assert.Equal(t, "n0:[0] c1 g[0]; ", describe(first))
	assert.Equal(t, "n1:[0] c1 g[]; ", book(small), "a node without a step comes first")
	assert.Empty(t, book(Request{Exact: true}), "the first step has the only GPU beside a free CPU")
	assert.Empty(t, book(Request{NoGPUs: true}), "without --exact a step needs all CPUs of a node")
	assert.Equal(t, "n0:[0] c3 g[0]; ", book(Request{Overlap: true}))
	assert.Equal(t, "n0:[0] c1 g[]; ", book(small))
	ledger.Free(first)
	assert.Equal(t, "n0:[0] c1 g[0]; ", book(Request{Exact: true}))
}

func TestNothingIsEverBookedTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		few := func(label string, least, most int) int { return rapid.IntRange(least, most).Draw(t, label) }
		nodes := make([]slurmjob.Node, few("nodes", 1, 4))
		for i := range nodes {
			nodes[i] = slurmjob.Node{CPUs: few("cpus", 1, 8), MemoryMiB: 800, GPUs: few("gpus", 0, 4)}
		}
		ledger, running := NewLedger(nodes), []Placement{}
		for range 30 {
			if len(running) > 0 && few("end", 0, 2) == 0 {
				ledger.Free(running[0])
				running = running[1:]
			}
			count := few("count", 1, len(nodes))
			r := on(count, count+few("more", 0, 3), Request{
				Exact: few("exact", 0, 3) > 0, CPUsPerTask: few("c", 0, 2), MemoryPerCPUMiB: few("mem", 0, 200), GPUsPerTask: few("per task", 0, 1), NoGPUs: few("none", 0, 3) == 0,
				Distribution: Distribution{Way: []Way{Block, Cyclic, Plane}[few("way", 0, 2)], PlaneSize: 2},
			})
			placement, found := ledger.Book(r)
			if len(running) == 0 {
				require.Equal(t, Check(nodes, r) == nil, found, "a step that passes the check starts in an empty job")
			}
			if !found {
				continue
			}
			var tasks []int
			for _, part := range placement.Parts {
				tasks = append(tasks, part.Tasks...)
				require.GreaterOrEqual(t, part.CPUs, len(part.Tasks)*max(r.CPUsPerTask, 1))
			}
			slices.Sort(tasks)
			require.Len(t, placement.Parts, count)
			require.Len(t, slices.Compact(tasks), r.Tasks)
			require.Equal(t, r.Tasks-1, slices.Max(tasks))
			running = append(running, placement)
			left, gpus := slices.Clone(nodes), map[[2]int]bool{}
			for _, p := range running {
				for _, part := range p.Parts {
					node := &left[part.Node]
					node.CPUs, node.MemoryMiB = node.CPUs-part.CPUs, node.MemoryMiB-part.MemoryMiB
					require.True(t, node.CPUs >= 0 && node.MemoryMiB >= 0, "node %d is overbooked", part.Node)
					for _, gpu := range part.GPUs {
						require.False(t, gpus[[2]int{part.Node, gpu}] || gpu >= node.GPUs, "GPU %d of node %d", gpu, part.Node)
						gpus[[2]int{part.Node, gpu}] = true
					}
				}
			}
		}
	})
}

func TestBindingsAreSlurms(t *testing.T) {
	for text, want := range map[string]string{
		"closest": "[[2 5] [2 5] [2 5] [2 5]]", "single:2": "[[2] [2] [5] [5]]", "single:1": "[[2] [5] [2] [5]]", "verbose,per_task:1": "[[2] [5] [2] [5]]",
		"map_gpu:1,0": "[[5] [2] [5] [2]]", "mask_gpu:3,0x1": "[[2 5] [2] [2 5] [2]]", "map_gpu:0*3,1": "[[2] [2] [2] [5]]",
	} {
		binding, err := ParseBinding(text)
		require.NoError(t, err)
		seen := make([][]int, 4)
		for local := range seen {
			seen[local], err = binding.GPUs([]int{2, 5}, local)
			require.NoError(t, err)
		}
		assert.Equal(t, want, fmt.Sprint(seen), text)
	}
	_, err := Binding{Masks: []uint64{4}}.GPUs([]int{0, 1}, 0)
	assert.ErrorContains(t, err, "none of the step's 2 GPUs")
	for _, text := range []string{"foo", "single", "single:0", "map_gpu:", "map_gpu:64", "mask_gpu:0", "map_gpu:0*99999999", "map_gpu:x"} {
		_, err := ParseBinding(text)
		assert.Error(t, err, text)
	}
}

func TestDistributionsAreRead(t *testing.T) {
	for text, want := range map[string]Distribution{
		"": {}, "*:block": {}, "cyclic:fcyclic": {Way: Cyclic}, "block:block,Pack": {Way: Block, Pack: true}, "plane=4": {Way: Plane, PlaneSize: 4},
	} {
		got, err := ParseDistribution(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"foo", "plane", "plane=0", "block:foo"} {
		_, err := ParseDistribution(text)
		assert.Error(t, err, text)
	}
}
