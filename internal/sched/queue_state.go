package sched

// queue is a Queue during one decision. Amounts are in milli, and include those of the queues below.
type queue struct {
	name     string
	parent   *queue
	children []*queue
	// configured is false for a queue that only gangs name.
	configured   bool
	quota, limit int64
	weight       float64
	// usage is decayed GPU time, in GPU-seconds.
	usage float64
	// movable is Queue.Movable, or else that of the parent. roundLength is Queue.RoundLength.
	movable     bool
	roundLength Seconds

	// inDoubt has, by ID, the gangs that chargeAdmissionsInDoubt has charged.
	inDoubt map[string]*demand

	// counting is nil unless some queue's policy needs counters, and so are the fields after it.
	counting *counting
	policy   *QueuePolicy
	// counters has those of the queue and of all above it. pools has its own for the quotas, by pool.
	counters, pools []*counter
	// users is used only if countsUsers.
	users                    map[string]*queueUser
	countsUsers, fairToUsers bool

	account
	turns
}

// account is the part of a queue that actions change.
type account struct {
	// booked is what the queue's gangs hold now. committed is what they will hold, once the members
	// that are leaving have exited and the gangs with a promise have started.
	booked, committed int64
	// downloading is the part of booked that has to leave and can't yet. It counts against the limit,
	// and not against the quota.
	downloading int64
	// reservedFor is the gang for which a part of the limit is reserved, or nil. Gangs that end after
	// backfillUntil may then take only spare.
	reservedFor   *waiter
	backfillUntil Seconds
	spare         int64
	// blocker is the gang that none in or below the queue may pass, where the order is strict.
	blocker *waiter
}

// queueTree is all queues, below a root that stands for the cluster.
type queueTree struct {
	root   *queue
	byName map[string]*queue
	// leaves counts the queues that take gangs.
	leaves int
	// assumedRunTime is how long a gang is taken to run, in weighing what it holds against past usage.
	assumedRunTime Seconds
	// promised has the gangs that go before all others, because victims were stopped for them.
	promised []*waiter
}

func newQueueTree(config Config, snapshot *Snapshot) *queueTree {
	tree := &queueTree{root: &queue{limit: unlimited}, byName: map[string]*queue{}, assumedRunTime: config.HalfLife / 10}
	var all []*queue
	for _, c := range config.queues() {
		q := &queue{name: c.Name, parent: tree.root, configured: true, quota: toMilli(c.Quota), limit: unlimited, weight: c.Weight}
		q.roundLength = c.RoundLength
		if c.Parent != "" {
			q.parent = tree.byName[c.Parent]
		}
		q.movable = q.parent.movable
		if c.Movable != nil {
			q.movable = *c.Movable
		}
		if c.Limit != nil {
			q.limit = toMilli(*c.Limit)
		}
		q.parent.children = append(q.parent.children, q)
		tree.byName[c.Name], all = q, append(all, q)
	}
	// Children come after their parents, so going backward sums from the leaves up.
	for i := len(all) - 1; i >= 0; i-- {
		q, quotaBelow := all[i], int64(0)
		for _, child := range q.children {
			quotaBelow += child.quota
			q.usage += child.usage
		}
		q.quota = max(q.quota, quotaBelow)
		if q.takesGangs() {
			q.usage = snapshot.Usage[q.name]
			tree.leaves++
		}
	}
	tree.addCounters(config, snapshot)
	return tree
}

// named returns a queue, and makes one up if the config has none of the name.
func (t *queueTree) named(name string) *queue {
	if name == "" {
		name = DefaultQueue
	}
	q := t.byName[name]
	if q == nil {
		q = &queue{name: name, parent: t.root, limit: unlimited, weight: 1}
		t.byName[name] = q
	}
	return q
}

func (q *queue) takesGangs() bool { return q.configured && len(q.children) == 0 }

// contains reports whether another queue is this one or lies below it.
func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other != nil
}

