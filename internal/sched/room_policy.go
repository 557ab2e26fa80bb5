package sched

import "caravan/internal/placement"

// maxReusedClusters bounds the placement clusters that are kept for the next decision. Most
// decisions need two: one for the free room, and one for the gangs that reservations bind.
const maxReusedClusters = 2

// policyClusters lends out placement clusters, in which the policy ranks the nodes. It lends the
// same ones in every decision, so that only the nodes that have changed are ranked again.
type policyClusters struct {
	placer *placement.Placer
	nodes  []placement.Node
	// reused has the clusters that are kept, of which the first lent are in use.
	reused []*placement.Cluster
	lent   int
}

// lend returns a cluster in which anything may be booked.
func (p *policyClusters) lend() *placement.Cluster {
	if p.lent == maxReusedClusters {
		return p.placer.NewCluster(p.nodes)
	}
	if p.lent == len(p.reused) {
		p.reused = append(p.reused, p.placer.NewCluster(p.nodes))
	}
	p.lent++
	return p.reused[p.lent-1]
}

// takeAllBack may be called once no room uses the clusters that were lent.
func (p *policyClusters) takeAllBack() { p.lent = 0 }

// policyView is a placement cluster that follows a room.
type policyView struct {
	cluster *placement.Cluster
	// seen is the position in the room's changes up to which the cluster follows them.
	seen int
}

// policyCluster returns the room as the placement policy sees it. It is valid until the room changes.
func (r *room) policyCluster() *placement.Cluster {
	view := &r.policy
	changed, known := r.changes.since(view.seen)
	if view.cluster == nil {
		view.cluster, known = r.planner.policy.lend(), false
	}
	update := func(node int) {
		n := &r.nodes[node]
		view.cluster.SetFree(node, n.CPU, n.Memory, n.Milli)
	}
	if known {
		for _, node := range changed {
			update(int(node))
		}
	} else {
		for node := range r.nodes {
			update(node)
		}
	}
	view.seen = r.changes.end()
	return view.cluster
}
