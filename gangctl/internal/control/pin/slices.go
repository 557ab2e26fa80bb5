package pin

import (
	"fmt"
	"slices"
	"strings"
)

// Nomad reads a block's whole list of slices once for every free slice of its GPUs. It does that
// several times faster if the list is a regexp, but then also allows each ID that is the start of a
// listed one: with "gpu-17" comes "gpu-1". Where that would do harm, such an ID is ruled out by name.

// UseSlices completes the stages, given the free and the taken slice IDs of each GPU of SliceNodes, by UUID.
func (p *Pins) UseSlices(free, taken map[string][]string) error {
	pools := map[string]*pool{}
	for _, g := range p.groups {
		for s, b := range g.blocks {
			if !b.sliced && !b.halved {
				continue
			}
			var allowed, barred []string
			gpus := b.sortedGPUs()
			for i, uuid := range p.uuids(gpus) {
				if pools[uuid] == nil {
					pools[uuid] = &pool{free: slices.Sorted(slices.Values(free[uuid])), taken: slices.Sorted(slices.Values(taken[uuid]))}
				}
				pool, each := pools[uuid], b.milli/g.sliceMilli
				need := b.shares[gpus[i]] * each
				if left := len(pool.free) - pool.dealt; left < need {
					return fmt.Errorf("GPU %s has %d free slices, and the plan needs %d", uuid, left, need)
				}
				if b.halved {
					barred = append(barred, pool.spare())
					continue
				}
				ids, not := pool.deal(need, each)
				allowed, barred = append(allowed, ids...), append(barred, not...)
			}
			for _, stage := range p.Stages {
				share := &stage[g.index].Shares[s]
				share.Slices, share.NotSlices = allowed, barred
			}
		}
	}
	return nil
}

// pool is the slices of one GPU. Both lists are sorted, so an ID comes before those that start with it.
type pool struct {
	free, taken []string
	// dealt counts the free slices that blocks have been given.
	dealt int
}

// spare returns a slice that half of the GPU can do without.
func (p *pool) spare() string {
	if len(p.taken) > 0 {
		return p.taken[0]
	}
	return p.free[0]
}

// deal gives a block its slices. It also returns those to bar of the ones that come with them: the
// slices of other blocks, and enough of the taken ones that no further share fits if they come free.
func (p *pool) deal(need, perShare int) (ids, barred []string) {
	others, ids := p.free[:p.dealt], p.free[p.dealt:p.dealt+need]
	p.dealt += need
	comesWith := func(id string) bool {
		at, _ := slices.BinarySearch(ids, id)
		return at < len(ids) && strings.HasPrefix(ids[at], id)
	}
	for _, id := range others {
		if comesWith(id) {
			barred = append(barred, id)
		}
	}
	harmless := perShare - 1
	for _, id := range p.taken {
		if !comesWith(id) {
			continue
		}
		if harmless--; harmless < 0 {
			barred = append(barred, id)
		}
	}
	return ids, barred
}
