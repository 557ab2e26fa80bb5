package sched

import "math"

// negligibleUsage is the usage, in GPU-seconds, below which an idle queue's history is dropped.
const negligibleUsage = 1e-3

// AdvanceUsage returns the Usage of a snapshot after what it holds has been held for some time.
func (c Config) AdvanceUsage(snapshot *Snapshot, elapsed Seconds) map[string]float64 {
	remaining := math.Exp2(-max(elapsed, 0) / c.HalfLife)
	usage := make(map[string]float64, len(snapshot.Usage))
	for name, used := range snapshot.Usage {
		if used*remaining >= negligibleUsage {
			usage[name] = used * remaining
		}
	}
	// What is held counts for the integral of the decay over the time that has passed.
	seconds := (1 - remaining) * c.HalfLife / math.Ln2
	held := heldByQueue(snapshot)
	c.addHeldByUser(held, snapshot)
	for name, milli := range held {
		if milli > 0 && seconds > 0 {
			usage[name] += toGPUs(milli) * seconds
		}
	}
	return usage
}

func heldByQueue(snapshot *Snapshot) map[string]int64 {
	held := map[string]int64{}
	for _, g := range snapshot.Gangs {
		if g.Phase != Waiting {
			held[g.Queue] += milliOf(g.Members)
		}
	}
	for _, other := range snapshot.Others {
		held[other.Queue] += other.milli()
	}
	held[DefaultQueue] += held[""]
	delete(held, "")
	return held
}

// QueueReport is the state of a queue, with all that lies below it. Amounts are in GPUs.
type QueueReport struct {
	Name   string `json:"name"`
	Parent string `json:"parent"`
	// Depth is 0 at the top.
	Depth       int      `json:"depth"`
	Quota       float64  `json:"quota"`
	Limit       *float64 `json:"limit"`
	Weight      float64  `json:"weight"`
	MaxPriority int      `json:"max_priority"`
	Namespaces  []string `json:"namespaces"`
	// Used is what is held now, Borrowed the part of it above the quota, and Unheld the part that
	// jobs without the hold have.
	Used     float64 `json:"used"`
	Borrowed float64 `json:"borrowed"`
	Unheld   float64 `json:"unheld"`
	// Running and Waiting count gangs, and Wanted is the least that the waiting ones need.
	Running int     `json:"running"`
	Waiting int     `json:"waiting"`
	Wanted  float64 `json:"wanted"`
	// Usage is decayed GPU time, in GPU-seconds. Share is its part, from 0 to 1, of the usage of
	// the queue and its siblings, and FairShare is the part that its weight is of theirs.
	Usage     float64 `json:"usage"`
	Share     float64 `json:"share"`
	FairShare float64 `json:"fair_share"`

	PolicyReport
}

// Report returns the state of every queue, in the order of the config.
func (c Config) Report(snapshot *Snapshot) []QueueReport {
	return c.ReportAfter(snapshot, Decision{})
}

// ReportAfter is Report, but counts no gang among a user's waiting jobs that a decision has left without a position.
func (c Config) ReportAfter(snapshot *Snapshot, last Decision) []QueueReport {
	tree, reports := newQueueTree(c, snapshot), make([]QueueReport, len(c.queues()))
	byQueue := map[*queue]*QueueReport{}
	for i, config := range c.queues() {
		q := tree.named(config.Name)
		reports[i], byQueue[q] = q.report(config), &reports[i]
	}
	update := func(name string, change func(*QueueReport)) {
		for q := tree.named(name); byQueue[q] != nil; q = q.parent {
			change(byQueue[q])
		}
	}
	tree.chargeAll(snapshot)
	for _, other := range snapshot.Others {
		update(other.Queue, func(r *QueueReport) { r.Unheld = toGPUs(toMilli(r.Unheld) + other.milli()) })
	}
	for _, g := range snapshot.Gangs {
		update(g.Queue, func(r *QueueReport) { r.count(g) })
	}
	for q, r := range byQueue {
		r.Used, r.Borrowed = toGPUs(q.booked), toGPUs(q.borrowed())
		r.PolicyReport = tree.reportPolicy(c, q, snapshot, last)
	}
	return reports
}

// chargeAll charges all that is held in a snapshot, as if none of it were leaving.
func (t *queueTree) chargeAll(snapshot *Snapshot) {
	t.chargeOthers(snapshot.Others)
	for _, g := range snapshot.Gangs {
		if g.Phase != Waiting {
			t.named(g.Queue).charge(g, g.Members, 1, 1)
		}
	}
}

// chargeOthers leaves out those without GPUs, which are in no queue.
func (t *queueTree) chargeOthers(others []Other) {
	for i := range others {
		if other := &others[i]; len(other.GPUs) > 0 {
			t.named(other.Queue).charge(nil, []Member{other.Member}, 1, 1)
		}
	}
}

func (q *queue) report(config Queue) QueueReport {
	r := QueueReport{
		Name: q.name, Parent: config.Parent, Quota: toGPUs(q.quota), Limit: config.Limit, Weight: q.weight,
		MaxPriority: config.MaxPriority, Namespaces: append([]string{}, config.Namespaces...), Usage: q.usage,
	}
	for above := q.parent; above.parent != nil; above = above.parent {
		r.Depth++
	}
	var usage, weight float64
	for _, sibling := range q.parent.children {
		usage, weight = usage+sibling.usage, weight+sibling.weight
	}
	r.FairShare = q.weight / weight
	if usage > 0 {
		r.Share = q.usage / usage
	}
	return r
}

func (r *QueueReport) count(g *Gang) {
	switch g.Phase {
	case Active:
		r.Running++
	case Waiting:
		r.Waiting++
		wanted := toMilli(r.Wanted)
		for i := range g.Groups {
			wanted += int64(g.Groups[i].minMembers() * g.Groups[i].MemberMilli())
		}
		r.Wanted = toGPUs(wanted)
	case Stopping:
	}
}
