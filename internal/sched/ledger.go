package sched

import "caravan/internal/names"

// queue is a Queue with its books for one decision. Amounts are in milli, and include those of
// the queues below.
type queue struct {
	name     string
	parent   *queue
	children []*queue
	// configured is false for a queue that only gangs name.
	configured   bool
	quota, limit int64
	weight       float64
	// usage is in GPU-seconds.
	usage float64

	// held is what is booked now. settled is what will be, once those that leave have left and
	// those with a promise have started. passed is what project has counted so far.
	held, settled, passed int64
	// stuck is the part of held that has to leave and can't yet. It counts against the limit only.
	stuck int64
	// keeper, if not nil, is the gang for which a part of the limit is kept. Gangs that end after
	// until may take only spare.
	keeper *entry
	until  Seconds
	spare  int64
	// blocker is the gang that none in or below the queue may pass, where the order is strict.
	blocker *entry

	waiting []*entry
	// first is its next gang, and valid unless stale.
	first candidate
	stale bool
}

// queues is the tree of all queues.
type queues struct {
	root   *queue
	byName map[string]*queue
	leaves int
	// horizon is how long a gang is taken to run, in weighing what it holds against past use.
	horizon Seconds
	// promised has the gangs that go before all others.
	promised []*entry
}

func newQueues(config Config, usage map[string]float64) *queues {
	qs := &queues{root: &queue{limit: unlimited, stale: true}, byName: map[string]*queue{}, horizon: config.HalfLife / 10}
	var all []*queue
	for _, c := range config.queues() {
		q := &queue{name: c.Name, parent: qs.root, configured: true, quota: milli(c.Quota), limit: unlimited, weight: c.Weight, stale: true}
		if c.Parent != "" {
			q.parent = qs.byName[c.Parent]
		}
		if c.Limit != nil {
			q.limit = milli(*c.Limit)
		}
		q.parent.children = append(q.parent.children, q)
		qs.byName[c.Name], all = q, append(all, q)
	}
	for i := len(all) - 1; i >= 0; i-- {
		q, below := all[i], int64(0)
		for _, child := range q.children {
			below, q.usage = below+child.quota, q.usage+child.usage
		}
		q.quota = max(q.quota, below)
		if q.open() {
			q.usage = usage[q.name]
			qs.leaves++
		}
	}
	return qs
}

// named returns a queue, and makes one up if the config has none of the name.
func (qs *queues) named(name string) *queue {
	if name == "" {
		name = DefaultQueue
	}
	q := qs.byName[name]
	if q == nil {
		q = &queue{name: name, parent: qs.root, limit: unlimited, weight: 1}
		qs.byName[name] = q
	}
	return q
}

func (qs *queues) several() bool { return qs.leaves > 1 }

// open reports whether the queue takes gangs.
func (q *queue) open() bool { return q.configured && len(q.children) == 0 }

func (q *queue) charge(held, settled int64) {
	for ; q != nil; q = q.parent {
		q.held, q.settled, q.stale = q.held+held, q.settled+settled, true
	}
}

// chargeStuck counts a member that is to leave, or takes it off the count, if it downloads.
func (q *queue) chargeStuck(m *Member, sign int64) {
	for ; q != nil && m.Downloading; q = q.parent {
		q.stuck += sign * m.milli()
	}
}

// belowLimit returns the milli that the limits leave, whatever is kept of them for waiting gangs.
func (q *queue) belowLimit() int64 {
	left := int64(unlimited)
	for ; q != nil; q = q.parent {
		left = min(left, q.limit-q.settled)
	}
	return left
}

func (q *queue) pass(milli int64) {
	for ; q != nil; q = q.parent {
		q.passed, q.stale = q.passed+milli, true
	}
}

func (q *queue) useSpare(milli int64, end Seconds) {
	for ; q != nil; q = q.parent {
		if q.keeper != nil && end > q.until {
			q.spare -= milli
		}
	}
}

// ceiling returns the queue with the lowest limit, among this one and those above it.
func (q *queue) ceiling() *queue {
	lowest := q
	for ; q != nil; q = q.parent {
		if q.limit < lowest.limit {
			lowest = q
		}
	}
	return lowest
}

// budget returns the milli that a gang may take now, given the end of its walltime.
func (q *queue) budget(end Seconds) int64 {
	budget, _ := q.headroom(end, true)
	return budget
}

// budgetSoon is budget for when those that leave have left.
func (q *queue) budgetSoon() int64 {
	budget, _ := q.headroom(forever, false)
	return budget
}

// headroom also returns the queue that sets the budget, or nil. It takes some holders to be gone.
func (q *queue) headroom(end Seconds, now bool, gone ...*holder) (int64, *queue) {
	budget, tightest := int64(unlimited), (*queue)(nil)
	for ; q != nil; q = q.parent {
		if q.limit == unlimited {
			continue
		}
		left := q.limit - q.settled - q.stuck
		for _, h := range gone {
			if q.contains(h.queue) {
				left += milliOf(h.members)
			}
		}
		if now {
			left = min(left, q.limit-q.held)
		}
		if q.keeper != nil && end > q.until {
			left = min(left, q.spare)
		}
		if left < budget {
			budget, tightest = left, q
		}
	}
	return max(budget, 0), tightest
}

// covers reports whether the queue's quota has room for some more milli.
func (q *queue) covers(milli int64) bool { return milli > 0 && q.settled+milli <= q.quota }

// contains reports whether another queue is this one or lies below it.
func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other != nil
}

func gpusOf(milli int64) float64 { return float64(milli) / names.WholeGPU }
