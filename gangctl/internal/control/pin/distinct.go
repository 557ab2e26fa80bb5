package pin

import (
	"caravan/internal/names"
	"caravan/internal/sched"
)

// pinDistinctShares offers each share of a Choice.Distinct group too few slices of its GPU for a second
// share. It ignores how little is free there now, since another job may exit before Nomad places the group.
func (p *Pins) pinDistinctShares() {
	if len(p.choice.Distinct) == 0 {
		return
	}
	sharesAGPU := p.blocksSharingAGPU()
	listsSlicesOfASharedGPU := false
	for _, g := range p.groups {
		for _, b := range g.blocks {
			switch {
			case !p.choice.Distinct[g.index] || g.maxPerNode == 1 || 2*b.milli > names.WholeGPU:
				// Two shares on one GPU are either allowed or impossible.
			case 2*b.milli == names.WholeGPU && !sharesAGPU[b]:
				b.excludesOneSlice = true
			default:
				b.listsSlices = true
				listsSlicesOfASharedGPU = listsSlicesOfASharedGPU || sharesAGPU[b]
			}
		}
	}
	if listsSlicesOfASharedGPU {
		p.pinSharedGPUsToSlices()
	}
}

// The time that Nomad spends on pins to slices is counted in reads of a listed ID, which take 35 to 55 ns each.
const (
	// maxReads takes about 20 s, well within the minute after which Nomad starts an evaluation again.
	maxReads = 4.5e8
	// readsPerExclusion is the cost of the one ID that a block of half a GPU excludes on each GPU.
	readsPerExclusion = 14
)

// DistinctGroup has the facts that decide how long Nomad takes to place a group on different GPUs.
type DistinctGroup struct {
	Members, SliceMilli int
	// Shares is what one member asks for.
	Shares []sched.Share
	// Groups counts the gang's groups that have several members with fractions. They divide Nomad's time.
	Groups int
	// SharesGPUs says that fractions of other groups may be on the same GPUs.
	SharesGPUs bool
	// ComparesAllNodes says that Nomad may try every node for each member, and not only two.
	ComparesAllNodes bool
	// NoSlicePins is as in a Choice.
	NoSlicePins bool
}

// MostPerNode returns the most members on one node that Nomad can keep apart within maxReads, or 0 if
// there is no limit. It is at least 1, since one member on each node needs no pins to slices.
func (g DistinctGroup) MostPerNode() int {
	listLength := 0
	for _, share := range g.Shares {
		switch {
		case 2*share.Milli > names.WholeGPU:
			// No GPU holds two such shares, so they need no pins to slices.
		case 2*share.Milli == names.WholeGPU && !g.SharesGPUs:
			listLength += g.Members * readsPerExclusion
		default:
			listLength += g.Members * share.Milli / g.SliceMilli
		}
	}
	if g.NoSlicePins && g.Members > 1 && listLength > 0 {
		return 1
	}
	// For each member, Nomad reads the list once for every slice of each GPU that it tries.
	readsPerGPUTried := float64(g.Members) * float64(listLength) * float64(names.WholeGPU/g.SliceMilli)
	budget := maxReads / float64(max(g.Groups, 1))
	switch {
	case readsPerGPUTried*float64(g.Members) <= budget:
		return 0
	case g.ComparesAllNodes:
		return 1
	}
	const nodesTried = 2
	return max(1, int(budget/readsPerGPUTried/nodesTried))
}
