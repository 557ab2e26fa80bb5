package state

import (
	"caravan/gangctl/internal/control/fit"
	"caravan/internal/sched"
)

// Placement is members that are admitted, and that Nomad has yet to place.
type Placement struct {
	// Cluster is the one to which the members' indexes refer.
	Cluster *fit.Cluster
	Members []sched.Member
	// NeedsNodesToItself says that Nomad may take room on their nodes that the plan doesn't.
	NeedsNodesToItself bool
}

// MembersIn returns the members with the indexes of a later cluster, less what that has lost. There are
// none in a nil placement.
func (p *Placement) MembersIn(cluster *fit.Cluster) []sched.Member {
	if p == nil {
		return nil
	}
	if cluster == p.Cluster {
		return p.Members
	}
	var members []sched.Member
	for _, m := range p.Members {
		was := p.Cluster.Nodes[m.Node]
		index, ok := cluster.Index[was.ID]
		if !ok {
			continue
		}
		shares := m.GPUs
		m.Node, m.Variant, m.GPUs = index, 0, nil
		for _, share := range shares {
			share.GPU = cluster.Nodes[index].GPUIndex(was.GPUs[share.GPU].UUID)
			if share.GPU >= 0 {
				m.GPUs = append(m.GPUs, share)
			}
		}
		members = append(members, m)
	}
	return members
}
