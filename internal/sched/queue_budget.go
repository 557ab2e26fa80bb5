package sched

// budget is the most that a gang may take under all limits of its queues and its owner. Equal budgets
// compare as equal, so rooms can remember what fits in one.
type budget struct {
	milli, cpu, memory int64
	// noJobs says that the owner may run no further job.
	noJobs bool
	// models is nil if any GPU model will do.
	models *modelBudget
}

// noLimits is the budget that covers every gang.
var noLimits = budget{milli: unlimited, cpu: unlimited, memory: unlimited}

// covers reports whether the budget is enough for the fewest members of an alternative. Only a plan
// tells whether the limits on models are.
func (b budget) covers(alt *alternative) bool {
	return alt.milli <= b.milli && alt.cpu <= b.cpu && alt.memory <= b.memory && !b.noJobs
}

// mayCover reports whether the budget covers the smallest alternative of a demand.
func (b budget) mayCover(d *demand) bool {
	return d.milli <= b.milli && d.cpu <= b.cpu && d.memory <= b.memory && !b.noJobs
}

// enoughFor returns how many of some further members the budget covers, whatever their models.
func (b budget) enoughFor(members int, sh *shape) int {
	return enoughFor(enoughFor(enoughFor(members, b.milli, sh.milli), b.cpu, sh.cpu), b.memory, sh.resources.Memory)
}

func (b budget) onAnyModel() budget {
	b.models = nil
	return b
}

// spendable returns a copy on which spend may be called.
func (b budget) spendable() budget {
	if b.models != nil {
		b.models = new(*b.models)
	}
	return b
}

// spend takes a member out of the budget if the sign is 1, and gives it back if it is -1.
func (b *budget) spend(c *cluster, m *Member, sign int64) {
	b.milli -= sign * m.milli()
	b.cpu -= sign * countedCPU(m.Resources, c.mostCoreCPU)
	b.memory -= sign * m.Resources.Memory
	if b.models != nil {
		b.models.spend(m, sign)
	}
}

// allows reports whether the budget is enough for some members, on the GPUs that they have.
func (b budget) allows(c *cluster, members ...Member) bool {
	b = b.spendable()
	for i := range members {
		b.spend(c, &members[i], 1)
	}
	return min(b.milli, b.cpu, b.memory) >= 0 && !b.noJobs && (b.models == nil || !b.models.overspent())
}

// countedCPU is what counts against a limit on CPU. A reserved core counts as the cluster's fastest, so
// that a gang needs the same wherever it runs.
func countedCPU(r Resources, mostCoreCPU int64) int64 { return r.CPU + r.Cores*mostCoreCPU }

// budget returns what the gang may take now.
func (w *waiter) budget() budget { return w.queue.budget(w.Gang, w.end).inPool(w) }

// budgetSoon returns what the gang may take once the members that are leaving have exited.
func (w *waiter) budgetSoon() budget { return w.queue.budgetSoon(w.Gang).inPool(w) }

// budget returns what a gang of the queue may take now, given the end of its walltime.
func (q *queue) budget(g *Gang, end Seconds) budget { return q.budgetAt(g, end, true) }

// budgetSoon returns what a gang may take, whatever its walltime, once the members that are leaving have exited.
func (q *queue) budgetSoon(g *Gang) budget { return q.budgetAt(g, forever, false) }

// budgetAt returns what a gang with some end may take, either now or once the members that are leaving
// and some ended occupants are gone. A nil queue has no limits.
func (q *queue) budgetAt(g *Gang, end Seconds, now bool, ended ...*occupant) budget {
	milli, _ := q.milliLeft(end, now, ended...)
	if own := q.ownDoubt(g); own != nil {
		milli = min(milli+own.milli, q.lowestLimit().limit)
	}
	return q.budgetOf(g, milli, func(c *counter) int64 { return c.left(q, g, end, now, ended) })
}

// wholeBudget returns what a gang may take if nothing else runs.
func (q *queue) wholeBudget(g *Gang) budget {
	return q.budgetOf(g, q.lowestLimit().limit, func(c *counter) int64 { return c.limit })
}

// unreservedBudget returns what the limits leave to a gang, whatever is reserved of them.
func (q *queue) unreservedBudget(g *Gang) budget {
	return q.budgetOf(g, max(q.belowLimit(), 0), func(c *counter) int64 { return c.limit - c.committed })
}

// budgetOf puts a budget together from the milli that the queues' limits leave, and what each counter does.
func (q *queue) budgetOf(g *Gang, milli int64, leftOf func(*counter) int64) budget {
	b := noLimits
	b.milli = milli
	if q == nil || q.counting == nil {
		return b
	}
	models := q.counting.models.noLimits()
	for _, c := range q.countersOf(g) {
		if c.limit == unlimited {
			continue
		}
		switch left := max(leftOf(c), 0); c.measure {
		case allGPUs:
			b.milli = min(b.milli, left)
		case cpu:
			b.cpu = min(b.cpu, left)
		case memory:
			b.memory = min(b.memory, left)
		case runningJobs:
			b.noJobs = b.noJobs || left == 0
		case modelGPUs:
			models.left[c.index] = min(models.left[c.index], left)
		case poolGPUs:
		}
	}
	b.models = q.counting.models.shared(models)
	return b
}
