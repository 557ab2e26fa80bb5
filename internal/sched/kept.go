package sched

import (
	"cmp"
	"slices"
)

// noGPU is the GPU of a booking that counts against a queue and takes no room.
const noGPU = -1

// keptRoom is the former room of a gang that restarts. It is booked as a holder, so that quotas,
// reservations and preemption treat it as if the gang still ran.
type keptRoom struct {
	*holder
	ask *ask
	// placed counts the members that have room on their nodes. The others only count against the queue.
	placed int
}

// keepRooms books the former room of the gangs that restart.
func (c *cycle) keepRooms() {
	var restarting []*Gang
	for _, g := range c.snapshot.Gangs {
		if g.Phase != Active && len(g.Former) > 0 && g.KeepUntil > c.snapshot.Now && c.queues.named(g.Queue).open() && c.checkLevels(g) == nil {
			restarting = append(restarting, g)
		}
	}
	if len(restarting) == 0 {
		return
	}
	// Of two that had the same room, the one that had it last keeps it.
	slices.SortFunc(restarting, func(a, b *Gang) int {
		return cmp.Or(cmp.Compare(b.FormerPlaced, a.FormerPlaced), cmp.Compare(a.ID, b.ID))
	})
	c.soon()
	c.keptFor, c.unbooked = map[*Gang]*keptRoom{}, map[int]*space{}
	for _, g := range restarting {
		for _, m := range g.Former {
			if c.unbooked[m.Node] == nil {
				c.unbooked[m.Node] = c.now.spaces[m.Node].copy()
			}
		}
	}
	for _, g := range restarting {
		k := &keptRoom{ask: c.cluster.ask(g)}
		k.holder = &holder{gang: g, queue: c.queues.named(g.Queue), end: g.endIf(max(c.snapshot.Now, g.NotBefore)), kept: k}
		if c.neverStarts(k.ask, k.queue) {
			continue
		}
		c.keepWhatIsLeft(k)
		c.kept, c.keptFor[g], c.holders = append(c.kept, k), k, append(c.holders, k.holder)
		c.wake(g.KeepUntil)
	}
}

// keepWhatIsLeft books the former members whose room nobody else has taken.
func (c *cycle) keepWhatIsLeft(k *keptRoom) {
	var placed, displaced []Member
	left, onNode := k.queue.belowLimit(), map[int][]Member{}
	for _, former := range k.gang.formerLessDownloads() {
		m, usable := c.usablePart(k.ask, former)
		if m.milli() > max(left, 0) {
			continue
		}
		if usable {
			together := append(slices.Clip(onNode[m.Node]), m)
			if !c.soon().takes(m.Node, together, k.gang.Exclusive) {
				continue
			}
			onNode[m.Node], placed = together, append(placed, m)
		} else {
			displaced = append(displaced, m)
		}
		left -= m.milli()
	}
	k.placed = len(placed)
	for _, m := range displaced {
		// A member counts as a tenant of its node, so it goes where the gang is one anyway.
		if k.placed > 0 {
			m.Node = placed[0].Node
		}
		placed = append(placed, m)
	}
	c.bookKept(k, placed)
}

