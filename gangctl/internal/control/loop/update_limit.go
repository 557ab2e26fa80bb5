package loop

import (
	"fmt"
	"math"
	"slices"
	"time"

	"caravan/internal/names"
	"caravan/internal/sched"
)

// checkMove refuses to move a job to the queue of a description if that, or a queue above it,
// would then hold more than its limit, or could never start the job. A limit that applied to the
// job before is no obstacle.
func (c *Controller) checkMove(g *gang, d *description) error {
	// The last cycle's snapshot lacks the admissions and the updates that have been made since.
	s := c.newSnapshot(time.Now(), nil)
	before := c.config.Sched.Report(&s.Snapshot)
	for _, described := range s.Gangs {
		if other := s.gangs[described.ID]; other == g || c.parent(other) == g {
			described.Queue = d.gang.Queue
		}
	}
	after := c.config.Sched.Report(&s.Snapshot)
	limitedBefore, least := queueChain(before, c.describe(g).gang.Queue), leastGPUs(d)
	for _, i := range queueChain(after, d.gang.Queue) {
		switch q, moved := after[i], after[i].Used-before[i].Used; {
		case q.Limit == nil || slices.Contains(limitedBefore, i):
		case moved > 0 && q.Used > *q.Limit:
			return Refusal(fmt.Sprintf("job %s holds %.6g GPUs, and queue %q already holds %g of its limit of %g",
				g.key, moved, q.Name, before[i].Used, *q.Limit))
		case least > *q.Limit:
			return Refusal(fmt.Sprintf("job %s needs %g GPUs, and could never start under the limit of %g of queue %q", g.key, least, *q.Limit, q.Name))
		}
	}
	return nil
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
func leastGPUs(d *description) float64 {
	total := 0
	for _, group := range d.gang.Groups {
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
		case d.spec.Options.Independent:
			total = max(total, member)
		case group.Min > 0:
			total += member * group.Min
		default:
			total += member * group.Count
		}
	}
	return float64(total) / names.WholeGPU
}
