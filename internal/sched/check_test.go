package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// The checks here use nothing of the scheduler's own bookkeeping.

// checkWaits holds a decision to promise 5: every gang that goes on waiting has a reason.
func (w *world) checkWaits(d Decision) {
	for _, g := range w.Gangs {
		handled := slices.ContainsFunc(d.Admissions, func(a Admission) bool { return a.Gang == g.ID }) ||
			slices.ContainsFunc(d.Stops, func(s Stop) bool { return s.Gang == g.ID })
		if waits := g.Phase == Waiting && !handled; waits != (d.Waits()[g.ID].Reason != "") {
			require.Failf(w.t, "wrong reason", "%s waits: %v, with the reason %q", g.ID, waits, d.Waits()[g.ID].Reason)
		}
	}
}

// checkKeptRoom holds a decision to promise 7: a gang that restarts gets the very room that it
// had, unless a gang that could have preempted it has been waiting meanwhile.
func (w *world) checkKeptRoom(d Decision) {
	for _, g := range w.Gangs {
		if g.Phase == Active || g.KeepUntil <= w.Now || g.MovingTo != nil {
			continue
		}
		w.contested[g.ID] = w.contested[g.ID] || !g.Protected && slices.ContainsFunc(w.Gangs, func(o *Gang) bool {
			return o.Phase == Waiting && !o.NoPreempt && (o.Priority > g.Priority || o.Queue != g.Queue && w.hasQuota(o.Queue))
		})
		if g.Phase != Waiting || g.NotBefore > w.Now || w.contested[g.ID] {
			continue
		}
		at := slices.IndexFunc(d.Admissions, func(a Admission) bool { return a.Gang == g.ID })
		require.GreaterOrEqual(w.t, at, 0, "%s has lost its room: %s", g.ID, d.Waits()[g.ID].Reason)
		if members := d.Admissions[at].Members; !g.DistinctOptional || doublesUp(g, members) || !doublesUp(g, g.Former) {
			require.Subset(w.t, places(members), places(g.Former), "%s has moved", g.ID)
		}
		w.resumed++
	}
}

// hasQuota reports whether a queue, or one next to it, has any. It relies on names as checkLimits does.
func (w *world) hasQuota(queue string) bool {
	return slices.ContainsFunc(w.config.Queues, func(q Queue) bool { return q.Quota > 0 && q.Name[0] == queue[0] })
}

// places names the node and the GPUs of each member.
func places(members []Member) (names []string) {
	for _, m := range members {
		names = append(names, fmt.Sprint("node ", m.Node))
		for _, b := range m.GPUs {
			names = append(names, fmt.Sprint("node ", m.Node, " GPU ", b.GPU))
		}
	}
	return names
}

func (w *world) checkGang(g *Gang) {
	require.Empty(w.t, gangFault(&w.Snapshot, w.config.Levels, g, g.Members), g.ID)
}

// gangFault holds members to promise 1, and to all that their gang asks of its nodes.
func gangFault(s *Snapshot, levels []string, g *Gang, members []Member) string {
	if !oneDomain(s, levels, g.Topology.Required, members) {
		return "the gang spans domains"
	}
	if !g.DistinctOptional && doublesUp(g, members) {
		return "two shares of a distinct set are on one GPU"
	}
	models := map[string]bool{}
	for i, group := range g.Groups {
		own := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Group != i })
		if len(own) < group.minMembers() || len(own) > group.Count {
			return fmt.Sprintf("group %s has %d members", group.Name, len(own))
		}
		if !oneDomain(s, levels, group.Topology.Required, own) {
			return "a group spans domains"
		}
		for _, m := range own {
			if fault := memberFault(s, group, m, own, members); fault != "" {
				return fault
			}
			for _, b := range m.GPUs {
				models[s.Nodes[m.Node].GPUs[b.GPU].Model] = true
			}
		}
	}
	for model := range models {
		if g.Throughput != nil && (g.Throughput[model] == 0 || len(models) > 1 && !g.MixModels) {
			return "the wrong models"
		}
	}
	return ""
}

