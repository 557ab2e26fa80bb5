package sched

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// queueUser is one user of one queue during a decision. The gangs without a known owner are one user.
type queueUser struct {
	name  string
	queue *queue
	// above is the same user in the queue above, or nil if no queue from there up counts users.
	above *queueUser
	// gpus and jobs count what the user has in and below the queue, with or without a limit.
	gpus, jobs *counter
	// allCounters has those two, those of above, and then the queues' own.
	allCounters []*counter

	// inLine names the jobs that have had their turn and wait, of which there may be mostInLine.
	inLine     []string
	mostInLine int

	// The rest is for fair share. usage is decayed GPU time, in GPU-seconds. waiting and projected are as in turns.
	usage     float64
	waiting   []*waiter
	projected int64
}

// user returns a user of a queue that counts them, and makes one if there is none.
func (q *queue) user(name string) *queueUser {
	u := q.users[name]
	if u != nil {
		return u
	}
	limits := q.policy.limitsOf(name)
	u = &queueUser{name: name, queue: q, mostInLine: *cmp.Or(limits.Waiting, new(math.MaxInt))}
	u.gpus = &counter{measure: allGPUs, queue: q, user: u, limit: unlimited}
	u.jobs = &counter{measure: runningJobs, queue: q, user: u, limit: unlimited}
	if limits.GPUs != nil {
		u.gpus.limit = toMilli(*limits.GPUs)
	}
	if limits.Running != nil {
		u.jobs.limit = min(int64(*limits.Running), unlimited)
	}
	if q.parent.countsUsers {
		u.above = q.parent.user(name)
	}
	for each := u; each != nil; each = each.above {
		u.allCounters = append(u.allCounters, each.jobs, each.gpus)
	}
	u.allCounters = append(u.allCounters, q.counters...)
	q.users[name] = u
	return u
}

// userUsageKey is the key of a user's GPU time in Snapshot.Usage. No user's name has a line break.
func userUsageKey(queue, user string) string { return queue + "\n" + user }

// userOfUsageKey is the inverse of userUsageKey.
func userOfUsageKey(key string) (queue, user string, ok bool) { return strings.Cut(key, "\n") }

// addHeldByUser adds, by userUsageKey, the milli of each user in the queues that are fair to them.
func (c Config) addHeldByUser(held map[string]int64, snapshot *Snapshot) {
	if !slices.ContainsFunc(c.Queues, func(q Queue) bool { return q.UserFairShare }) {
		return
	}
	fair := map[string]bool{}
	for _, q := range c.Queues {
		fair[q.Name] = q.UserFairShare || fair[q.Parent]
	}
	for _, g := range snapshot.Gangs {
		if queue := cmp.Or(g.Queue, DefaultQueue); g.Phase != Waiting && fair[queue] {
			held[userUsageKey(queue, g.Owner)] += milliOf(g.Members)
		}
	}
}

// line returns the gangs that the waiter keeps its order with: those of its queue or, with fair share
// between users, those of its owner there.
func (w *waiter) line() *[]*waiter {
	if w.queue.fairToUsers {
		return &w.user.waiting
	}
	return &w.queue.waiting
}

// nextOfUsers returns the gang whose turn it is in a queue that is fair to its users, or nil. It orders
// users as compare orders queues.
func (t *queueTree) nextOfUsers(q *queue) *waiter {
	weightedUsage := func(w *waiter) float64 {
		return w.user.usage + toGPUs(w.user.gpus.committed+w.user.projected)*t.assumedRunTime
	}
	var best *waiter
	for _, u := range q.users {
		if len(u.waiting) == 0 {
			continue
		}
		w := u.waiting[0]
		if best == nil || cmp.Or(cmp.Compare(best.Priority, w.Priority), cmp.Compare(best.seniority, w.seniority),
			cmp.Compare(weightedUsage(w), weightedUsage(best)), byPriorityAndAge(w.Gang, best.Gang)) < 0 {
			best = w
		}
	}
	return best
}

// waitingJob names the job that the gang counts as against a limit on waiting jobs.
func (g *Gang) waitingJob() string { return cmp.Or(g.Parent, g.ID) }

// keepOutOfLine is the whole turn of a gang whose owner has as many jobs waiting before it as a queue allows.
func keepOutOfLine(tx *transaction, w *waiter) bool {
	for u := w.user; u != nil && !w.hasVictims; u = u.above {
		if len(u.inLine) >= u.mostInLine && !slices.Contains(u.inLine, w.waitingJob()) && tx.empty.fits(w) {
			save(tx, &w.outOfLine)
			w.outOfLine = u
			tx.addBlocked(w)
			return true
		}
	}
	return false
}

// takePlaceInLine counts a gang that goes on waiting against its owner's limits. One that could never
// start takes no place, or it would keep the others out for good.
func (tx *transaction) takePlaceInLine(w *waiter) {
	for u := w.user; u != nil; u = u.above {
		if u.mostInLine < math.MaxInt && !slices.Contains(u.inLine, w.waitingJob()) && tx.empty.fits(w) {
			save(tx, &u.inLine)
			u.inLine = append(u.inLine, w.waitingJob())
		}
	}
}
