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

// ledger is a cluster kept the plain way: no states, no rankings, no pruning.
type ledger struct {
	nodes  []Node
	booked []Choice
	inv    *inventory
}

func (l *ledger) free(node int, extra ...BookedShare) (cpu, memory int64, milli []int) {
	spec := l.nodes[node]
	cpu, memory = spec.CPU, spec.Memory
	for _, gpu := range spec.GPUs {
		milli = append(milli, map[bool]int{false: Whole}[gpu.Unusable])
	}
	extra = slices.Clone(extra)
	for _, choice := range l.booked {
		if choice.Node == node {
			cpu, memory, extra = cpu-choice.CPU, memory-choice.Memory, append(extra, choice.GPUs...)
		}
	}
	for _, b := range extra {
		milli[b.GPU] -= b.Milli
	}
	return cpu, memory, milli
}

func (l *ledger) value(sc scorer, c Choice) float64 {
	cpu, memory, milli := l.free(c.Node, c.GPUs...)
	r := room{cpu: cpu - c.CPU, memory: memory - c.Memory, size: len(milli)}
	for i, free := range milli {
		r.add(slot{model: int32(slices.Index(l.inv.models, l.nodes[c.Node].GPUs[i].Model)), free: int32(free)})
	}
	return sc.value(&r)
}

// cost is noFit for a choice that breaks any rule.
func (l *ledger) cost(sc scorer, req Request, c Choice) float64 {
	cpu, memory, milli := l.free(c.Node, c.GPUs...)
	if cpu < req.CPU || memory < req.Memory || req.Allow != nil && !req.Allow(c.Node) || req.Nodes != nil && !slices.Contains(req.Nodes, c.Node) {
		return noFit
	}
	for i, b := range c.GPUs {
		wrongModel := len(req.Models) > 0 && !slices.Contains(req.Models, l.nodes[c.Node].GPUs[b.GPU].Model)
		shared := slices.ContainsFunc(c.GPUs[:i], func(other BookedShare) bool { return other.GPU == b.GPU })
		if milli[b.GPU] < 0 || b.Milli != req.Shares[i] || wrongModel || req.mask(i, c.Node)>>b.GPU&1 == 0 || req.Apart && shared {
			return noFit
		}
	}
	return sc.cost(l.value(sc, Choice{Node: c.Node}), l.value(sc, c))
}

// least tries every share on every GPU.
func (l *ledger) least(sc scorer, req Request, c Choice) float64 {
	if len(c.GPUs) == len(req.Shares) {
		return l.cost(sc, req, c)
	}
	least := noFit
	for gpu := range l.nodes[c.Node].GPUs {
		next := c
		next.GPUs = append(slices.Clip(c.GPUs), BookedShare{GPU: gpu, Milli: req.Shares[len(c.GPUs)]})
		least = math.Min(least, l.least(sc, req, next))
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
	coin := func(node, use int) uint64 { return scramble(salt + uint64(node*16+use)) }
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

func (l *ledger) check(t *rapid.T, p *Placer, c *Cluster, req Request) {
	got, ok := c.Place(req)
	sc := p.engine.scorer
	want, least, preference := -1, noFit, 0.0
	for node := range l.nodes {
		cost, prefer := l.least(sc, req, Choice{Node: node, CPU: req.CPU, Memory: req.Memory}), 0.0
		if req.Prefer != nil {
			prefer = req.Prefer(node)
		}
		if cost != noFit && cmp.Or(cmp.Compare(cost+c.surcharge(node), least), cmp.Compare(preference, prefer)) < 0 {
			want, least, preference = node, cost+c.surcharge(node), prefer
		}
	}
	require.Equal(t, want >= 0, ok)
	if ok {
		require.Equal(t, want, got.Node)
		require.Equal(t, least, got.Cost)
		require.Len(t, got.GPUs, len(req.Shares))
		require.Equal(t, least, l.cost(sc, req, got)+c.surcharge(got.Node))
		c.Book(got)
		l.booked = append(l.booked, got)
	}
}

func TestCachedPathAgreesWithNaiveOne(t *testing.T) {
	for _, policy := range Policies() {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) {
			p := newPlacer(t, policy)
			l := &ledger{nodes: drawNodes(t)}
			l.inv = newInventory(l.nodes)
			c, tasks := p.NewCluster(l.nodes), rapid.SliceOfN(rapid.Custom(drawTask), 1, 5).Draw(t, "tasks")
			place := func(t *rapid.T) {
				task := rapid.SampledFrom(tasks).Draw(t, "task")
				p.Observe(task, 1)
				l.check(t, p, c, drawRequest(t, task, len(l.nodes)))
			}
			t.Repeat(map[string]func(*rapid.T){
				"place": place, "place again": place, "place once more": place,
				"release": func(t *rapid.T) {
					if len(l.booked) > 0 {
						at := rapid.IntRange(0, len(l.booked)-1).Draw(t, "booking")
						c.Release(l.booked[at])
						l.booked = slices.Delete(l.booked, at, at+1)
					}
				},
				"renew": func(*rapid.T) {
					c = p.NewCluster(l.nodes)
					for _, choice := range l.booked {
						c.Book(choice)
					}
				},
			})
		}))
	}
}
