package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

const (
	// window is how many parts of a group wait in Nomad at a time, however many are still to run.
	window = 16
	// keptParts is how many parts that have succeeded stay in Nomad, for their logs.
	keptParts = 500
)

// DerivedJob is a derived job, or what is left of one.
type DerivedJob struct {
	jobspec.DerivedID
	*Gang
}

// Outcome is how the part has ended, or "" if it hasn't.
func (p DerivedJob) Outcome() record.Outcome {
	if p.Record != nil && p.Record.Phase == record.Done {
		return p.Record.Outcome
	}
	return ""
}

// Active reports whether the part waits or runs, and hasn't been told to stop.
func (p DerivedJob) Active() bool { return p.Outcome() == "" && p.Job != nil && !p.Job.Stop }

// Orders are what to do about a job's parts.
type Orders struct {
	Start       []DerivedStart
	Stop, Purge []jobspec.Key
	// Update has running parts that are to get the job's latest changes in place, and Then follows
	// once they all have.
	Update []DerivedStart
	Then   *Action
}

// DerivedStart registers a part. Replaces is its job, if it has one.
type DerivedStart struct {
	jobspec.DerivedID
	Rank     int
	Replaces *jobspec.Job
}

// Split starts the run of an Admissible job that runs as parts.
func (g *Gang) Split() *Action {
	r := g.EditRecord()
	r.Phase, r.DerivedJobs, r.Current = record.Split, &record.DerivedJobs{Token: g.NewPlan().Token}, record.Attempt{Started: g.Now}
	return &Action{Save: r}
}

// split is the life of the parent itself.
func (g *Gang) split() *Action {
	spec := g.Job.Spec
	switch {
	case g.Job.Stop:
		return g.cancelled()
	case g.Problem() != nil:
		return nil
	case spec.Kind == jobspec.Gang, !spec.Service() && spec.Fingerprint != g.Record.Fingerprint:
		return &Action{Save: g.fresh()}
	case spec.Service() && g.Job.Form == jobspec.Held:
		return &Action{Register: &JobVersion{Rewrite: DisableDeployments, From: g.Job}}
	}
	return nil
}

// NextForDerived returns what to do about the derived jobs of g, which may be nil. The action is on the
// parent, and comes first: the end of a derived job is recorded before anything can make Nomad forget it.
// wake is the first moment at which the answer may change with the same facts, or zero.
func (g *Gang) NextForDerived(derived []DerivedJob) (action *Action, orders Orders, wake time.Time) {
	if g == nil || g.Job == nil || g.Phase() != record.Split {
		return nil, Orders{Stop: activeKeys(derived)}, time.Time{}
	}
	if g.Problem() != nil {
		return nil, Orders{}, time.Time{}
	}
	groups := g.DerivedGroups()
	if !g.Job.Spec.Service() {
		action, orders = g.directBatch(groups, derived)
		return action, orders, time.Time{}
	}
	action, orders = g.directService(groups, derived)
	return action, orders, g.nextProgressDeadline(groups, derived)
}

// DerivedGroups returns what a valid job runs as, from the phase Split on.
func (g *Gang) DerivedGroups() []jobspec.DerivedGroup {
	family := g.Record.DerivedJobs
	groups := g.Job.Spec.DerivedGroups(family.Token)
	for i, group := range groups {
		if family.FirstTags != nil {
			groups[i].Tag = cmp.Or(family.FirstTags[group.RestartFingerprint], jobspec.DerivedTag(family.Token, group.RestartFingerprint))
		}
	}
	return groups
}

func activeKeys(parts []DerivedJob) []jobspec.Key {
	var keys []jobspec.Key
	for _, p := range parts {
		if p.Active() {
			keys = append(keys, p.Key())
		}
	}
	return keys
}

// RankOf returns a part's rank, or -1 if the job has no such member. current says that the part
// is of this run and version.
func RankOf(groups []jobspec.DerivedGroup, p jobspec.DerivedID) (rank int, current bool) {
	i := slices.IndexFunc(groups, func(group jobspec.DerivedGroup) bool { return group.Group == p.Group })
	if i < 0 || p.Number >= groups[i].Count {
		return -1, false
	}
	return groups[i].FirstRank + p.Number, groups[i].Tag == p.Tag
}