// formerLessDownloads leaves out the former members that are still downloading. Their room stays
// taken without being kept.
func (g *Gang) formerLessDownloads() []Member {
	former := slices.Clone(g.Former)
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

// usablePart returns a former member without the room that the gang can no longer use, and
// reports whether its node is still of use.
func (c *cycle) usablePart(a *ask, former Member) (Member, bool) {
	m, gpus, usable := Member{Node: former.Node, GPUs: slices.Clone(former.GPUs)}, c.cluster.gpus(former.Node), c.canUse(a, former.Node)
	if usable {
		m.Resources, m.Claims = former.Resources, former.Claims
	}
	for i, b := range m.GPUs {
		if !usable || b.GPU < 0 || b.GPU >= len(gpus) || gpus[b.GPU].Unusable {
			m.GPUs[i].GPU = noGPU
		}
	}
	return m, usable
}

// canUse reports whether a node would hold any member of a gang if it were empty.
func (c *cycle) canUse(a *ask, node int) bool {
	for _, f := range a.flavors {
		for _, sh := range f.shapes {
			if c.empty().holds(node, sh) > 0 {
				return true
			}
		}
	}
	return false
}

func (c *cycle) bookKept(k *keptRoom, members []Member) {
	k.members, k.cuts = members, make([]int32, len(members))
	k.queue.charge(0, milliOf(members))
	c.chargeVacated(k, members, 1)
	c.soon().takeAll(members, k.tenancy())
	c.refreshKept(k)
}

// release gives kept room back, and returns the members that had it.
func (c *cycle) release(k *keptRoom) []Member {
	members := k.members
	k.members, k.cuts = nil, nil
	k.queue.charge(0, -milliOf(members))
	c.chargeVacated(k, members, -1)
	c.soon().giveAll(members, k.tenancy())
	c.refreshKept(k)
	return members
}

// chargeVacated counts as held the kept members that have exited, or takes them off the count.
// Without that, others could take their room on the strength of room that has yet to come free.
func (c *cycle) chargeVacated(k *keptRoom, members []Member, sign int32) {
	live := map[int]int{}
	for _, m := range k.gang.Members {
		if !m.Downloading {
			live[m.Node]++
		}
	}
	for i := range members {
		m := &members[i]
		if live[m.Node] > 0 {
			live[m.Node]--
			continue
		}
		k.queue.charge(int64(sign)*m.milli(), 0)
		c.unbooked[m.Node].add(m, k.tenancy(), c.snapshot.Nodes[m.Node].CoreCPU, -sign)
	}
}

// refreshKept works out what is free now on a gang's former nodes: what is neither booked, nor
// kept or promised for later.
func (c *cycle) refreshKept(k *keptRoom) {
	for _, m := range k.gang.Former {
		c.now.set(m.Node, c.unbooked[m.Node])
		c.now.clamp(m.Node, &c.soon().spaces[m.Node])
		c.rebuildViews(m.Node)
	}
}

// resume is the turn of a gang for which room is kept. It gets that room whoever waits before it,
// and anything more on the same terms as they do.
func (c *cycle) resume(e *entry, k *keptRoom) {
	own := c.release(k)
	c.addSpare(e, own, k.tenancy(), 1)
	admitted := c.admitWithin(e, own)
	c.addSpare(e, own, k.tenancy(), -1)
	if admitted || c.makeRoom(e) {
		return
	}
	c.reserve(e)
	c.block(e)
	c.bookKept(k, own)
}

// addSpare adds a gang's own room to what the reservations of others leave it, or takes it off again.
func (c *cycle) addSpare(e *entry, own []Member, t tenancy, sign int32) {
	for _, r := range c.reservations {
		for i := range own {
			if spare := r.spare[own[i].Node]; spare != nil && e.end > r.until && sign > 0 {
				spare.dropDebts()
			}
		}
		for i := range own {
			if node := own[i].Node; r.spare[node] != nil && e.end > r.until {
				r.spare[node].add(&own[i], t, c.snapshot.Nodes[node].CoreCPU, sign)
				c.rebuildViews(node)
			}
		}
	}
	for q := e.queue; q != nil; q = q.parent {
		if q.keeper != nil && e.end > q.until {
			q.spare = max(q.spare, 0) + int64(sign)*milliOf(own)
		}
	}
}

// admitWithin is admit, except that nothing holds up a gang that needs only its own room.
func (c *cycle) admitWithin(e *entry, own []Member) bool {
	if !e.delayed && (e.queue.barrier() != nil || slices.ContainsFunc(own, c.onReservedNode)) {
		members := c.now.planAsBefore(e.Former, order{ask: e.ask, budget: e.queue.budget(e.end), elastic: true, noFurther: true})
		if members != nil && c.lieWithin(members, own) {
			c.start(&holder{gang: e.Gang, queue: e.queue, end: e.end, fresh: true}, c.preferDistinct(e, members))
			return true
		}
	}
	return c.admit(e)
}

func (c *cycle) onReservedNode(m Member) bool { return c.soon().spaces[m.Node].closed }

// lieWithin reports whether some members take no more of any node or GPU than others did.
func (c *cycle) lieWithin(members, others []Member) bool {
	left := map[int]*space{}
	for i, m := range slices.Concat(others, members) {
		if left[m.Node] == nil {
			left[m.Node] = &space{gpus: make([]int32, len(c.cluster.gpus(m.Node)))}
		}
		s, coreCPU := left[m.Node], c.snapshot.Nodes[m.Node].CoreCPU
		if i < len(others) {
			s.add(&m, tenancy{}, coreCPU, 1)
		} else if s.add(&m, tenancy{}, coreCPU, -1); s.overbooked(&m) {
			return false
		}
	}
	return true
}
