package placement

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFirstFractionsShareAGPU(t *testing.T) {
	sized := func(milli int) Task { return Task{CPU: 100, Memory: 300, Shares: []int{milli}} }
	node := Node{CPU: 128_000, Memory: 512 << 10, GPUs: make([]GPU, 2)}
	for _, policy := range []string{FGD, FGDPlus} {
		for _, history := range [][]int{nil, {500, 700, 500}, {400, 400, 600, 600}, {1000, 1000, 500}} {
			placer, err := New(Config{Policy: policy, Prior: true})
			require.NoError(t, err)
			for _, milli := range history {
				placer.Observe(sized(milli), 10)
			}
			cluster, used := placer.NewCluster([]Node{node, node}), map[[2]int]bool{}
			for range 3 {
				placer.Observe(sized(300), 1)
				choice, fits := cluster.Place(Request{Task: sized(300)})
				require.True(t, fits)
				cluster.Book(choice)
				used[[2]int{choice.Node, choice.GPUs[0].GPU}] = true
			}
			assert.Len(t, used, 1, "%s after %v", policy, history)
		}
	}
}

func TestPriorYieldsToALongHistory(t *testing.T) {
	placer, err := New(Config{Prior: true})
	require.NoError(t, err)
	for range priorTasks {
		placer.Observe(Task{Shares: []int{300}}, 1)
		placer.Observe(Task{Shares: []int{700}}, 1)
	}
	cluster := placer.NewCluster([]Node{{GPUs: make([]GPU, 2)}})
	cluster.Book(Choice{GPUs: []BookedShare{{GPU: 0, Milli: 300}}})
	choice, fits := cluster.Place(Request{Task: Task{Shares: []int{300}}})
	require.True(t, fits)
	assert.Equal(t, 1, choice.GPUs[0].GPU, "the rest of GPU 0 is kept for a 700")
}