// AwaitsOutcomeOf reports whether the job has yet to record the end of a part, whose record must then stay.
func (g *Gang) AwaitsOutcomeOf(p jobspec.DerivedID) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split || g.Job.Spec.Service() {
		return false
	}
	rank, current := RankOf(g.DerivedGroups(), p)
	return g.Problem() != nil || current && !g.Record.DerivedJobs.Ended(rank)
}

// MayStartDerived reports whether a part may start. A registration that arrives late can make one that has
// already run, or is of an earlier run.
func (g *Gang) MayStartDerived(p jobspec.DerivedID) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split {
		return false
	}
	return g.Job.Spec.Service() || g.AwaitsOutcomeOf(p)
}

// room counts the parts that may still be started.
type room struct {
	total   int
	waiting map[string]int
}

func (g *Gang) room(parts []DerivedJob) *room {
	r := &room{total: g.Job.Spec.Options.MaxParallel, waiting: map[string]int{}}
	if r.total == 0 {
		r.total = 2 * jobspec.MaxIndependent
	}
	for _, p := range parts {
		if p.Active() {
			r.total--
			if p.Phase() != record.Running {
				r.waiting[p.Group]++
			}
		}
	}
	return r
}

func (r *room) take(group string) bool {
	if r.total <= 0 || r.waiting[group] >= window {
		return false
	}
	r.total, r.waiting[group] = r.total-1, r.waiting[group]+1
	return true
}

func (g *Gang) directBatch(groups []jobspec.DerivedGroup, parts []DerivedJob) (*Action, Orders) {
	var orders Orders
	var succeeded []jobspec.Key
	r, news, exists := g.EditRecord(), false, map[int]bool{}
	for _, p := range parts {
		rank, current := RankOf(groups, p.DerivedID)
		if !current || r.DerivedJobs.Ended(rank) && p.Active() {
			orders.Stop = append(orders.Stop, activeKeys([]DerivedJob{p})...)
			continue
		}
		exists[rank] = true
		if p.Outcome() != "" && !r.DerivedJobs.Ended(rank) {
			g.account(r, rank, p)
			news = true
		} else if p.Outcome() == record.Succeeded && p.Job != nil {
			succeeded = append(succeeded, p.Key())
		}
	}
	last := groups[len(groups)-1]
	if total := last.FirstRank + last.Count; total > 0 && r.DerivedJobs.Succeeded.Count()+r.DerivedJobs.Failed.Count() == total {
		return g.endFamily(r, total, parts), orders
	}
	if news {
		return &Action{Save: r}, orders
	}
	orders.Purge = succeeded[:max(0, len(succeeded)-keptParts)]
	room := g.room(parts)
	for _, group := range groups {
		for part := group.DerivedID; part.Number < group.Count; part.Number++ {
			if rank := group.FirstRank + part.Number; exists[rank] || r.DerivedJobs.Ended(rank) {
				continue
			} else if room.take(group.Group) {
				orders.Start = append(orders.Start, DerivedStart{DerivedID: part, Rank: rank})
			} else {
				break
			}
		}
	}
	return nil, orders
}

// account notes the end of a part, and why the first one failed.
func (g *Gang) account(r *record.Record, rank int, p DerivedJob) {
	if p.Outcome() == record.Succeeded {
		r.DerivedJobs.Succeeded.Add(rank)
		return
	}
	if r.DerivedJobs.Failed.Count() == 0 {
		r.Reason, r.Current.ExitCode = p.Record.Reason, p.Record.Current.ExitCode
		if g.Job.Spec.Kind == jobspec.Independent {
			r.Reason = fmt.Sprintf("rank %d (%s)", rank, r.Reason)
		}
	}
	r.DerivedJobs.Failed.Add(rank)
}

func (g *Gang) endFamily(r *record.Record, total int, parts []DerivedJob) *Action {
	ended := *g
	ended.Record = r
	failed := r.DerivedJobs.Failed.Count()
	switch {
	case failed == 0:
		return ended.End(record.Succeeded, "")
	case g.Job.Spec.Kind == jobspec.Launch && len(parts) == 1:
		return ended.End(parts[0].Outcome(), r.Reason)
	}
	return ended.End(record.Failed, fmt.Sprintf("%d of %d members failed; the first was %s", failed, total, r.Reason))
}
