package placement

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 100) }

// naiveCluster is a cluster kept the plain way: no states, no rankings, no pruning.
type naiveCluster struct {
	nodes  []Node
	booked []Choice
	inv    *inventory
}

func (naive *naiveCluster) free(node int, extra ...BookedShare) (cpu, memory int64, milli []int) {
	spec := naive.nodes[node]
	cpu, memory = spec.CPU, spec.Memory
	for _, gpu := range spec.GPUs {
		milli = append(milli, map[bool]int{false: Whole}[gpu.Unusable])
	}
	extra = slices.Clone(extra)
	for _, choice := range naive.booked {
		if choice.Node == node {
			cpu, memory, extra = cpu-choice.CPU, memory-choice.Memory, append(extra, choice.GPUs...)
		}
	}
	for _, b := range extra {
		milli[b.GPU] -= b.Milli
	}
	return cpu, memory, milli
}

func (naive *naiveCluster) value(sc scorer, c Choice) float64 {
	cpu, memory, milli := naive.free(c.Node, c.GPUs...)
	r := profile{cpu: cpu - c.CPU, memory: memory - c.Memory, size: len(milli)}
	for i, free := range milli {
		r.add(freeGPU{model: int32(slices.Index(naive.inv.models, naive.nodes[c.Node].GPUs[i].Model)), free: int32(free)})
	}
	return sc.value(&r)
}

// cost is noFit for a choice that breaks any rule.
func (naive *naiveCluster) cost(sc scorer, req Request, c Choice) float64 {
	cpu, memory, milli := naive.free(c.Node, c.GPUs...)
	if cpu < req.CPU || memory < req.Memory || req.Allow != nil && !req.Allow(c.Node) || req.Nodes != nil && !slices.Contains(req.Nodes, c.Node) {
		return noFit
	}
	for i, b := range c.GPUs {
		wrongModel := len(req.Models) > 0 && !slices.Contains(req.Models, naive.nodes[c.Node].GPUs[b.GPU].Model)
		shared := slices.ContainsFunc(c.GPUs[:i], func(other BookedShare) bool { return other.GPU == b.GPU })
		if milli[b.GPU] < 0 || b.Milli != req.Shares[i] || wrongModel || req.mask(i, c.Node)>>b.GPU&1 == 0 || req.Apart && shared {
			return noFit
		}
	}
	return sc.cost(naive.value(sc, Choice{Node: c.Node}), naive.value(sc, c))
}

// least tries every share on every GPU.
func (naive *naiveCluster) least(sc scorer, req Request, c Choice) float64 {
	if len(c.GPUs) == len(req.Shares) {
		return naive.cost(sc, req, c)
	}
	least := noFit
	for gpu := range naive.nodes[c.Node].GPUs {
		next := c
		next.GPUs = append(slices.Clip(c.GPUs), BookedShare{GPU: gpu, Milli: req.Shares[len(c.GPUs)]})
		least = math.Min(least, naive.least(sc, req, next))
	}
	return least
}

func drawNodes(t *rapid.T) []Node {
	gpu := rapid.Custom(func(t *rapid.T) GPU {
		return GPU{
			Model:    rapid.SampledFrom([]string{"A", "A", "A", "B"}).Draw(t, "model"),
			Unusable: rapid.IntRange(0, 9).Draw(t, "health") == 7,
			Links:    rapid.SliceOfN(rapid.IntRange(0, 3), 0, 4).Draw(t, "links"),
		}
	})
	kinds := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Node {
		return Node{CPU: rapid.Int64Range(4, 16).Draw(t, "cpu"), Memory: 16, GPUs: rapid.SliceOfN(gpu, 0, 4).Draw(t, "gpus")}
	}), 1, 4).Draw(t, "kinds")
	return slices.Repeat(kinds, rapid.SampledFrom([]int{1, 2, 3, 35}).Draw(t, "copies"))
}

func drawTask(t *rapid.T) Task {
	return Task{
		CPU: rapid.Int64Range(0, 5).Draw(t, "cpu"), Memory: rapid.Int64Range(0, 6).Draw(t, "memory"),
		Shares: rapid.SliceOfN(rapid.SampledFrom([]int{1000, 500, 300, 1000, 700, 1}), 0, 3).Draw(t, "shares"),
		Models: rapid.SampledFrom([][]string{nil, nil, {"A"}, {"B", "C"}}).Draw(t, "models"),
		Apart:  rapid.Bool().Draw(t, "apart"),
	}
}

