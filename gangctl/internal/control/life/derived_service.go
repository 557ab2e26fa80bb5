package life

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// replicaSlot is one member of an independent service: its replica of the current version, and any older ones
// that still serve.
type replicaSlot struct {
	current *DerivedJob
	older   []DerivedJob
}

// serving reports whether the replica runs, and Nomad hasn't found it unhealthy.
func (d DerivedJob) serving() bool {
	return d.Active() && d.Phase() == record.Running && d.RanCommands() && !slices.ContainsFunc(d.Members(), func(m Member) bool {
		return m.Alloc == nil || m.Alloc.Healthy != nil && !*m.Alloc.Healthy
	})
}

// healthy goes by the replica's own deployment, which applies the checks and times of the update block.
func (d DerivedJob) healthy(update *api.UpdateStrategy) bool {
	if !d.serving() {
		return false
	}
	alloc := d.Members()[0].Alloc
	if valueOrZero(update.MaxParallel) == 0 {
		return alloc.Status == api.AllocClientStatusRunning
	}
	return alloc.Healthy != nil
}

// unhealthy reports whether the replica of a new version has shown that it won't do.
func (d DerivedJob) unhealthy(update *api.UpdateStrategy, now time.Time) bool {
	if d.Outcome() == record.Failed {
		return true
	}
	if !d.Active() || d.healthy(update) {
		return false
	}
	restarted := d.Record != nil && d.Record.Restarts > 0
	failsChecks := d.Phase() == record.Running && d.RanCommands() && !d.serving()
	deadline := d.progressDeadline(update)
	return restarted || failsChecks || !deadline.IsZero() && !now.Before(deadline)
}

// progressDeadline is when an Active replica must be healthy, or zero. It binds only the first attempt, and
// counts anew after a pause.
func (d DerivedJob) progressDeadline(update *api.UpdateStrategy) time.Time {
	limit := valueOrZero(update.ProgressDeadline)
	if limit <= 0 || d.Record != nil && d.Record.Attempt > 1 {
		return time.Time{}
	}
	since := d.Job.Submitted
	if d.Record != nil {
		since = d.Record.Submitted
	}
	if d.AskedOfParent != nil && d.AskedOfParent.Resume.Time.After(since) {
		since = d.AskedOfParent.Resume.Time
	}
	return since.Add(limit)
}

// nextProgressDeadline is the next moment at which a replica that isn't healthy reverts the job, or zero.
func (g *Gang) nextProgressDeadline(groups []jobspec.DerivedGroup, replicas []DerivedJob) time.Time {
	if !g.revertible() {
		return time.Time{}
	}
	wake := alarm{now: g.Now}
	for _, group := range groups {
		if group.Update == nil || !valueOrZero(group.Update.AutoRevert) {
			continue
		}
		for _, replica := range replicas {
			if replica.Group == group.Group && replica.Tag == group.TagOf(replica.Number) && replica.Active() && !replica.healthy(group.Update) {
				wake.at(replica.progressDeadline(group.Update))
			}
		}
	}
	return wake.first
}

func valueOrZero[T any](pointer *T) T { return *cmp.Or(pointer, new(T)) }

