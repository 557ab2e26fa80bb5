package life

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const (
	// window is how many parts of a group wait in Nomad at a time, however many are still to run.
	window = 16
	// keptParts is how many parts that have succeeded stay in Nomad, for their logs.
	keptParts = 500
)

// Part is a derived job, or what is left of one.
type Part struct {
	jobspec.Part
	*Gang
}

// Outcome is how the part has ended, or "" if it hasn't.
func (p Part) Outcome() report.State {
	if p.Record != nil && p.Record.Phase == record.Done {
		return p.Record.Outcome
	}
	return ""
}

// Active reports whether the part waits or runs, and hasn't been told to stop.
func (p Part) Active() bool { return p.Outcome() == "" && p.Job != nil && !p.Job.Stop }

// Orders are what to do about a job's parts.
type Orders struct {
	Start       []Start
	Stop, Purge []jobspec.Key
	// Update has running parts that are to get the job's latest changes in place, and Then follows
	// once they all have.
	Update []Start
	Then   *Action
}

// Start registers a part. Replaces is its job, if it has one.
type Start struct {
	jobspec.Part
	Rank     int
	Replaces *jobspec.Job
}

// Split starts the run of an Admissible job that runs as parts.
func (g *Gang) Split() *Action {
	r := g.Edit()
	r.Phase, r.Family, r.Current = record.Split, &record.Family{Token: g.NewPlan().Token}, record.Attempt{Started: g.Now}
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
	case spec.Kind == jobspec.Gang, !spec.Service() && spec.Fingerprint != g.Record.Spec:
		return &Action{Save: g.fresh()}
	case spec.Service() && g.Job.Form == jobspec.Held:
		return &Action{Register: spec.Park}
	}
	return nil
}

// Direct returns what to do about the parts of a job. The action comes first: the end of a part
// is recorded before anything can make Nomad forget it.
func (g *Gang) Direct(parts []Part) (*Action, Orders) {
	if g == nil || g.Job == nil || g.Phase() != record.Split {
		return nil, Orders{Stop: activeKeys(parts)}
	}
	if g.Problem() != nil {
		return nil, Orders{}
	}
	groups := g.PartGroups()
	if g.Job.Spec.Service() {
		return g.directService(groups, parts)
	}
	return g.directBatch(groups, parts)
}

// PartGroups returns what a valid job runs as, from the phase Split on.
func (g *Gang) PartGroups() []jobspec.PartGroup {
	family := g.Record.Family
	groups := g.Job.Spec.PartGroups(family.Token)
	for i, group := range groups {
		if family.FirstTags != nil {
			groups[i].Tag = cmp.Or(family.FirstTags[group.Essence], jobspec.Tag(family.Token, group.Essence))
		}
	}
	return groups
}

func activeKeys(parts []Part) []jobspec.Key {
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
func RankOf(groups []jobspec.PartGroup, p jobspec.Part) (rank int, current bool) {
	i := slices.IndexFunc(groups, func(group jobspec.PartGroup) bool { return group.Group == p.Group })
	if i < 0 || p.Number >= groups[i].Count {
		return -1, false
	}
	return groups[i].First + p.Number, groups[i].Tag == p.Tag
}

// Awaits reports whether the job has yet to record the end of a part, whose record must then stay.
func (g *Gang) Awaits(p jobspec.Part) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split || g.Job.Spec.Service() {
		return false
	}
	rank, current := RankOf(g.PartGroups(), p)
	return g.Problem() != nil || current && !g.Record.Family.Ended(rank)
}

// Wants reports whether a part may start. A registration that arrives late can make one that has
// already run, or is of an earlier run.
func (g *Gang) Wants(p jobspec.Part) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split {
		return false
	}
	return g.Job.Spec.Service() || g.Awaits(p)
}

// room counts the parts that may still be started.
type room struct {
	total   int
	waiting map[string]int
}

func (g *Gang) room(parts []Part) *room {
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

func (g *Gang) directBatch(groups []jobspec.PartGroup, parts []Part) (*Action, Orders) {
	var orders Orders
	var succeeded []jobspec.Key
	r, news, exists := g.Edit(), false, map[int]bool{}
	for _, p := range parts {
		rank, current := RankOf(groups, p.Part)
		if !current || r.Family.Ended(rank) && p.Active() {
			orders.Stop = append(orders.Stop, activeKeys([]Part{p})...)
			continue
		}
		exists[rank] = true
		if p.Outcome() != "" && !r.Family.Ended(rank) {
			g.account(r, rank, p)
			news = true
		} else if p.Outcome() == report.Succeeded && p.Job != nil {
			succeeded = append(succeeded, p.Key())
		}
	}
	last := groups[len(groups)-1]
	if total := last.First + last.Count; total > 0 && r.Family.Succeeded.Count()+r.Family.Failed.Count() == total {
		return g.endFamily(r, total, parts), orders
	}
	if news {
		return &Action{Save: r}, orders
	}
	orders.Purge = succeeded[:max(0, len(succeeded)-keptParts)]
	room := g.room(parts)
	for _, group := range groups {
		for part := group.Part; part.Number < group.Count; part.Number++ {
			if rank := group.First + part.Number; exists[rank] || r.Family.Ended(rank) {
				continue
			} else if room.take(group.Group) {
				orders.Start = append(orders.Start, Start{Part: part, Rank: rank})
			} else {
				break
			}
		}
	}
	return nil, orders
}

// account notes the end of a part, and why the first one failed.
func (g *Gang) account(r *record.Record, rank int, p Part) {
	if p.Outcome() == report.Succeeded {
		r.Family.Succeeded.Add(rank)
		return
	}
	if r.Family.Failed.Count() == 0 {
		r.Reason, r.Current.ExitCode = p.Record.Reason, p.Record.Current.ExitCode
		if g.Job.Spec.Kind == jobspec.Independent {
			r.Reason = fmt.Sprintf("rank %d (%s)", rank, r.Reason)
		}
	}
	r.Family.Failed.Add(rank)
}

func (g *Gang) endFamily(r *record.Record, total int, parts []Part) *Action {
	ended := *g
	ended.Record = r
	failed := r.Family.Failed.Count()
	switch {
	case failed == 0:
		return ended.End(report.Succeeded, "")
	case g.Job.Spec.Kind == jobspec.Launch && len(parts) == 1:
		return ended.End(parts[0].Outcome(), r.Reason)
	}
	return ended.End(report.Failed, fmt.Sprintf("%d of %d members failed; the first was %s", failed, total, r.Reason))
}
