package sched

import "slices"

// measure is what a counter counts.
type measure int

const (
	allGPUs measure = iota
	cpu
	memory
	runningJobs
	// modelGPUs is those of one name in the modelTable, and poolGPUs those of one of its pools.
	modelGPUs
	poolGPUs
)

// counter holds one thing that a queue has, or one user in it, to a limit or a quota. It is to a
// QueuePolicy what the queue's account is to its count of GPUs. GPUs are counted in milli.
type counter struct {
	measure measure
	// index is that of the name or the pool.
	index int
	queue *queue
	// user is nil if the counter is that of the whole queue.
	user         *queueUser
	limit, quota int64

	counts
}

// counts is the part of a counter that actions change. The fields are as in an account.
type counts struct {
	booked, committed, downloading int64
	reservedFor                    *waiter
	backfillUntil                  Seconds
	spare                          int64
}

// counting is what the counters of one decision share. There is none unless a queue's policy needs it.
type counting struct {
	models      *modelTable
	mostCoreCPU int64
	// members has, by ID, the gangs that count against a limit on running jobs.
	members map[string]chargedMembers
}

// chargedMembers counts those of one gang. The gang counts as a job while it has any.
type chargedMembers struct{ booked, committed int64 }

// addCounters gives the queues the counters that their policies need, and the users of a snapshot theirs.
func (t *queueTree) addCounters(config Config, snapshot *Snapshot) {
	if !slices.ContainsFunc(config.Queues, func(q Queue) bool { return q.needsCounters() }) {
		return
	}
	shared := &counting{models: newModelTable(config, snapshot.Nodes), mostCoreCPU: mostCoreCPU(snapshot.Nodes), members: map[string]chargedMembers{}}
	for i := range config.Queues {
		q := t.byName[config.Queues[i].Name]
		q.counting, q.policy, q.users = shared, &config.Queues[i].QueuePolicy, map[string]*queueUser{}
		q.fairToUsers = q.policy.UserFairShare || q.parent.fairToUsers
		q.countsUsers = q.policy.limitsUsers() || q.fairToUsers || q.parent.countsUsers
		q.counters = slices.Concat(q.newCounters(), q.parent.counters)
	}
	for i := range slices.Backward(config.Queues) {
		t.byName[config.Queues[i].Name].setPoolQuotas()
	}
	for _, g := range snapshot.Gangs {
		if q := t.named(g.Queue); q.countsUsers {
			q.user(g.Owner).usage = snapshot.Usage[userUsageKey(q.name, g.Owner)]
		}
	}
}

func (q *queue) newCounters() (counters []*counter) {
	if limit := q.policy.CPULimit; limit != nil {
		counters = append(counters, &counter{measure: cpu, queue: q, limit: *limit})
	}
	if limit := q.policy.MemoryLimit; limit != nil {
		counters = append(counters, &counter{measure: memory, queue: q, limit: *limit})
	}
	for _, m := range q.policy.Models {
		if m.Limit != nil {
			counters = append(counters, &counter{measure: modelGPUs, index: q.counting.models.indexOf(m.Name), queue: q, limit: toMilli(*m.Limit)})
		}
	}
	for pool := range q.counting.models.pools {
		q.pools = append(q.pools, &counter{measure: poolGPUs, index: pool, queue: q, limit: unlimited})
	}
	return append(counters, q.pools...)
}

// countersOf returns all that a gang of the queue counts against, its owner's first. The gang is nil for
// an allocation without one.
func (q *queue) countersOf(g *Gang) []*counter {
	if g != nil && q.countsUsers {
		return q.user(g.Owner).allCounters
	}
	return q.counters
}

// includes reports whether an occupant counts against the counter.
func (c *counter) includes(o *occupant) bool {
	return c.queue.contains(o.queue) && (c.user == nil || c.user.name == o.gang.Owner)
}

// amountOf returns what some members of one gang count for.
func (c *counter) amountOf(members []Member) (sum int64) {
	if c.measure == runningJobs {
		return min(int64(len(members)), 1)
	}
	shared := c.queue.counting
	for i := range members {
		switch m := &members[i]; c.measure {
		case allGPUs:
			sum += m.milli()
		case cpu:
			sum += countedCPU(m.Resources, shared.mostCoreCPU)
		case memory:
			sum += m.Resources.Memory
		case modelGPUs:
			sum += shared.models.milliOf(m, func(model gpuModel) bool { return model.hasName(c.index) })
		case poolGPUs:
			sum += shared.models.milliOf(m, func(model gpuModel) bool { return model.pool == c.index })
		case runningJobs:
		}
	}
	return sum
}

// leastOf returns the least that a demand needs. Only a plan tells that for a model.
func (c *counter) leastOf(d *demand) int64 {
	return [...]int64{allGPUs: d.milli, cpu: d.cpu, memory: d.memory, runningJobs: 1, modelGPUs: 0, poolGPUs: 0}[c.measure]
}

// chargeCounters is the part of charge that is about the counters.
func (q *queue) chargeCounters(g *Gang, members []Member, booked, committed int64) {
	countsJobs := false
	var before, after chargedMembers
	for _, c := range q.countersOf(g) {
		if c.measure != runningJobs {
			amount := c.amountOf(members)
			c.booked, c.committed = c.booked+booked*amount, c.committed+committed*amount
			continue
		}
		if !countsJobs {
			countsJobs, before = true, q.counting.members[g.ID]
			after = chargedMembers{before.booked + booked*int64(len(members)), before.committed + committed*int64(len(members))}
			q.counting.setMembers(g, after)
		}
		c.booked += min(after.booked, 1) - min(before.booked, 1)
		c.committed += min(after.committed, 1) - min(before.committed, 1)
	}
}

func (s *counting) setMembers(g *Gang, members chargedMembers) {
	if members == (chargedMembers{}) {
		delete(s.members, g.ID)
	} else {
		s.members[g.ID] = members
	}
}

// saveCounters makes a rollback restore all that a gang of a queue counts against.
func (tx *transaction) saveCounters(q *queue, g *Gang) {
	for _, c := range q.countersOf(g) {
		save(tx, &c.counts)
	}
	if q.countsUsers {
		before := q.counting.members[g.ID]
		tx.onRollback(func() { q.counting.setMembers(g, before) })
	}
}

// reservationBinds reports whether a gang whose walltime has some end may take only spare.
func (c *counter) reservationBinds(g *Gang, end Seconds) bool {
	return c.reservedFor != nil && c.reservedFor.Gang != g && end > c.backfillUntil
}

// left returns what the limit leaves to a gang of some queue, as queue.milliLeft does.
func (c *counter) left(q *queue, g *Gang, end Seconds, now bool, ended []*occupant) int64 {
	left, booked := c.limit-c.committed-c.downloading, c.booked
	if c.measure == runningJobs && q.counting.members[g.ID].committed > 0 {
		// More members make no further job.
		return 1
	}
	if d := q.ownDoubt(g); d != nil {
		left, booked = left+c.mostOf(d), booked-c.mostOf(d)
	}
	for _, o := range ended {
		if c.includes(o) {
			left += c.amountOf(o.members)
		}
	}
	if now {
		left = min(left, c.limit-booked)
	}
	if c.reservationBinds(g, end) {
		left = min(left, c.spare)
	}
	return left
}
