package life

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

const (
	// maxWaitingPerGroup is how many derived jobs of a group wait in Nomad at a time, however many are still
	// to run.
	maxWaitingPerGroup = 16
	// maxKeptSucceeded is how many derived jobs that have succeeded stay in Nomad, for their logs.
	maxKeptSucceeded = 500
)

// DerivedJob is one of the jobs that a parent runs as. Its Job is nil if Nomad has collected it.
type DerivedJob struct {
	jobspec.DerivedID
	*Gang
	// Admitting says that an admission is being written, and SaveInDoubt that a save of the record may yet arrive.
	Admitting, SaveInDoubt bool
	// Taking is the later task in a record that is being saved, or nil.
	Taking *record.LaterTask
}

// Outcome returns how the derived job has ended, or "" if it hasn't.
func (d DerivedJob) Outcome() record.Outcome {
	if d.Record != nil && d.Record.Phase == record.Done {
		return d.Record.Outcome
	}
	return ""
}

// Active reports whether the derived job waits or runs, and hasn't been told to stop.
func (d DerivedJob) Active() bool { return d.Outcome() == "" && d.Job != nil && !d.Job.Stop }

// Orders says what to do about a parent's derived jobs.
type Orders struct {
	Start       []DerivedStart
	Stop, Purge []jobspec.Key
	// Update has the running replicas that are to get the parent's latest changes in place. Then is the
	// parent's action that follows once they all have.
	Update []DerivedStart
	Then   *Action
}

// DerivedStart describes a derived job to register. Replaces is the version that Nomad has, or nil.
type DerivedStart struct {
	jobspec.DerivedID
	Rank     int
	Replaces *jobspec.Job
}

// Split starts the run of an Admissible job that runs as derived jobs.
func (g *Gang) Split() *Action {
	r := g.EditRecord()
	r.Phase, r.Current = record.Split, record.Attempt{Started: g.Now}
	r.DerivedJobs = &record.DerivedJobs{Token: g.NewPlan().Token}
	return &Action{Save: r}
}

// nextWhileSplit returns the next step of the parent itself. NextForDerived has those of its derived jobs.
func (g *Gang) nextWhileSplit() *Action {
	spec := g.Job.Spec
	switch {
	case g.Job.Stop:
		return g.endAsCancelled()
	case g.Problem() != nil:
		return nil
	case spec.Kind == jobspec.Gang, !spec.Service() && spec.Fingerprint != g.Record.Fingerprint:
		return &Action{Save: g.recordReplacing(g.EditRecord())}
	case spec.Service() && g.Job.Form == jobspec.Held:
		return &Action{Register: &JobVersion{Rewrite: DisableDeployments, From: g.Job}}
	case g.hasUnrecordedSubmission(), g.awaitsNewOwner(g.Record):
		return &Action{Save: g.EditRecord()}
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
	if action, orders, due := g.advanceMoves(derived); due || g.Problem() != nil {
		return action, orders, time.Time{}
	}
	groups := g.DerivedGroups()
	if !g.Job.Spec.Service() {
		action, orders, wake = g.nextForBatch(groups, derived)
		return g.withFirstStart(action, derived), orders, wake
	}
	if g.Paused() {
		return nil, Orders{}, time.Time{}
	}
	action, orders = g.nextForService(groups, derived)
	return g.withFirstStart(action, derived), orders, g.nextProgressDeadline(groups, derived)
}

// withFirstStart notes a parent's FirstStart in a record that is to be saved anyway. The action may be nil.
func (g *Gang) withFirstStart(action *Action, derived []DerivedJob) *Action {
	if action != nil && action.Save != nil && action.Save.DerivedJobs != nil {
		action.Save.DerivedJobs.FirstStart = g.FirstStart(derived)
	}
	return action
}

// FirstStart returns when the first member of a parent's run began to run, or zero if none has.
func (g *Gang) FirstStart(derived []DerivedJob) time.Time {
	first := g.Record.DerivedJobs.FirstStart
	// An older release didn't note it, and the first members may be gone. The start that it gave the run stands.
	if byOlderRelease := g.Record.Code == ""; byOlderRelease {
		return g.Record.Current.Started
	}
	for _, d := range derived {
		start := d.CommandsFirstStarted()
		// One that began before the parent did is left from an earlier run.
		if !start.IsZero() && !start.Before(g.Record.Current.Started) && (first.IsZero() || start.Before(first)) {
			first = start
		}
	}
	return first
}

// DerivedGroups returns the derived jobs that a valid parent runs as, group by group. It needs a record that
// has reached the phase Split.
func (g *Gang) DerivedGroups() []jobspec.DerivedGroup {
	progress := g.Record.DerivedJobs
	groups := g.Job.Spec.DerivedGroups(progress.Token)
	for i, group := range groups {
		if progress.FirstTags != nil {
			fingerprint := group.RestartFingerprint
			groups[i].Tag = cmp.Or(progress.FirstTags[fingerprint], jobspec.DerivedTag(progress.Token, fingerprint))
		}
	}
	g.noteMovedTags(groups)
	return groups
}

func activeKeys(derived []DerivedJob) []jobspec.Key {
	var keys []jobspec.Key
	for _, d := range derived {
		if d.Active() {
			keys = append(keys, d.Key())
		}
	}
	return keys
}

// RankOf returns the rank of a derived job, or -1 if the parent has no such member. current says that the
// derived job belongs to this run and this version of the parent.
func RankOf(groups []jobspec.DerivedGroup, id jobspec.DerivedID) (rank int, current bool) {
	i := slices.IndexFunc(groups, func(group jobspec.DerivedGroup) bool { return group.Group == id.Group })
	if i < 0 || id.Number >= groups[i].Count {
		return -1, false
	}
	return groups[i].FirstRank + id.Number, groups[i].TagOf(id.Number) == id.Tag
}

// AwaitsOutcomeOf reports whether the parent has yet to record how a derived job has ended. Until it has, the
// record of that job must stay.
func (g *Gang) AwaitsOutcomeOf(d DerivedJob) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split || g.Job.Spec.Service() {
		return false
	}
	rank, current := d.TaskRank(g.DerivedGroups())
	return g.Problem() != nil || current && !g.Record.DerivedJobs.Ended(rank)
}

