package sched

import (
	"cmp"
	"math"
	"slices"
)

const (
	// unlimited is the milli that a queue without a limit may hold.
	unlimited = math.MaxInt64 / 4
	// maxCombinations bounds the combinations of variants that are tried on one set of models.
	maxCombinations = 64
	// noLevel is wider than any level of the topology.
	noLevel = -1
)

// ask is what a gang asks for. Gangs that ask for the same share one, so that what is learned
// about one of them holds for all.
type ask struct {
	// gang is one of those that ask.
	gang *Gang
	// least has the members that each group starts with, at the least, and size is their sum.
	least []int
	size  int
	// reach is the gang's topology, and reaches has that of each group.
	reach   reach
	reaches []reach
	// flavors is in the order of trial. milli is the least that any of them needs.
	flavors []*flavor
	milli   int64
	elastic bool
	// simple asks fit exactly when the census has enough.
	simple bool
	// examined is whether its reason comes from a trial of the whole gang.
	examined bool
	// lasting is made when first needed, by the cycle's method of that name.
	lasting *ask
	// distinct is made when first needed, by the cluster's method of that name.
	distinct *ask
}

// reach is a Topology as indexes into Config.Levels.
type reach struct{ required, preferred int }

// flavor is one way to meet an ask: a variant for each group, on some GPU models.
type flavor struct {
	// model is the slowest that the flavor may use, or "" if the gang gives no throughput.
	model    string
	variants []int
	shapes   []*shape
	// milli is that of the least members.
	milli int64
}

func (g *Group) least() int {
	if g.Min > 0 {
		return min(g.Min, g.Count)
	}
	return g.Count
}

func (c *cluster) ask(g *Gang) *ask {
	k := c.keys.reset()
	k.gang(g)
	if a, ok := c.asks[string(k.bytes)]; ok {
		return a
	}
	a := &ask{gang: g, reach: c.reach(g.Topology), milli: unlimited}
	c.asks[string(k.bytes)] = a
	for i := range g.Groups {
		group := &g.Groups[i]
		a.least, a.reaches = append(a.least, group.least()), append(a.reaches, c.reach(group.Topology))
		a.size += group.least()
		a.elastic = a.elastic || group.least() < group.Count
	}
	a.simple = len(g.Groups) == 1 && len(g.Groups[0].Limits) == 0 && max(a.reach.required, a.reaches[0].required) == noLevel
	for _, models := range c.modelSets(g) {
		for _, variants := range combinations(g.Groups) {
			f := c.flavor(g, variants, models)
			a.flavors, a.milli = append(a.flavors, f), min(a.milli, f.milli)
			a.simple = a.simple && f.shapes[0].exact()
		}
	}
	return a
}

func (c *cluster) reach(t Topology) reach {
	return reach{slices.Index(c.levelNames, t.Required), slices.Index(c.levelNames, t.Preferred)}
}

func (c *cluster) flavor(g *Gang, variants []int, models []string) *flavor {
	f := &flavor{variants: variants, shapes: make([]*shape, len(g.Groups))}
	if len(models) > 0 {
		f.model = models[len(models)-1]
	}
	for i := range g.Groups {
		group := &g.Groups[i]
		var variant Variant
		if len(group.Variants) > 0 {
			variant = group.Variants[variants[i]]
		}
		f.shapes[i] = c.shape(g, group, variant, models)
		f.milli += f.shapes[i].milli * int64(group.least())
	}
	return f
}

// modelSets returns the sets of GPU models that a gang may be kept to, fastest first. A nil set
// is any model, and an empty one is none.
func (c *cluster) modelSets(g *Gang) [][]string {
	if len(g.Throughput) == 0 {
		return [][]string{nil}
	}
	models := slices.DeleteFunc(slices.Clone(c.models()), func(model string) bool { return !(g.Throughput[model] > 0) })
	if len(models) == 0 {
		return [][]string{{}}
	}
	slices.SortStableFunc(models, func(a, b string) int { return cmp.Compare(g.Throughput[b], g.Throughput[a]) })
	var sets [][]string
	for i := range models {
		if g.MixModels {
			sets = append(sets, models[:i+1])
		} else {
			sets = append(sets, models[i:i+1])
		}
	}
	return sets
}

// combinations returns the choices of a variant for each group. If they are too many, it returns
// those in which all groups make the same choice, as far as they have it.
func combinations(groups []Group) [][]int {
	total, most := 1, 1
	for i := range groups {
		n := max(len(groups[i].Variants), 1)
		total, most = min(total*n, maxCombinations+1), max(most, n)
	}
	all := total <= maxCombinations
	if !all {
		total = most
	}
	choices := make([][]int, total)
	for k := range choices {
		choices[k] = make([]int, len(groups))
		rest := k
		for i := range groups {
			if n := max(len(groups[i].Variants), 1); all {
				choices[k][i], rest = rest%n, rest/n
			} else {
				choices[k][i] = min(k, n-1)
			}
		}
	}
	return choices
}
