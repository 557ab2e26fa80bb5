package placement

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func newPlacer(t require.TestingT, policy string, expected ...Task) *Placer {
	w := &Workload{}
	for _, task := range expected {
		w.Add(task, 1)
	}
	p, err := New(Config{Policy: policy, Workload: w})
	require.NoError(t, err)
	return p
}

func servers(count, gpus int) []Node {
	return slices.Repeat([]Node{{CPU: 96, Memory: 384, GPUs: make([]GPU, gpus)}}, count)
}

func shares(milli ...int) Task { return Task{Shares: milli} }

func wholes(n int) Task { return Task{Shares: slices.Repeat([]int{Whole}, n)} }

func on(node int, milli ...int) Choice {
	choice := Choice{Node: node}
	for gpu, m := range milli {
		choice.GPUs = append(choice.GPUs, BookedShare{GPU: gpu, Milli: m})
	}
	return choice
}

func mustPlace(t *testing.T, c *Cluster, req Request) Choice {
	t.Helper()
	choice, ok := c.Place(req)
	require.True(t, ok)
	return choice
}

func TestEachPolicyMakesItsOwnChoice(t *testing.T) {
	for policy, want := range map[string][2]int{
		FirstFit: {0, 0}, Strided: {0, 0}, WorstFit: {1, 0}, BestFit: {2, 0}, FGD: {3, 1}, FGDPlus: {3, 1},
	} {
		c := newPlacer(t, policy, shares(300), shares(500)).NewCluster(servers(4, 2))
		c.Book(on(0, 500, 0))
		c.Book(on(2, 500, 1000))
		c.Book(on(3, 0, 700))
		choice := mustPlace(t, c, Request{Task: shares(300)})
		require.Equal(t, want, [2]int{choice.Node, choice.GPUs[0].GPU}, policy)
	}
}

func TestRandomFollowsItsSeed(t *testing.T) {
	draw := func(seed uint64) (nodes []int) {
		p, err := New(Config{Policy: Random, Seed: seed})
		require.NoError(t, err)
		c := p.NewCluster(servers(10, 8))
		for range 40 {
			choice := mustPlace(t, c, Request{Task: shares(100)})
			c.Book(choice)
			nodes = append(nodes, choice.Node)
		}
		return nodes
	}
	first := draw(1)
	require.Equal(t, first, draw(1))
	require.NotEqual(t, first, draw(2))
	require.GreaterOrEqual(t, len(slices.Compact(slices.Sorted(slices.Values(draw(1))))), 8)
}

func TestUnknownPolicyNamesTheNearest(t *testing.T) {
	_, err := New(Config{Policy: "best-fit"})
	require.ErrorContains(t, err, `unknown placement policy "best-fit"; the nearest is "bestfit"`)
}

func TestFGDScoreIsThePublishedOne(t *testing.T) {
	// Half of all tasks can't use a remainder of 400: 200 more is fragmented, and
	// floor(100 * sigmoid(-0.2)) is 45.
	c := newPlacer(t, FGD, shares(600), shares(400)).NewCluster(servers(1, 2))
	require.Equal(t, -45.0, mustPlace(t, c, Request{Task: shares(600)}).Cost)
	require.Equal(t, -50.0, mustPlace(t, c, Request{Task: shares(400)}).Cost)
}

func TestFractionsThatNeedBacktracking(t *testing.T) {
	for _, policy := range Policies() {
		c := newPlacer(t, policy).NewCluster(servers(1, 2))
		c.Book(mustPlace(t, c, Request{Task: shares(300, 400, 300, 400, 300, 300)}))
		require.Zero(t, c.Free(0).Milli, policy)
	}
}

func TestWholeGPUsAreTheBestConnected(t *testing.T) {
	// Odd and even GPUs form two islands, and GPUs 4 apart are closer still.
	for _, gpus := range []int{8, 16} {
		nodes := servers(1, gpus)
		for i := range gpus {
			for j := range gpus {
				link := map[int]int{0: 200, 2: 100}[(i-j+gpus)%4]
				nodes[0].GPUs[i].Links = append(nodes[0].GPUs[i].Links, max(link, 10))
			}
		}
		c := newPlacer(t, Default).NewCluster(nodes)
		c.Book(on(0, 500))
		for _, b := range mustPlace(t, c, Request{Task: wholes(gpus / 2)}).GPUs {
			require.Equal(t, 1, b.GPU%2)
		}
		pair := mustPlace(t, c, Request{Task: wholes(2)}).GPUs
		require.Zero(t, (pair[0].GPU-pair[1].GPU)%4)
	}
}

func TestOverbookedNodeTakesNothingUntilReleased(t *testing.T) {
	c := newPlacer(t, Default).NewCluster(servers(1, 1))
	c.Book(on(0, 800))
	c.Book(on(0, 800))
	_, ok := c.Place(Request{Task: shares(1)})
	require.False(t, ok)
	c.Release(on(0, 800))
	require.Equal(t, Room{CPU: 96, Memory: 384, Milli: 200, Largest: 200}, c.Free(0))
	mustPlace(t, c, Request{Task: shares(200)})
}

func TestMoreShapesThanAreRemembered(t *testing.T) {
	c := newPlacer(t, BestFit).NewCluster([]Node{{CPU: 1000}, {CPU: 5000}})
	for cpu := range int64(3 * maxDemands) {
		require.Equal(t, int(min(cpu/1001, 1)), mustPlace(t, c, Request{Task: Task{CPU: cpu}}).Node)
	}
}

func TestChoicesDontDependOnTheUnitOfCPU(t *testing.T) {
	run := func(policy string, unit int64) (nodes []int) {
		p := newPlacer(t, policy)
		c := p.NewCluster(slices.Repeat([]Node{{CPU: 96 * unit, GPUs: make([]GPU, 8)}, {CPU: 16 * unit, GPUs: make([]GPU, 2)}}, 8))
		for i := range uint64(100) {
			task := Task{CPU: int64(1+mixBits(i)%5*4) * unit, Shares: []int{250 * int(1+mixBits(i+999)%4)}}
			p.Observe(task, 1)
			if choice, ok := c.Place(Request{Task: task}); ok {
				c.Book(choice)
				nodes = append(nodes, choice.Node)
			}
		}
		return nodes
	}
	for _, policy := range []string{FGDPlus, FGD, BestFit} {
		require.Equal(t, run(policy, 1), run(policy, 2048), policy)
	}
}

func TestFragmentation(t *testing.T) {
	c := newPlacer(t, BestFit, shares(500), wholes(2), Task{CPU: 1}).NewCluster(servers(2, 2))
	c.Book(on(0, 700))
	// A fraction can't use 300 of node 0, and a pair can't use any of its 1300.
	require.Equal(t, Fragmentation{Free: 1300, Fragmented: 800}, c.NodeFragmentation(0))
	require.Equal(t, Fragmentation{Free: 3300, Fragmented: 800}, c.Fragmentation())

	unlearned := newPlacer(t, BestFit).NewCluster(servers(1, 2))
	unlearned.Book(on(0, 750))
	require.Equal(t, Fragmentation{Free: 1250, Fragmented: 250}, unlearned.Fragmentation())
}
