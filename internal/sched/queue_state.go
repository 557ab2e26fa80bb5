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

func newQueueTree(config Config, usage map[string]float64) *queueTree {
	tree := &queueTree{root: &queue{limit: unlimited}, byName: map[string]*queue{}, assumedRunTime: config.HalfLife / 10}
	var all []*queue
	for _, c := range config.queues() {
		q := &queue{name: c.Name, parent: tree.root, configured: true, quota: toMilli(c.Quota), limit: unlimited, weight: c.Weight}
		if c.Parent != "" {
			q.parent = tree.byName[c.Parent]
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
			q.usage = usage[q.name]
			tree.leaves++
		}
	}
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

// charge adds to the amounts of the queue and of those above it.
func (q *queue) charge(booked, committed int64) {
	for ; q != nil; q = q.parent {
		q.booked += booked
		q.committed += committed
		q.nextKnown = false
	}
}

// chargeIfDownloading counts a member that is to leave if the sign is 1, and undoes that if it is -1.
func (q *queue) chargeIfDownloading(m *Member, sign int64) {
	for ; q != nil && m.Downloading; q = q.parent {
		q.downloading += sign * m.milli()
	}
}

// reservationBinds reports whether a gang whose walltime has some end may take only spare.
func (q *queue) reservationBinds(end Seconds) bool {
	return q.reservedFor != nil && end > q.backfillUntil
}

func (q *queue) useSpare(milli int64, end Seconds) {
	for ; q != nil; q = q.parent {
		if q.reservationBinds(end) {
			q.spare -= milli
		}
	}
}

// addToSpare first raises a negative spare to 0.
func (q *queue) addToSpare(milli int64, end Seconds) {
	for ; q != nil; q = q.parent {
		if q.reservationBinds(end) {
			q.spare = max(q.spare, 0) + milli
		}
	}
}

// quotaCovers reports whether the queue's quota has room for some more milli.
func (q *queue) quotaCovers(milli int64) bool { return milli > 0 && q.committed+milli <= q.quota }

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

// budget returns the milli that a gang may take now, given the end of its walltime.
func (q *queue) budget(end Seconds) int64 {
	budget, _ := q.budgetAt(end, true)
	return budget
}

// budgetSoon returns the milli that any gang may take once the members that are leaving have exited.
func (q *queue) budgetSoon() int64 {
	budget, _ := q.budgetAt(forever, false)
	return budget
}

// budgetAt returns the milli that a gang with some end may take, either now or once the members that
// are leaving and some ended occupants are gone. It also returns the queue whose limit sets that, or nil.
func (q *queue) budgetAt(end Seconds, now bool, ended ...*occupant) (int64, *queue) {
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