// charge adds members of a gang to what the queue, those above it and the gang's owner have booked and
// committed, each by a sign of 1, 0 or -1. The gang is nil for an allocation without one.
func (q *queue) charge(g *Gang, members []Member, booked, committed int64) {
	if q.counting != nil {
		q.chargeCounters(g, members, booked, committed)
	}
	for milli := milliOf(members); q != nil; q = q.parent {
		q.booked += booked * milli
		q.committed += committed * milli
		q.nextKnown = false
	}
}

// chargeIfDownloading counts a member that is to leave if the sign is 1, and undoes that if it is -1.
func (q *queue) chargeIfDownloading(g *Gang, m *Member, sign int64) {
	if !m.Downloading {
		return
	}
	for _, c := range q.countersOf(g) {
		if c.measure != runningJobs {
			c.downloading += sign * c.amountOf([]Member{*m})
		}
	}
	for ; q != nil; q = q.parent {
		q.downloading += sign * m.milli()
	}
}

// reservationBinds reports whether a gang whose walltime has some end may take only spare.
func (q *queue) reservationBinds(end Seconds) bool {
	return q.reservedFor != nil && end > q.backfillUntil
}

// useSpare takes members that have just been charged out of what the reservations of limits leave spare.
func (q *queue) useSpare(g *Gang, members []Member, end Seconds) {
	for _, c := range q.countersOf(g) {
		grows := c.measure == runningJobs && q.counting.members[g.ID].committed > int64(len(members))
		if c.reservationBinds(g, end) && !grows {
			c.spare -= c.amountOf(members)
		}
	}
	for milli := milliOf(members); q != nil; q = q.parent {
		if q.reservationBinds(end) {
			q.spare -= milli
		}
	}
}

// addToSpare adds members by a sign of 1 or -1. It first raises a negative spare to 0.
func (q *queue) addToSpare(g *Gang, members []Member, sign int64, end Seconds) {
	for _, c := range q.countersOf(g) {
		if c.reservationBinds(g, end) {
			c.spare = max(c.spare, 0) + sign*c.amountOf(members)
		}
	}
	for milli := sign * milliOf(members); q != nil; q = q.parent {
		if q.reservationBinds(end) {
			q.spare = max(q.spare, 0) + milli
		}
	}
}

// quotaCovers reports whether the queue's quota has room for a gang.
func (q *queue) quotaCovers(w *waiter) bool {
	if q.pools != nil {
		return w.demand.milli > 0 && q.anyPoolCovers(w)
	}
	return w.demand.milli > 0 && q.committed+w.demand.milli <= q.quota
}

// lowestLimit returns the queue with the lowest limit, among this one and those above it.
func (q *queue) lowestLimit() *queue {
	lowest := q
	for ; q != nil; q = q.parent {
		if q.limit < lowest.limit {
			lowest = q
		}
	}
	return lowest
}

// belowLimit returns the milli that the limits leave, whatever is reserved of them.
func (q *queue) belowLimit() int64 {
	left := int64(unlimited)
	for ; q != nil; q = q.parent {
		left = min(left, q.limit-q.committed)
	}
	return left
}

// milliLeft returns the milli that a gang with some end may take, either now or once the members that
// are leaving and some ended occupants are gone. It also returns the queue whose limit sets that, or nil.
func (q *queue) milliLeft(end Seconds, now bool, ended ...*occupant) (int64, *queue) {
	budget, tightest := int64(unlimited), (*queue)(nil)
	for ; q != nil; q = q.parent {
		if q.limit == unlimited {
			continue
		}
		left := q.limit - q.committed - q.downloading
		for _, o := range ended {
			if q.contains(o.queue) {
				left += milliOf(o.members)
			}
		}
		if now {
			left = min(left, q.limit-q.booked)
		}
		if q.reservationBinds(end) {
			left = min(left, q.spare)
		}
		if left < budget {
			budget, tightest = left, q
		}
	}
	return max(budget, 0), tightest
}