func drawRequest(t *rapid.T, task Task, nodes int) Request {
	req, salt := Request{Task: task}, rapid.Uint64().Draw(t, "salt")
	coin := func(node, use int) uint64 { return mixBits(salt + uint64(node*16+use)) }
	if salt%2 == 1 {
		req.Allow = func(node int) bool { return coin(node, 0)%3 != 0 }
	}
	if salt%3 == 1 {
		req.Prefer = func(node int) float64 { return float64(coin(node, 1) % 4) }
	}
	if salt%5 == 1 {
		req.Nodes = rapid.SliceOfN(rapid.IntRange(0, nodes-1), 1, 5).Draw(t, "nodes")
	}
	for share := 0; salt%7 < 2 && share < len(task.Shares); share++ {
		req.Masks = append(req.Masks, make([]uint64, nodes))
		for node := range nodes {
			req.Masks[share][node] = coin(node, 2+share) | coin(node, 8)
		}
	}
	if salt%11 < 3 {
		req.Barred = map[int]uint64{}
		for node := range min(nodes, 3) {
			req.Barred[node] = coin(node, 9)
		}
	}
	return req
}

func (naive *naiveCluster) check(t *rapid.T, p *Placer, c *Cluster, req Request) {
	got, ok := c.Place(req)
	sc := p.scores.scorer
	want, least, preference := -1, noFit, 0.0
	for node := range naive.nodes {
		cost, prefer := naive.least(sc, req, Choice{Node: node, CPU: req.CPU, Memory: req.Memory}), 0.0
		if req.Prefer != nil {
			prefer = req.Prefer(node)
		}
		if cost != noFit && cmp.Or(cmp.Compare(cost+c.positionCost(node), least), cmp.Compare(preference, prefer)) < 0 {
			want, least, preference = node, cost+c.positionCost(node), prefer
		}
	}
	require.Equal(t, want >= 0, ok)
	if ok {
		require.Equal(t, want, got.Node)
		require.Equal(t, least, got.Cost)
		require.Len(t, got.GPUs, len(req.Shares))
		require.Equal(t, least, naive.cost(sc, req, got)+c.positionCost(got.Node))
		c.Book(got)
		naive.booked = append(naive.booked, got)
	}
}

func TestCachedPathAgreesWithNaiveOne(t *testing.T) {
	for _, policy := range Policies() {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) {
			p := newPlacer(t, policy)
			naive := &naiveCluster{nodes: drawNodes(t)}
			naive.inv = newInventory(naive.nodes)
			c, tasks := p.NewCluster(naive.nodes), rapid.SliceOfN(rapid.Custom(drawTask), 1, 5).Draw(t, "tasks")
			place := func(t *rapid.T) {
				task := rapid.SampledFrom(tasks).Draw(t, "task")
				p.Observe(task, 1)
				naive.check(t, p, c, drawRequest(t, task, len(naive.nodes)))
			}
			t.Repeat(map[string]func(*rapid.T){
				"place": place, "place again": place, "place once more": place,
				"release": func(t *rapid.T) {
					if len(naive.booked) > 0 {
						at := rapid.IntRange(0, len(naive.booked)-1).Draw(t, "booking")
						c.Release(naive.booked[at])
						naive.booked = slices.Delete(naive.booked, at, at+1)
					}
				},
				"set free": func(t *rapid.T) {
					// The naive cluster loses some bookings of a node, and the other is only told what is free there.
					node := rapid.IntRange(0, len(naive.nodes)-1).Draw(t, "node")
					naive.booked = slices.DeleteFunc(naive.booked, func(choice Choice) bool { return choice.Node == node && rapid.Bool().Draw(t, "ends") })
					cpu, memory, milli := naive.free(node)
					c.SetFree(node, cpu, memory, milli)
				},
				"renew": func(*rapid.T) {
					c = p.NewCluster(naive.nodes)
					for _, choice := range naive.booked {
						c.Book(choice)
					}
				},
			})
		}))
	}
}
