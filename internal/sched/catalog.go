package sched

import (
	"cmp"
	"slices"
	"strings"
)

// catalog makes the demands of gangs and the shapes of members, for one cluster. Equal ones are the
// same object, so what a room has learned about one gang holds for all that ask for the same.
// Demands and shapes never change, and other goroutines may read them while the catalog grows.
type catalog struct {
	cluster *cluster
	// byGang saves reading a gang again that an earlier decision has seen.
	byGang map[*Gang]*demand
	// demands and shapes are by the bytes that key builds.
	demands map[string]*demand
	shapes  map[string]*shape
	masks   map[maskKey][]uint64
	key     keyBuilder

	narrowings narrowings
}

func newCatalog(c *cluster) *catalog {
	return &catalog{
		cluster: c, byGang: map[*Gang]*demand{}, demands: map[string]*demand{}, shapes: map[string]*shape{},
		masks: map[maskKey][]uint64{},
	}
}

// demandOf returns what a gang of a snapshot asks for.
func (c *catalog) demandOf(g *Gang) *demand {
	d := c.byGang[g]
	if d == nil {
		d = c.demandLike(g)
		c.byGang[g] = d
	}
	return d
}

// demandLike is demandOf for a gang that was made up, and whose address is not worth remembering.
func (c *catalog) demandLike(g *Gang) *demand {
	c.key.reset()
	c.key.gang(g)
	if d, ok := c.demands[string(c.key.bytes)]; ok {
		return d
	}
	key := string(c.key.bytes)
	d := c.newDemand(g)
	c.demands[key] = d
	return d
}

// requiringDistinctGPUs returns the demand of a gang that prefers different GPUs, as if it
// required them.
func (c *catalog) requiringDistinctGPUs(d *demand) *demand {
	g := *d.gang
	g.DistinctOptional = false
	return c.demandLike(&g)
}

// modelSets returns the sets of GPU models that a gang may be kept to, fastest first. A nil set
// allows any model, and an empty one allows none.
func (c *catalog) modelSets(g *Gang) [][]string {
	if len(g.Throughput) == 0 {
		return [][]string{nil}
	}
	models := slices.DeleteFunc(slices.Clone(c.cluster.models), func(model string) bool { return !(g.Throughput[model] > 0) })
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

type maskKey struct {
	filter *GPUFilter
	models string
}

// mask returns, in the form of GPUFilter.Mask, the GPUs that pass a filter and are of one of the
// models. It returns nil if neither rules any out.
func (c *catalog) mask(filter *GPUFilter, models []string) []uint64 {
	switch {
	case models == nil && filter == nil:
		return nil
	case models == nil:
		return filter.Mask
	}
	key := maskKey{filter, strings.Join(models, "\n")}
	if mask, ok := c.masks[key]; ok {
		return mask
	}
	mask := make([]uint64, len(c.cluster.nodes))
	for node := range mask {
		for i, gpu := range c.cluster.gpus(node) {
			if slices.Contains(models, gpu.Model) && (filter == nil || filter.Mask[node]>>i&1 != 0) {
				mask[node] |= 1 << i
			}
		}
	}
	c.masks[key] = mask
	return mask
}
