package loop

import (
	"fmt"
	"math"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// checkMove refuses to move a job to the queue of a description if that, or a queue above it,
// would then hold more than its limit, or could never start the job. A limit that applied to the
// job before is no obstacle.
func (u *updates) checkMove(j *state.Job, d *state.Description) error {
	// The last cycle's snapshot lacks the admissions and the updates that have been made since.
	s, config := u.decider.newSnapshot(), u.jobs.Config.Sched
	before, unmoved := config.Report(s), *s
	unmoved.Gangs = slices.Clone(s.Gangs)
	var holder *sched.Gang
	for i, gang := range s.Gangs {
		if other := u.decider.job(gang.ID); other != nil && (other == j || u.jobs.Parent(other) == j) {
			s.Gangs[i] = new(*gang)
			s.Gangs[i].Queue = d.Gang.Queue
			if gang.Phase != sched.Waiting {
				holder = s.Gangs[i]
			}
		}
	}
	after := config.Report(s)
	limitedBefore, least := queueChain(before, j.Description.Gang.Queue), leastGPUs(d)
	for _, i := range queueChain(after, d.Gang.Queue) {
		switch q, moved := after[i], after[i].Used-before[i].Used; {
		case q.Limit == nil || slices.Contains(limitedBefore, i):
		case moved > 0 && q.Used > *q.Limit:
			return Refusal(fmt.Sprintf("job %s holds %.6g GPUs, and queue %q already holds %g of its limit of %g",
				j.Key, moved, q.Name, before[i].Used, *q.Limit))
		case least > *q.Limit:
			return Refusal(fmt.Sprintf("job %s needs %g GPUs, and could never start under the limit of %g of queue %q", j.Key, least, *q.Limit, q.Name))
		}
	}
	if holder != nil {
		if passed := config.LimitPassed(&unmoved, s, holder); passed != "" {
			return Refusal(fmt.Sprintf("job %s can't move to queue %q: %s", j.Key, d.Gang.Queue, passed))
		}
	}
	if never := u.neverWithinLimits(j, d); never != "" && u.neverWithinLimits(j, j.Description) == "" {
		return Refusal(fmt.Sprintf("job %s can't move to queue %q: it %s", j.Key, d.Gang.Queue, never))
	}
	return nil
}

// neverWithinLimits says why the policy of a description's queue would never let the job start, or one of its
// independent members. It returns "" if that isn't so.
func (u *updates) neverWithinLimits(j *state.Job, d *state.Description) string {
	gang := d.Gang
	gang.Owner = j.ShownOwner().User
	if len(gang.Groups) == 0 {
		return ""
	}
	if !d.Spec.Options.Independent {
		return u.decider.scheduler.NeverWithinLimits(d.Cluster.Sched, gang)
	}
	for _, group := range d.Gang.Groups {
		group.Count, group.Min = min(group.Count, 1), 0
		gang.Groups = []sched.Group{group}
		if never := u.decider.scheduler.NeverWithinLimits(d.Cluster.Sched, gang); never != "" {
			return never
		}
	}
	return ""
}

// queueChain returns the indexes of a queue and of those above it. Parents come before their children.
func queueChain(queues []sched.QueueReport, name string) (chain []int) {
	for i, q := range slices.Backward(queues) {
		if q.Name == name {
			chain, name = append(chain, i), q.Parent
		}
	}
	return chain
}

// leastGPUs is the least that a job must be allowed to hold: its smallest gang, or its largest
// independent member.
func leastGPUs(d *state.Description) float64 {
	total := 0
	for _, group := range d.Gang.Groups {
		if len(group.Variants) == 0 || group.Count == 0 {
			continue
		}
		member := math.MaxInt
		for _, variant := range group.Variants {
			milli := 0
			for _, share := range variant.Shares {
				milli += share.Milli
			}
			member = min(member, milli)
		}
		switch {
		case d.Spec.Options.Independent:
			total = max(total, member)
		case group.Min > 0:
			total += member * group.Min
		default:
			total += member * group.Count
		}
	}
	return float64(total) / names.WholeGPU
}
