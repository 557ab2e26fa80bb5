package sched

import (
	"cmp"
	"iter"
	"slices"
)

// restarts is the room that is kept for the gangs that restart.
type restarts struct {
	all    []*restartRoom
	byGang map[*Gang]*restartRoom
	// unbooked has what is free now on the former nodes of those gangs. Unlike state.free, it takes no
	// account of promises, nor of the room that is kept for members that have yet to exit.
	unbooked map[int]*nodeState
}

// restartRoom is the former room of one gang. It is booked as an occupant, so that quotas,
// reservations and preemption treat it as if the gang still ran.
type restartRoom struct {
	*occupant
	demand *demand
	// placed is how many of the first members have room on their nodes. The others have lost their
	// nodes, and only count against the queue.
	placed int
}

// keepRestartRooms books the former room of the gangs that restart.
func keepRestartRooms(tx *transaction, gangs []*Gang) {
	var restarting []*Gang
	for _, g := range gangs {
		if g.KeepUntil > tx.now && len(g.keptPlace()) > 0 &&
			tx.queues.named(g.Queue).takesGangs() && tx.catalog.demandOf(g).levelErr == nil {
			restarting = append(restarting, g)
		}
	}
	if len(restarting) == 0 {
		return
	}
	// Of two that had the same room, the one that had it last keeps it. A new place is newer than any former one.
	slices.SortFunc(restarting, func(a, b *Gang) int {
		return cmp.Or(trueFirst(len(a.MovingTo) > 0, len(b.MovingTo) > 0), cmp.Compare(b.FormerPlaced, a.FormerPlaced), cmp.Compare(a.ID, b.ID))
	})
	rs := &tx.restarts
	rs.byGang, rs.unbooked = map[*Gang]*restartRoom{}, map[int]*nodeState{}
	for _, g := range restarting {
		for _, m := range g.keptPlace() {
			if rs.unbooked[m.Node] == nil {
				rs.unbooked[m.Node] = tx.free.nodes[m.Node].clone()
			}
		}
	}
	for _, g := range restarting {
		k := &restartRoom{demand: tx.demandStartingBy(g, max(tx.now, g.NotBefore))}
		k.occupant = &occupant{gang: g, queue: tx.queues.named(g.Queue), end: g.endIfStarted(max(tx.now, g.NotBefore)), restart: k}
		if tx.empty.neverFits(k.demand, k.queue.wholeBudget(g)) {
			continue
		}
		keepWhatIsLeft(tx, k)
		tx.commit()
		rs.all, rs.byGang[g] = append(rs.all, k), k
		tx.occupants.all = append(tx.occupants.all, k.occupant)
		tx.wakeAt(g.KeepUntil)
	}
}

// keepWhatIsLeft books the former members whose room nobody else has taken.
func keepWhatIsLeft(tx *transaction, k *restartRoom) {
	var nodeless []Member
	placed := make([]Member, 0, len(k.gang.Former))
	budget, leftByNode := k.queue.unreservedBudget(k.gang).spendable(), map[int]*nodeState{}
	for _, former := range k.gang.formerWithoutDownloads() {
		nodeUsable := tx.empty.canUse(k.demand, former.Node) && !tx.advance.keepsOff(k.gang, &former, tx.now, k.end)
		m := usablePart(former, nodeUsable, tx.planner.cluster.gpus(former.Node))
		if !budget.allows(tx.planner.cluster, m) {
			continue
		}
		if nodeUsable {
			if leftByNode[m.Node] == nil {
				leftByNode[m.Node] = tx.soon.nodes[m.Node].clone()
			}
			if !leftByNode[m.Node].bookIfFits(&m, k.gang.Exclusive) {
				continue
			}
			placed = append(placed, m)
		} else {
			nodeless = append(nodeless, m)
		}
		budget.spend(tx.planner.cluster, &m, 1)
	}
	if len(placed) > 0 {
		// A member counts as a tenant of its node, so these go where the gang is one anyway.
		for i := range nodeless {
			nodeless[i].Node = placed[0].Node
		}
	}
	tx.bookRestartRoom(k, append(placed, nodeless...), len(placed))
}

// formerWithoutDownloads leaves out the former members that are still downloading. Their room stays
// booked without being kept.
func (g *Gang) formerWithoutDownloads() []Member {
	former := slices.Clone(g.keptPlace())
	for _, m := range g.Members {
		if !m.Downloading {
			continue
		}
		same := func(f Member) bool {
			return f.Node == m.Node && f.Resources == m.Resources && slices.Equal(f.GPUs, m.GPUs)
		}
		if i := slices.IndexFunc(former, same); i >= 0 {
			former = slices.Delete(former, i, i+1)
		}
	}
	return former
}

// usablePart returns a former member without the room that its gang can no longer use. All its
// shares still count against the queue.
func usablePart(former Member, nodeUsable bool, gpus []GPU) Member {
	m := Member{Node: former.Node, GPUs: slices.Clone(former.GPUs)}
	if nodeUsable {
		m.Resources, m.Claims = former.Resources, former.Claims
	}
	for i, b := range m.GPUs {
		if !nodeUsable || b.GPU < 0 || b.GPU >= len(gpus) || gpus[b.GPU].Unusable {
			m.GPUs[i].GPU = noGPU
		}
	}
	return m
}

// exited yields those of some kept members whose allocations are gone. Their room counts as booked
// now, or others could take it on the strength of room that has yet to come free.
func (k *restartRoom) exited(members []Member) iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		live := map[int]int{}
		for _, m := range k.gang.Members {
			// The members of a gang that is being moved don't lie in its kept room.
			if !m.Downloading && len(k.gang.MovingTo) == 0 {
				live[m.Node]++
			}
		}
		for i := range members {
			if m := &members[i]; live[m.Node] > 0 {
				live[m.Node]--
			} else if !yield(m) {
				return
			}
		}
	}
}
