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
	// noLevel stands for the whole cluster, which is wider than any level of the topology.
	noLevel = -1
)

// demand is what a gang asks for, in the form that planning needs.
type demand struct {
	// gang is any one of the gangs with this demand. Only the fields that keyBuilder.gang reads are
	// the same for all of them.
	gang *Gang
	// minMembers has the fewest members that each group starts with, and minTotal is their sum.
	minMembers []int
	minTotal   int
	// elastic is whether any group may have more than its fewest members.
	elastic bool
	// levels is the gang's topology, and groupLevels has that of each group.
	levels      topologyLevels
	groupLevels []topologyLevels
	// levelErr is set if a required level is not in the config. A preferred one that a reload has
	// removed is ignored.
	levelErr error
	// alternatives is in the order in which they are tried. milli is the least that any of them needs.
	alternatives []*alternative
	milli        int64
	// cpu and memory are what each of them needs.
	cpu, memory int64
	// fitsByCount is whether counting the members that each node takes tells exactly if the gang
	// fits. Otherwise only a plan does.
	fitsByCount bool
}

// topologyLevels is a Topology as indexes into Config.Levels, or noLevel.
type topologyLevels struct{ required, preferred int }

// alternative is one way to meet a demand: a variant for each group, on some GPU models.
type alternative struct {
	// model is the slowest that the alternative may use, or "" if the gang gives no throughput.
	model string
	// variants and shapes are by group.
	variants []int
	shapes   []*shape
	// milli, cpu and memory are what the fewest members need.
	milli, cpu, memory int64
}

// minMembers returns the fewest members that the group starts with.
func (g *Group) minMembers() int {
	if g.Min > 0 {
		return min(g.Min, g.Count)
	}
	return g.Count
}

func (g *Group) elastic() bool { return g.minMembers() < g.Count }

func (c *catalog) newDemand(g *Gang) *demand {
	d := &demand{gang: g, milli: unlimited}
	d.levels, d.levelErr = c.cluster.levelsOf(g.Topology)
	for i := range g.Groups {
		group := &g.Groups[i]
		levels, err := c.cluster.levelsOf(group.Topology)
		d.groupLevels, d.levelErr = append(d.groupLevels, levels), cmp.Or(d.levelErr, err)
		d.minMembers = append(d.minMembers, group.minMembers())
		d.minTotal += group.minMembers()
		d.elastic = d.elastic || group.elastic()
	}
	d.fitsByCount = len(g.Groups) == 1 && len(g.Groups[0].Limits) == 0 && max(d.levels.required, d.groupLevels[0].required) == noLevel
	for _, models := range c.modelSets(g) {
		for _, variants := range variantCombinations(g.Groups) {
			alt := c.newAlternative(g, variants, models)
			d.alternatives = append(d.alternatives, alt)
			d.milli, d.cpu, d.memory = min(d.milli, alt.milli), alt.cpu, alt.memory
			d.fitsByCount = d.fitsByCount && alt.shapes[0].countsExactly()
		}
	}
	return d
}

// levelsOf returns an error if the required level is unknown.
func (c *cluster) levelsOf(t Topology) (topologyLevels, error) {
	levels := topologyLevels{slices.Index(c.levelNames, t.Required), slices.Index(c.levelNames, t.Preferred)}
	if t.Required == "" {
		return levels, nil
	}
	return levels, Config{Levels: c.levelNames}.CheckLevel(t.Required)
}

func (c *catalog) newAlternative(g *Gang, variants []int, models []string) *alternative {
	alt := &alternative{variants: variants, shapes: make([]*shape, len(g.Groups))}
	if len(models) > 0 {
		alt.model = models[len(models)-1]
	}
	for i := range g.Groups {
		group := &g.Groups[i]
		var variant Variant
		if len(group.Variants) > 0 {
			variant = group.Variants[variants[i]]
		}
		alt.shapes[i] = c.shape(g, group, variant, models)
		sh, members := alt.shapes[i], int64(group.minMembers())
		alt.milli += sh.milli * members
		alt.cpu, alt.memory = addTimes(alt.cpu, sh.cpu, members), addTimes(alt.memory, sh.resources.Memory, members)
	}
	return alt
}

// addTimes returns sum + each*count, but at most unlimited.
func addTimes(sum, each, count int64) int64 {
	if count > 0 && each > (unlimited-sum)/count {
		return unlimited
	}
	return sum + each*count
}

// variantCombinations returns every way to choose a variant for each group. If there are too many,
// it returns only those in which all groups choose the same index, or else their last variant.
func variantCombinations(groups []Group) [][]int {
	total, mostVariants := 1, 1
	for i := range groups {
		n := max(len(groups[i].Variants), 1)
		total, mostVariants = min(total*n, maxCombinations+1), max(mostVariants, n)
	}
	exhaustive := total <= maxCombinations
	if !exhaustive {
		total = mostVariants
	}
	combinations := make([][]int, total)
	for k := range combinations {
		combinations[k] = make([]int, len(groups))
		rest := k
		for i := range groups {
			n := max(len(groups[i].Variants), 1)
			if exhaustive {
				combinations[k][i], rest = rest%n, rest/n
			} else {
				combinations[k][i] = min(k, n-1)
			}
		}
	}
	return combinations
}
