package placement

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRemaindersAreWorthWhatTheySave(t *testing.T) {
	// Each 800 takes a GPU and carries a 200 for nothing, and 500s go in pairs.
	var fractions [Whole]float64
	fractions[800], fractions[200], fractions[500] = 10, 3, 4
	value := remainderValues(&fractions)
	for r, gpus := range map[int]float64{200: 0, 499: 0, 500: 0.5, 799: 0.5, 800: 1} {
		require.InDelta(t, gpus*laterDiscount*Whole, value[r], 1e-6, r)
	}
	require.Zero(t, remainderValues(&[Whole]float64{})[999])
}

// Prices are optimal if no GPU's load is worth more than 1 and they add up to the cost of a plan.
func TestCuttingStockReachesTheOptimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var fractions [Whole]float64
		for size, count := range rapid.MapOfN(rapid.IntRange(1, Whole-1), rapid.IntRange(1, 50), 1, 60).Draw(t, "fractions") {
			fractions[size] = float64(count)
		}
		sizes, parts := commonSizes(&fractions)
		lp := solveCuttingStock(sizes, parts)
		require.LessOrEqual(t, lp.bestPrice[Whole], 1.001)
		var dual, primal, volume float64
		for i, price := range lp.prices() {
			require.GreaterOrEqual(t, min(price, lp.amounts[i]), -1e-6)
			dual, primal, volume = dual+price*parts[i], primal+lp.costs[i]*lp.amounts[i], volume+parts[i]*float64(sizes[i])/Whole
		}
		require.InDelta(t, primal, dual, 1e-6)
		require.GreaterOrEqual(t, primal, volume-1e-6)
	})
}

func TestLastWholeNodeIsKeptForLargeTasks(t *testing.T) {
	// Small tasks find more CPU on the large nodes, and rightly use up all but the last.
	small := Task{CPU: 16, Shares: []int{Whole}}
	for _, seen := range [][]Task{{wholes(8)}, nil} {
		p := newPlacer(t, FGDPlus, append(slices.Repeat([]Task{small}, 100), seen...)...)
		c := p.NewCluster(append(servers(6, 8), slices.Repeat([]Node{{CPU: 24, GPUs: make([]GPU, 2)}}, 30)...))
		for range 55 {
			p.Observe(small, 1)
			c.Book(mustPlace(t, c, Request{Task: small}))
		}
		mustPlace(t, c, Request{Task: wholes(8)})
	}
}

func TestPricesHoldBetweenArrivals(t *testing.T) {
	p := newPlacer(t, FGDPlus, wholes(1), wholes(8))
	c := p.NewCluster(servers(4, 8))
	cost := func() float64 { return mustPlace(t, c, Request{Task: wholes(1)}).Cost }
	before := cost()
	for node := range 3 {
		c.Book(on(node, Whole))
	}
	onEmptyNode := func() float64 { return mustPlace(t, c, Request{Task: wholes(1), Nodes: []int{3}}).Cost }
	require.Equal(t, before, onEmptyNode())
	p.config.Fixed = true
	p.Observe(wholes(1), 4)
	require.Greater(t, onEmptyNode(), before)
}

func TestOnlyACrowdedWorkloadIsCoarsened(t *testing.T) {
	var w Workload
	for i := range maxShapes {
		if i == maxShapes/2 {
			require.Equal(t, w.distribution(), coarsen(w.distribution()))
		}
		w.Add(Task{CPU: 1000 + int64(i), Shares: []int{Whole - i}}, 1)
	}
	few := coarsen(w.distribution())
	require.Less(t, len(few), maxShapes/4)
	require.InDelta(t, maxShapes, totalWeight(few), 1e-9)
	require.Equal(t, weightedShape{shape{cpu: 1000, milli: Whole, gpus: 1}, 1}, few[len(few)-1])
}