func doublesUp(g *Gang, members []Member) bool {
	var uses [][3]int
	for _, m := range members {
		for _, b := range m.GPUs {
			use := [3]int{g.Groups[m.Group].DistinctSet, m.Node, b.GPU}
			if use[0] != 0 && slices.Contains(uses, use) {
				return true
			}
			uses = append(uses, use)
		}
	}
	return false
}

func oneDomain(s *Snapshot, levels []string, name string, members []Member) bool {
	level := slices.Index(levels, name)
	return level < 0 || !slices.ContainsFunc(members, func(m Member) bool {
		domains := s.Nodes[m.Node].Domains
		return domains[level] == "" || !slices.Equal(domains[:level+1], s.Nodes[members[0].Node].Domains[:level+1])
	})
}

func memberFault(s *Snapshot, group Group, m Member, own, all []Member) string {
	var shares []Share
	if group.Variants != nil {
		shares = group.Variants[m.Variant].Shares
	}
	switch {
	case m.Variant != own[0].Variant, len(m.GPUs) != len(shares), m.Resources != group.Resources, !slices.Equal(m.Claims, group.Claims):
		return "a member is not what its group asks for"
	case group.Nodes != nil && group.Nodes.Cause[m.Node] != 0:
		return "a node doesn't pass the filter"
	}
	for i, b := range m.GPUs {
		if f := shares[i].GPUs; b.Milli != shares[i].Milli || s.Nodes[m.Node].GPUs[b.GPU].Unusable || f != nil && f.Mask[m.Node]>>b.GPU&1 == 0 {
			return "a share is on the wrong GPU"
		}
	}
	for _, limit := range group.Limits {
		counted := own
		if limit.WholeGang {
			counted = all
		}
		same := slices.DeleteFunc(slices.Clone(counted), func(o Member) bool { return limit.Values[o.Node] != limit.Values[m.Node] })
		if limit.Values[m.Node] == "" || len(same) > limit.Max {
			return "a limit is broken"
		}
	}
	return ""
}

func (w *world) checkNodes() {
	var members []Member
	for _, other := range w.Others {
		members = append(members, other.Member)
	}
	for _, g := range w.Gangs {
		members = append(members, g.Members...)
	}
	require.Empty(w.t, overbooking(w.Nodes, members))
	for _, g := range w.Gangs {
		for _, other := range w.Gangs {
			for _, m := range g.Members {
				if g.Exclusive && other != g && slices.ContainsFunc(other.Members, func(o Member) bool { return o.Node == m.Node }) {
					require.Failf(w.t, "not exclusive", "%s shares a node with %s", g.ID, other.ID)
				}
			}
		}
	}
}

// overbooking holds members to promise 2, and to the capacity of their nodes.
func overbooking(nodes []Node, members []Member) string {
	used, milli, claims := make([]Resources, len(nodes)), map[[2]int]int{}, map[string]bool{}
	for _, m := range members {
		u, n := &used[m.Node], &nodes[m.Node]
		*u = Resources{u.CPU + m.Resources.CPU + m.Resources.Cores*n.CoreCPU, u.Memory + m.Resources.Memory, u.Disk + m.Resources.Disk, u.Cores + m.Resources.Cores}
		if u.CPU > n.Capacity.CPU || u.Memory > n.Capacity.Memory || u.Disk > n.Capacity.Disk || u.Cores > n.Capacity.Cores {
			return "a node is overbooked"
		}
		for _, b := range m.GPUs {
			milli[[2]int{m.Node, b.GPU}] += b.Milli
			if milli[[2]int{m.Node, b.GPU}] > 1000 {
				return "a GPU is overbooked"
			}
		}
		for _, claim := range m.Claims {
			if claims[n.ID+claim] {
				return "a claim is held twice"
			}
			claims[n.ID+claim] = true
		}
	}
	return ""
}

// checkLimits relies on the name of a queue starting with that of its parent.
func (w *world) checkLimits() {
	for _, q := range w.config.Queues {
		var held int64
		for _, g := range w.Gangs {
			if strings.HasPrefix(g.Queue, q.Name) {
				held += milliOf(g.Members)
			}
		}
		if q.Limit != nil && float64(held) > *q.Limit*1000 {
			require.Failf(w.t, "over the limit", "queue %s holds %d milli", q.Name, held)
		}
	}
}
