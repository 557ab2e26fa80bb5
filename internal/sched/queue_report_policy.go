package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// PolicyReport is a queue's policy, and how much of it is used. It leaves out what the queue doesn't set.
type PolicyReport struct {
	// The walltimes and UserFairShare may come from a queue above.
	DefaultWalltime Seconds `json:"default_walltime_seconds,omitempty"`
	MaxWalltime     Seconds `json:"max_walltime_seconds,omitempty"`
	UserFairShare   bool    `json:"user_fair_share,omitempty"`

	CPU      *LimitReport  `json:"cpu_mhz,omitempty"`
	Memory   *LimitReport  `json:"memory_mib,omitempty"`
	Models   []ModelReport `json:"models,omitempty"`
	EachUser UserLimits    `json:"each_user,omitzero"`
	// Users has those with gangs, recent GPU time or limits of their own, if the queue limits users or is fair to them.
	Users []UserReport `json:"users,omitempty"`
}

// LimitReport is a limit on CPU or memory.
type LimitReport struct {
	Limit int64 `json:"limit"`
	Used  int64 `json:"used"`
}

// ModelReport is a ModelShare and its use, in GPUs.
type ModelReport struct {
	Name string `json:"name"`
	// Matches has the cluster's models that the name stands for.
	Matches []string `json:"matches"`
	Quota   float64  `json:"quota"`
	Limit   *float64 `json:"limit"`
	Used    float64  `json:"used"`
}

// UserReport is what one user has in and below a queue.
type UserReport struct {
	// Name is "" for the gangs without a known owner. Hidden says that it was taken out for a reader.
	Name   string     `json:"name"`
	Hidden bool       `json:"hidden,omitempty"`
	Limits UserLimits `json:"limits,omitzero"`
	GPUs   float64    `json:"gpus"`
	// Running and Waiting count as those of UserLimits do.
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// RecentGPUHours is the decayed time that fair share goes by, and Share its part, from 0 to 1, of all users'.
	RecentGPUHours float64 `json:"recent_gpu_hours"`
	Share          float64 `json:"share"`
}

// reportPolicy needs a queue to which all of the snapshot has been charged.
func (t *queueTree) reportPolicy(c Config, q *queue, snapshot *Snapshot, last Decision) PolicyReport {
	walltimes := c.Walltimes(q.name)
	r := PolicyReport{DefaultWalltime: walltimes.Default, MaxWalltime: walltimes.Max, UserFairShare: q.fairToUsers}
	if q.counting == nil {
		return r
	}
	for _, each := range q.counters {
		switch {
		case each.queue == q && each.measure == cpu:
			r.CPU = &LimitReport{each.limit, each.booked}
		case each.queue == q && each.measure == memory:
			r.Memory = &LimitReport{each.limit, each.booked}
		}
	}
	for _, m := range q.policy.Models {
		r.Models = append(r.Models, q.reportModel(m))
	}
	if q.policy.limitsUsers() || q.fairToUsers && q.takesGangs() {
		r.EachUser, r.Users = q.policy.EachUser, t.reportUsers(q, snapshot, last)
	}
	return r
}

func (q *queue) reportModel(m ModelShare) ModelReport {
	table := q.counting.models
	r, index := ModelReport{Name: m.Name, Matches: []string{}, Quota: m.Quota, Limit: m.Limit}, table.indexOf(m.Name)
	for i := range table.nodes {
		for _, gpu := range table.nodes[i].GPUs {
			if table.model(gpu.Model).hasName(index) && !slices.Contains(r.Matches, gpu.Model) {
				r.Matches = append(r.Matches, gpu.Model)
			}
		}
	}
	slices.Sort(r.Matches)
	for _, c := range q.counters {
		if c.queue == q && (c.measure == modelGPUs && c.index == index || c.measure == poolGPUs && table.pools[c.index] == index) {
			r.Used = max(r.Used, toGPUs(c.booked))
		}
	}
	return r
}

func (t *queueTree) reportUsers(q *queue, snapshot *Snapshot, last Decision) []UserReport {
	const secondsPerHour = 3600
	usage, total := map[string]float64{}, 0.0
	for _, key := range slices.Sorted(maps.Keys(snapshot.Usage)) {
		if name, user, ok := userOfUsageKey(key); ok && t.named(name).fairToUsers && q.contains(t.named(name)) {
			usage[q.user(user).name] += snapshot.Usage[key]
			total += snapshot.Usage[key]
		}
	}
	for name := range q.policy.Users {
		q.user(name)
	}
	waiting, seen := map[string]int{}, map[string]bool{}
	for _, g := range snapshot.Gangs {
		if job := g.waitingJob(); g.Phase == Waiting && q.contains(t.named(g.Queue)) && !seen[job] && !last.leavesOutOfLine(g) {
			waiting[g.Owner]++
			seen[job] = true
		}
	}
	var reports []UserReport
	for _, name := range slices.Sorted(maps.Keys(q.users)) {
		u := q.users[name]
		reports = append(reports, UserReport{
			Name: name, Limits: q.policy.limitsOf(name), GPUs: toGPUs(u.gpus.booked), Running: int(u.jobs.booked), Waiting: waiting[name],
			RecentGPUHours: usage[name] / secondsPerHour, Share: usage[name] / cmp.Or(total, 1),
		})
	}
	return reports
}

func (d Decision) leavesOutOfLine(g *Gang) bool {
	wait, waits := d.Waits()[g.ID]
	return waits && wait.Position == 0
}

// borrowed returns the milli that the queue holds above its quotas.
func (q *queue) borrowed() (milli int64) {
	if q.pools == nil {
		return max(q.booked-q.quota, 0)
	}
	for _, c := range q.pools {
		milli += max(c.booked-c.quota, 0)
	}
	return milli
}

// LimitPassed names a limit of a queue's policy that is passed in one snapshot, and by more than in another
// that has the same gangs in other queues. It returns "" if there is none.
func (c Config) LimitPassed(before, after *Snapshot, moved *Gang) string {
	was, is := newQueueTree(c, before), newQueueTree(c, after)
	was.chargeAll(before)
	is.chargeAll(after)
	earlier := was.named(moved.Queue).countersOf(moved)
	for i, each := range is.named(moved.Queue).countersOf(moved) {
		if each.booked > each.limit && each.booked > earlier[i].booked {
			return fmt.Sprintf("that would make %s, above %s", each.text(each.booked), each.limitText())
		}
	}
	return ""
}

// NeverWithinLimits says why a limit of its queue's policy would never let a gang start on some nodes, or
// returns "".
func (s *Scheduler) NeverWithinLimits(nodes []Node, g Gang) string {
	g.Phase, g.Members = Waiting, nil
	c := s.Clone().newCycle(&Snapshot{Nodes: nodes, Gangs: []*Gang{&g}})
	w := newWaiter(c, &g, lastOutcome{})
	if w.demand.levelErr != nil || c.empty.fitsAllInService(&w) {
		return ""
	}
	return c.neverWithinCounters(&w)
}
