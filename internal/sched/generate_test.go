package sched

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"caravan/internal/placement"
	"caravan/internal/seededtest"
)

func TestMain(m *testing.M) { seededtest.Main(m, 150) }

func pick[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func between(t *rapid.T, label string, low, high int) int {
	return rapid.IntRange(low, high).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool { return between(t, label, 0, 7) == 4 }

func drawWorld(t *rapid.T, nodes, gpus int) *world {
	config := DefaultConfig()
	config.Policy, config.Levels = pick(t, "policy", placement.Policies()...), []string{"rack", HostLevel}
	w := newWorld(t, config)
	for i := range between(t, "nodes", 1, nodes) {
		n := testNode(i, gpus-between(t, "fewer GPUs", 0, gpus), pick(t, "model", "A100", "H100"))
		n.Domains = []string{pick(t, "rack", "r1", "r2", "r1", ""), n.ID}
		n.Capacity = Resources{CPU: pick[int64](t, "cpu", 16000, 4000), Memory: 8000, Disk: 100, Cores: 4}
		for gpu := range n.GPUs {
			n.GPUs[gpu].Unusable = rarely(t, "unusable")
			if rarely(t, "other") {
				w.Others = append(w.Others, Other{Queue: "other", Member: Member{Node: i, GPUs: []BookedShare{{GPU: gpu, Milli: 100 * between(t, "milli", 1, 9)}}}})
			}
		}
		w.Nodes = append(w.Nodes, n)
	}
	return w
}

// drawQueues returns the names of those that take gangs.
func drawQueues(t *rapid.T, w *world) []string {
	for _, q := range []Queue{{Name: "a"}, {Name: "b"}, {Name: "b1", Parent: "b"}, {Name: "b2", Parent: "b"}} {
		q.Weight = float64(between(t, "weight", 1, 3))
		if q.Name != "b" {
			q.Quota = float64(between(t, "quota", 0, 3))
		}
		if between(t, "limited", 0, 3) == 2 {
			q.Limit = new(max(q.Quota, w.config.quotaBelow(q.Name)) + float64(between(t, "limit", 0, 3)))
			if q.Name == "b" {
				*q.Limit += 6
			}
		}
		w.config.Queues = append(w.config.Queues, q)
	}
	return []string{"a", "b1", "b2"}
}

func drawGang(t *rapid.T, id string, nodes []Node, groups, count int) *Gang {
	g := testGang(id)
	for i := range between(t, "groups", 1, groups) {
		g.Groups = append(g.Groups, drawGroup(t, fmt.Sprint("g", i), nodes, count))
	}
	g.Exclusive = rarely(t, "exclusive")
	if rarely(t, "throughput") {
		g.Throughput, g.MixModels = map[string]float64{"H100": 2, "A100": pick(t, "speed", 1.0, 0, 3)}, rarely(t, "mix")
	}
	if rarely(t, "distinct gang") {
		for i := range g.Groups {
			g.Groups[i].Limits = append(g.Groups[i].Limits, Limit{Name: "distinct", Values: values(nodes, 1), Max: 2, WholeGang: true})
		}
	}
	g.Topology = drawTopology(t)
	if between(t, "distinct GPUs", 0, 3) == 1 {
		drawDistinctSets(t, g)
		g.DistinctOptional = rapid.Bool().Draw(t, "optional")
	}
	return g
}

func drawDistinctSets(t *rapid.T, g *Gang) {
	for i := range g.Groups {
		g.Groups[i].DistinctSet = pick(t, "distinct set", 1, 1, 2, 0)
	}
}

func drawTopology(t *rapid.T) Topology {
	if between(t, "topology", 0, 3) != 2 {
		return Topology{}
	}
	return Topology{pick(t, "required", "rack", "", HostLevel), pick(t, "preferred", "", "rack", HostLevel)}
}

func drawGroup(t *rapid.T, name string, nodes []Node, count int) Group {
	g := testGroup(name, between(t, "count", 1, count), pick(t, "milli", 1000, 400, 600, 300, 700, 500, 0, 2000))
	g.Resources.CPU, g.Topology = pick[int64](t, "cpu", 500, 1500, 2500), drawTopology(t)
	if rarely(t, "resources") {
		g.Resources.Cores, g.Resources.Disk, g.Resources.Memory = pick[int64](t, "cores", 0, 2), pick[int64](t, "disk", 0, 40), 3000
	}
	if rarely(t, "claim") {
		g.Claims = []string{"port 80"}
	}
	if rarely(t, "limit") {
		g.Limits = []Limit{{Name: "limit", Values: values(nodes, between(t, "level", 0, 1)), Max: between(t, "max", 1, 2)}}
	}
	if rarely(t, "filter") {
		g.Nodes = &NodeFilter{Causes: []string{"filtered"}, Cause: rapid.SliceOfN(rapid.Uint16Max(1), len(nodes), len(nodes)).Draw(t, "causes")}
	}
	if g.Variants != nil && rarely(t, "unlike share") {
		g.Variants[0].Shares = append(g.Variants[0].Shares, Share{Milli: pick(t, "share", 200, 500)})
	}
	if g.Variants != nil && rarely(t, "variants") {
		g.Variants[0].Shares[0].GPUs = &GPUFilter{Mask: rapid.SliceOfN(rapid.Uint64Max(15), len(nodes), len(nodes)).Draw(t, "mask")}
		g.Variants = append(g.Variants, Variant{Shares: []Share{{Milli: 800}}})
	}
	return g
}

func values(nodes []Node, level int) []string {
	var values []string
	for _, n := range nodes {
		values = append(values, n.Domains[level])
	}
	return values
}

func makeElastic(t *rapid.T, g *Gang) {
	if between(t, "elastic", 0, 2) == 1 {
		g.Groups[0].Min, g.Groups[0].Count, g.Grow = g.Groups[0].Count, g.Groups[0].Count+between(t, "more", 1, 4), !rarely(t, "stays")
	}
}
