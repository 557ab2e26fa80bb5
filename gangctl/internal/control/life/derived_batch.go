package life

import (
	"fmt"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// nextForBatch records the outcomes of a batch job's derived jobs, registers the next ones, and ends the
// parent after the last.
func (g *Gang) nextForBatch(groups []jobspec.DerivedGroup, derived []DerivedJob) (*Action, Orders) {
	var orders Orders
	var succeeded []jobspec.Key
	r, recorded, exists := g.EditRecord(), false, map[int]bool{}
	for _, d := range derived {
		rank, current := RankOf(groups, d.DerivedID)
		if !current || r.DerivedJobs.Ended(rank) && d.Active() {
			orders.Stop = append(orders.Stop, activeKeys([]DerivedJob{d})...)
			continue
		}
		exists[rank] = true
		if d.Outcome() != "" && !r.DerivedJobs.Ended(rank) {
			g.recordOutcome(r, rank, d)
			recorded = true
		} else if d.Outcome() == record.Succeeded && d.Job != nil {
			succeeded = append(succeeded, d.Key())
		}
	}
	recorded = g.failDoomedMembers(r, exists) || recorded
	last := groups[len(groups)-1]
	if total := last.FirstRank + last.Count; total > 0 && r.DerivedJobs.Succeeded.Count()+r.DerivedJobs.Failed.Count() == total {
		return g.endParent(r, total, derived), orders
	}
	if recorded {
		return &Action{Save: r}, orders
	}
	orders.Purge = succeeded[:max(0, len(succeeded)-maxKeptSucceeded)]
	budget, earlier := g.startBudget(derived), g.unsettledArrays()
	for _, group := range groups {
		for id := group.DerivedID; id.Number < group.Count; id.Number++ {
			rank := group.FirstRank + id.Number
			if exists[rank] || r.DerivedJobs.Ended(rank) || g.awaitedArray(earlier, rank) != nil {
				continue
			}
			if !budget.take(group.Group) {
				break
			}
			orders.Start = append(orders.Start, DerivedStart{DerivedID: id, Rank: rank})
		}
	}
	return nil, orders
}

// recordOutcome notes in the parent's record how a derived job has ended, and why the first one failed.
func (g *Gang) recordOutcome(r *record.Record, rank int, d DerivedJob) {
	if d.Outcome() == record.Succeeded {
		r.DerivedJobs.Succeeded.Add(rank)
		return
	}
	if r.DerivedJobs.Failed.Count() == 0 {
		r.Reason, r.Current.ExitCode = d.Record.Reason, d.Record.Current.ExitCode
		if g.Job.Spec.Kind == jobspec.Independent {
			r.Reason = fmt.Sprintf("rank %d (%s)", g.Job.Spec.ArrayIndex(rank), r.Reason)
		}
	}
	r.DerivedJobs.Failed.Add(rank)
	r.DerivedJobs.ExitCodes.Add(rank, d.Record.Current.ExitCode, g.Job.Spec.Size())
}

// endParent ends the run of a parent, all of whose derived jobs have ended.
func (g *Gang) endParent(r *record.Record, total int, derived []DerivedJob) *Action {
	ended := *g
	ended.Record = r
	failed := r.DerivedJobs.Failed.Count()
	switch {
	case failed == 0:
		return ended.End(record.Succeeded, "")
	case g.Job.Spec.Kind == jobspec.Launch && len(derived) == 1:
		return ended.End(derived[0].Outcome(), r.Reason)
	}
	return ended.End(record.Failed, fmt.Sprintf("%d of %d members failed; the first was %s", failed, total, r.Reason))
}

// FailedMember is a member of an array that has failed. ExitCode is 0 if it has none, or if that isn't known.
type FailedMember struct{ Index, ExitCode int }

// FailedMembers returns those of an array, in the order of their indexes. It returns nil for any other job, and
// once Nomad no longer has the jobspec that ran.
func (g *Gang) FailedMembers() []FailedMember {
	r := g.Record
	if r == nil || r.DerivedJobs == nil || g.Job == nil || g.Job.Spec == nil || !g.Job.Spec.IsArray() || g.Job.Spec.Fingerprint != r.Fingerprint {
		return nil
	}
	var failed []FailedMember
	for rank := range r.DerivedJobs.Failed.All() {
		failed = append(failed, FailedMember{Index: g.Job.Spec.ArrayIndex(rank), ExitCode: r.DerivedJobs.ExitCodes.Of(rank)})
	}
	return failed
}