// nextForService keeps a replica in each slot of an independent service, rolls a new version out, and reverts
// one that is unhealthy.
func (g *Gang) nextForService(groups []jobspec.DerivedGroup, replicas []DerivedJob) (*Action, Orders) {
	if action, orders := g.updateReplicasInPlace(groups, replicas); action != nil || orders.Then != nil {
		return action, orders
	}
	var orders Orders
	slots := make([]replicaSlot, g.Job.Spec.Size())
	for _, d := range replicas {
		switch rank, current := RankOf(groups, d.DerivedID); {
		case d.Job == nil && (d.Outcome() != "" || !current), g.IsBesideCurrent(d.DerivedID):
		case current:
			slots[rank].current = &d
		case rank >= 0 && d.serving():
			slots[rank].older = append(slots[rank].older, d)
		case d.Active():
			orders.Stop = append(orders.Stop, d.Key())
		}
	}
	r, budget := g.EditRecord(), g.startBudget(replicas)
	healthy, failed := 0, 0
	for _, group := range groups {
		group.Update = cmp.Or(group.Update, &api.UpdateStrategy{})
		own := slots[group.FirstRank : group.FirstRank+group.Count]
		for _, s := range own {
			switch {
			case s.current == nil:
			case s.current.healthy(group.Update):
				healthy++
			case valueOrZero(group.Update.AutoRevert) && g.revertible() && s.current.unhealthy(group.Update, g.Now):
				return &Action{Revert: &r.DerivedJobs.HealthyVersion}, Orders{}
			case s.current.Outcome() == record.Failed:
				failed, r.Reason = failed+1, s.current.Record.Reason
			}
		}
		rollGroup(group, own, budget, &orders)
	}
	switch {
	case failed > 0 && failed == len(slots):
		return g.End(record.Failed, fmt.Sprintf("all %d members failed; the last: %s", failed, r.Reason)), orders
	case healthy == len(slots) && g.Job.Form == jobspec.Admitted && r.DerivedJobs.HealthyVersion != g.Job.Version:
		r.DerivedJobs.HealthyVersion, r.DerivedJobs.HealthyTags = g.Job.Version, tags(groups)
		r.Reason = ""
		return &Action{Save: r}, orders
	}
	return nil, orders
}

// updateReplicasInPlace passes changes that need no restart on to the running replicas.
func (g *Gang) updateReplicasInPlace(groups []jobspec.DerivedGroup, replicas []DerivedJob) (*Action, Orders) {
	progress, revisions := g.Record.DerivedJobs, map[string]string{}
	for _, group := range groups {
		revisions[group.Group] = group.Revision
	}
	if maps.Equal(revisions, progress.Revisions) {
		return nil, Orders{}
	}
	r := g.EditRecord()
	r.DerivedJobs.Revisions = revisions
	if progress.FirstTags == nil {
		r.DerivedJobs.FirstTags = map[string]string{}
		for _, group := range groups {
			r.DerivedJobs.FirstTags[group.RestartFingerprint] = group.Tag
		}
		return &Action{Save: r}, Orders{}
	}
	orders := Orders{Then: &Action{Save: r}}
	for _, d := range replicas {
		if _, current := RankOf(groups, d.DerivedID); current && d.Active() && revisions[d.Group] != progress.Revisions[d.Group] {
			orders.Update = append(orders.Update, DerivedStart{DerivedID: d.DerivedID, Replaces: d.Job})
		}
	}
	return nil, orders
}

func tags(groups []jobspec.DerivedGroup) []string {
	var list []string
	for _, group := range groups {
		list = append(list, group.Tag)
	}
	return list
}

// revertible reports whether an earlier version was healthy, and differs in more than its counts.
func (g *Gang) revertible() bool {
	progress := g.Record.DerivedJobs
	return progress.HealthyTags != nil && !slices.Equal(progress.HealthyTags, tags(g.DerivedGroups()))
}

// rollGroup fills a group's empty slots, and moves the others to the current version. The canaries start
// beside the old replicas. Once they are healthy, the rest are replaced, max_parallel at a time.
func rollGroup(group jobspec.DerivedGroup, slots []replicaSlot, budget *startBudget, orders *Orders) {
	canaries := min(valueOrZero(group.Update.Canary), len(slots))
	mayGoDown, promoted := cmp.Or(valueOrZero(group.Update.MaxParallel), len(slots)), true
	for number, s := range slots {
		unready := s.current == nil || !s.current.healthy(group.Update)
		if unready && len(s.older) == 0 {
			mayGoDown--
		}
		promoted = promoted && (number >= canaries || !unready)
	}
	for number, s := range slots {
		absent := s.current == nil || s.current.Outcome() == record.Cancelled
		replace := len(s.older) > 0 && promoted && (number < canaries || mayGoDown > 0)
		if replace && number >= canaries {
			mayGoDown--
		}
		if replace {
			orders.Stop = append(orders.Stop, activeKeys(s.older)...)
		}
		if absent && (replace || len(s.older) == 0 || number < canaries) && budget.take(group.Group) {
			start := DerivedStart{DerivedID: group.DerivedID, Rank: group.FirstRank + number}
			start.Number, start.Tag = number, group.TagOf(number)
			if s.current != nil {
				start.Replaces = s.current.Job
			}
			orders.Start = append(orders.Start, start)
		}
	}
}
