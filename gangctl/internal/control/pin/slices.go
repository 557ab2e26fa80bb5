package pin

import (
	"fmt"
	"slices"
	"strings"
)

// pinSharedGPUsToSlices lists the slices of every block that shares a GPU with another. Doing that for
// only some of them would not be enough, since Nomad picks the slices of the others at random.
func (p *Pins) pinSharedGPUsToSlices() {
	for b := range p.blocksSharingAGPU() {
		b.listsSlices = true
	}
}

// blocksSharingAGPU returns the set of blocks that have a GPU in common with another block.
func (p *Pins) blocksSharingAGPU() map[*block]bool {
	lastBlockOn, sharing := map[gpuRef]*block{}, map[*block]bool{}
	for _, g := range p.groups {
		for _, b := range g.blocks {
			for gpu := range b.sharesByGPU {
				if other := lastBlockOn[gpu]; other != nil {
					sharing[b], sharing[other] = true, true
				}
				lastBlockOn[gpu] = b
			}
		}
	}
	return sharing
}

func (p *Pins) sliceNodes() []int {
	return p.nodesOfGroups(func(g *group) bool { return slices.ContainsFunc(g.blocks, (*block).pinnedToSlices) })
}

// UseSlices writes slice IDs into the stages. free and taken have the slice IDs of each GPU of the
// SliceNodes, by UUID. It fails if a GPU has fewer free slices than the choice needs.
func (p *Pins) UseSlices(free, taken map[string][]string) error {
	slicesByUUID := map[string]*gpuSlices{}
	for _, g := range p.groups {
		for blockIndex, b := range g.blocks {
			if !b.pinnedToSlices() {
				continue
			}
			var listed, excluded []string
			gpus, slicesPerShare := b.sortedGPUs(), b.milli/g.sliceMilli
			for i, uuid := range p.uuids(gpus) {
				if slicesByUUID[uuid] == nil {
					slicesByUUID[uuid] = &gpuSlices{free: slices.Sorted(slices.Values(free[uuid])), taken: slices.Sorted(slices.Values(taken[uuid]))}
				}
				onGPU, needed := slicesByUUID[uuid], b.sharesByGPU[gpus[i]]*slicesPerShare
				if left := len(onGPU.free) - onGPU.assigned; left < needed {
					return fmt.Errorf("GPU %s has %d free slices, and the plan needs %d", uuid, left, needed)
				}
				if b.excludesOneSlice {
					excluded = append(excluded, onGPU.spareSlice())
					continue
				}
				listedHere, excludedHere := onGPU.assign(needed, slicesPerShare)
				listed = append(listed, listedHere...)
				excluded = append(excluded, excludedHere...)
			}
			for _, stage := range p.Stages {
				share := &stage[g.index].Shares[blockIndex]
				share.Slices, share.NotSlices = listed, excluded
			}
		}
	}
	return nil
}

// gpuSlices is the slice IDs of one GPU. Both lists are sorted, so an ID comes before those that start with it.
type gpuSlices struct {
	free, taken []string
	// assigned counts the slices at the start of free that blocks have been given.
	assigned int
}

// spareSlice returns a slice that a share of half the GPU can do without.
func (s *gpuSlices) spareSlice() string {
	if len(s.taken) > 0 {
		return s.taken[0]
	}
	return s.free[0]
}

// assign gives a block the next free slices, and returns the IDs that its pin must list and exclude.
//
// Nomad reads a block's whole list once for every free slice of its GPUs. That is several times faster
// if the list is matched by a regexp, but then each ID that is a prefix of a listed one is allowed too:
// "gpu-17" lets in "gpu-1". Such an ID is excluded by name if it belongs to another block. Those of
// taken slices, which may come free, are excluded as far as needed to leave no room for a further share.
func (s *gpuSlices) assign(count, slicesPerShare int) (listed, excluded []string) {
	ofOtherBlocks := s.free[:s.assigned]
	listed = s.free[s.assigned : s.assigned+count]
	s.assigned += count
	isPrefixOfListed := func(id string) bool {
		at, _ := slices.BinarySearch(listed, id)
		return at < len(listed) && strings.HasPrefix(listed[at], id)
	}
	for _, id := range ofOtherBlocks {
		if isPrefixOfListed(id) {
			excluded = append(excluded, id)
		}
	}
	takenAndAllowed := 0
	for _, id := range s.taken {
		if !isPrefixOfListed(id) {
			continue
		}
		if takenAndAllowed < slicesPerShare-1 {
			takenAndAllowed++
		} else {
			excluded = append(excluded, id)
		}
	}
	return listed, excluded
}