// MayStartDerived reports whether the parent wants a derived job to start. A registration that arrives late
// can create one that has already run, or that belongs to an earlier run.
func (g *Gang) MayStartDerived(d DerivedJob) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split {
		return false
	}
	if !g.Job.Spec.Service() {
		return g.AwaitsOutcomeOf(d)
	}
	id := d.DerivedID
	if m := g.Record.MovedReplica(id); m != nil && id.Tag == m.LeavingTag {
		return false
	}
	// A replica of an earlier version may start until it is replaced, but not one that scaling has removed.
	rank, current := RankOf(g.DerivedGroups(), id)
	// Nor one that was first seen after its jobspec had gone. Its owner can't be told, so no user's limit would hold for it.
	ownerless := !current && d.Gang != nil && d.Record == nil && d.Owner().User == "" && g.Owner().User != ""
	return rank >= 0 && !ownerless || g.Problem() != nil
}

// LacksSuccessesOf reports whether the parent has yet to record some tasks that a derived job's member has gone on from.
func (g *Gang) LacksSuccessesOf(d DerivedJob) bool {
	if d.laterTask() == nil || g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Split {
		return false
	}
	_, current := RankOf(g.DerivedGroups(), d.DerivedID)
	return (current || g.Problem() != nil) && len(g.unrecordedSuccesses(d)) > 0
}

// startBudget counts how many more derived jobs may be registered now.
type startBudget struct {
	total   int
	waiting map[string]int
}

func (g *Gang) startBudget(derived []DerivedJob) *startBudget {
	budget := &startBudget{total: g.MaxParallel(), waiting: map[string]int{}}
	if budget.total == 0 {
		budget.total = 2 * jobspec.MaxIndependent
	}
	if g.Paused() {
		budget.total = 0
	}
	for _, d := range derived {
		// A task that is paused alone takes no place from the others.
		if d.Active() && (!d.Paused() || d.Phase() != record.Queued) {
			budget.total--
			if d.Phase() != record.Running {
				budget.waiting[d.Group]++
			}
		}
	}
	return budget
}

// take reports whether one more derived job of a group may be registered, and counts it if so.
func (b *startBudget) take(group string) bool {
	if b.total <= 0 || b.waiting[group] >= maxWaitingPerGroup {
		return false
	}
	b.total--
	b.waiting[group]++
	return true
}
