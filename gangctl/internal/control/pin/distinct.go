package pin

import (
	"caravan/internal/names"
	"caravan/internal/sched"
)

// keepDistinct leaves each GPU of a Choice.Distinct group too few slices for a second share. What
// is free there now doesn't count, since a neighbour may exit before Nomad places the group.
func (p *Pins) keepDistinct() {
	if len(p.choice.Distinct) == 0 {
		return
	}
	sharing, shared := p.sharing(), false
	for _, g := range p.groups {
		for _, b := range g.blocks {
			switch {
			case !p.choice.Distinct[g.index] || g.perNode == 1 || 2*b.milli > names.WholeGPU:
			case 2*b.milli == names.WholeGPU && !sharing[b]:
				b.halved = true
			default:
				b.sliced, shared = true, shared || sharing[b]
			}
		}
	}
	if shared {
		p.pinSharedGPUs()
	}
}

// Nomad's work on pins to slices is counted in listed IDs that it reads, at 35 to 55 ns each.
const (
	// mostWork leaves a wide margin to the minute after which Nomad starts an evaluation again.
	mostWork = 4.5e8
	// barredWork is that for one slice of a halved block that is ruled out by name.
	barredWork = 14
)

// DistinctGroup is what decides how long Nomad takes to place a group on different GPUs.
type DistinctGroup struct {
	Members, SliceMilli int
	Shares              []sched.Share
	// Groups counts those of the gang that have several members with fractions.
	Groups int
	// SharesGPUs says that fractions of other groups may be on the same GPUs.
	SharesGPUs bool
	// ComparesAllNodes says that Nomad may try every node for each member, and not only two.
	ComparesAllNodes bool
}

// MostPerNode returns the most members on one node that Nomad places in good time, or 0 for any
// number. One on each node needs no pins to slices.
func (g DistinctGroup) MostPerNode() int {
	listed := 0
	for _, share := range g.Shares {
		switch {
		case 2*share.Milli > names.WholeGPU:
		case 2*share.Milli == names.WholeGPU && !g.SharesGPUs:
			listed += g.Members * barredWork
		default:
			listed += g.Members * share.Milli / g.SliceMilli
		}
	}
	// For each member, Nomad reads the list once for every slice of the GPUs that it tries.
	perGPU := float64(g.Members) * float64(listed) * float64(names.WholeGPU/g.SliceMilli)
	affordable := mostWork / float64(max(g.Groups, 1))
	switch {
	case perGPU*float64(g.Members) <= affordable:
		return 0
	case g.ComparesAllNodes:
		return 1
	}
	return max(1, int(affordable/perGPU/2))
}
