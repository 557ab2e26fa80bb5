package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file moves a replica of an independent service, which is never absent meanwhile. Each step is in the parent's
// record before anything follows from it:
//
//  1. MoveReplica notes the new place, and a new tag. The parent then registers a second derived job with that tag.
//  2. Once that is healthy it becomes the member's current one. The old one stops itself, with its checkpoint signal.
//  3. If it fails instead, the parent stops it, and the old one stays.

const (
	// maxMovedReplicas and maxMovingReplicas keep a service's record within one variable.
	maxMovedReplicas  = 100
	maxMovingReplicas = 16
	// replicaMoveRetry is how long a replica is left alone after its move was given up.
	replicaMoveRetry = 10 * time.Minute
)

// CanMoveReplica reports whether a service may begin to move a replica that itself CanMove.
func (g *Gang) CanMoveReplica(replica DerivedJob) bool {
	if g.Phase() != record.Split || g.Job.Stop || g.Problem() != nil || !g.Job.Spec.Service() || g.Job.Spec.MoveObstacle() != "" || !replica.serving() {
		return false
	}
	m := g.Record.MovedReplica(replica.DerivedID)
	if g.ReplicaMovesAtOnce() == 0 || m == nil && len(g.Record.DerivedJobs.Moved) >= maxMovedReplicas || m != nil && (m.NextTag != "" || g.Now.Before(m.RetryAt)) {
		return false
	}
	groups := g.DerivedGroups()
	_, current := RankOf(groups, replica.DerivedID)
	return current && !g.changesInPlace(groupNamed(groups, replica.Group))
}

// ReplicaMovesAtOnce returns how many moves a running service may begin now, of replicas for which it CanMoveReplica.
func (g *Gang) ReplicaMovesAtOnce() int {
	moved, left := g.Record.DerivedJobs.Moved, maxMovingReplicas
	for _, m := range moved {
		if m.NextTag != "" {
			left--
		}
	}
	// A replica that has been moved before needs no further entry.
	return max(0, min(left, max(1, maxMovedReplicas-len(moved))))
}

// MoveReplica begins a move in a copy of the service's record, and returns the replica's entry there.
func (g *Gang) MoveReplica(r *record.Record, id jobspec.DerivedID, to []record.Place, reason string) *record.MovedReplica {
	if r.MovedReplica(id) == nil {
		r.DerivedJobs.Moved = append(r.DerivedJobs.Moved, record.MovedReplica{Group: id.Group, Number: id.Number, GroupTag: id.Tag, Tag: id.Tag})
	}
	m := r.MovedReplica(id)
	patience := cmp.Or(valueOrZero(updateOf(groupNamed(g.DerivedGroups(), id.Group)).ProgressDeadline), g.Timing.DownloadTimeout)
	// No earlier move has had the record's index, so the new ID is unused.
	m.NextTag, m.To, m.Reason = jobspec.DerivedTag(m.GroupTag, fmt.Sprint(" move ", r.Index)), to, reason
	m.Since, m.Deadline = g.Now, g.Now.Add(g.Timing.StartTimeout+patience)
	m.Moves++
	m.LeavingTag, m.RetryAt, m.Promise = "", time.Time{}, record.Promise{}
	return m
}

// advanceMoves returns the next step of a service's moves. It reports false if there is none.
func (g *Gang) advanceMoves(replicas []DerivedJob) (action *Action, orders Orders, due bool) {
	if len(g.Record.DerivedJobs.Moved) == 0 {
		return nil, orders, false
	}
	var groups []jobspec.DerivedGroup
	if g.Problem() == nil {
		groups = g.DerivedGroups()
	}
	byID := make(map[jobspec.DerivedID]*DerivedJob, len(replicas))
	for i := range replicas {
		byID[replicas[i].DerivedID] = &replicas[i]
	}
	var kept []record.MovedReplica
	changed := false
	for _, m := range g.Record.DerivedJobs.Moved {
		find := func(tag string) *DerivedJob { return byID[m.ID(g.Job.Key, tag)] }
		old, next, leaving := find(m.Tag), find(m.NextTag), find(m.LeavingTag)
		group := groupNamed(groups, m.Group)
		if group != nil && (group.Tag != m.GroupTag || m.Number >= group.Count) {
			group = nil
		}
		switch {
		case m.NextTag == "" && group == nil && g.Problem() == nil && !isActive(old) && !isActive(leaving):
			changed = true
			continue
		case m.NextTag == "":
			stopsItself := m.Replaced(m.LeavingTag) && leaving != nil && (leaving.Phase() == record.Running || leaving.Phase() == record.Stopping)
			if isActive(leaving) && !stopsItself {
				orders.Stop = append(orders.Stop, leaving.Key())
			}
		case g.endMove(&m, group, old, next):
			changed = true
		case next == nil:
			orders.Start = append(orders.Start, DerivedStart{DerivedID: m.ID(g.Job.Key, m.NextTag), Rank: group.FirstRank + m.Number})
		}
		kept = append(kept, m)
	}
	if changed {
		r := g.EditRecord()
		r.DerivedJobs.Moved = kept
		return &Action{Save: r}, Orders{}, true
	}
	return nil, orders, len(orders.Start)+len(orders.Stop) > 0
}

// endMove completes a move or gives it up, and reports whether it has. group is nil if the service no longer has the
// member in this version. Either derived job may be nil.
func (g *Gang) endMove(m *record.MovedReplica, group *jobspec.DerivedGroup, old, next *DerivedJob) bool {
	oldRuns := isActive(old) && old.Phase() == record.Running
	started := isActive(next) && next.InAttempt()
	failure := ""
	switch {
	case group == nil || g.changesInPlace(group):
		failure = "the jobspec has changed"
	case g.Paused():
		failure = g.PauseReason()
	case next != nil && next.failedToTakeOver(updateOf(group), g.Now):
		failure = "the new replica didn't become healthy"
		if next.Record != nil && next.Record.Reason != "" {
			failure += ": " + next.Record.Reason
		}
	case started && (!oldRuns || next.healthy(updateOf(group))):
		m.Tag, m.LeavingTag = m.NextTag, m.Tag
	case !oldRuns:
		failure = "the old replica has stopped by itself"
	case !started && g.startTimedOut(m.Since):
		failure = fmt.Sprintf("the new replica wasn't placed within %s", g.Timing.StartTimeout)
	case !g.Now.Before(m.Deadline):
		failure = fmt.Sprintf("the new replica wasn't healthy after %s", m.Deadline.Sub(m.Since))
	default:
		return false
	}
	if failure != "" {
		m.LeavingTag, m.RetryAt, m.Reason, m.Promise = m.NextTag, g.Now.Add(replicaMoveRetry), fmt.Sprintf("%.150s", failure), record.Promise{}
	}
	m.NextTag, m.To, m.Since, m.Deadline = "", nil, time.Time{}, time.Time{}
	return true
}

// failedToTakeOver reports whether the new replica of a move has ended, was stopped or is unhealthy. A start that Nomad
// didn't place is tried again.
func (d DerivedJob) failedToTakeOver(update *api.UpdateStrategy, now time.Time) bool {
	interrupted := d.Record != nil && (d.Record.Attempt > 1 || d.Record.Current.Cause != "" && d.Record.Current.Cause != record.PlacementFailed)
	return !d.Active() || interrupted || d.unhealthy(update, now)
}

// changesInPlace reports whether a group's replicas have yet to get a change that needs no restart.
func (g *Gang) changesInPlace(group *jobspec.DerivedGroup) bool {
	return g.Record.DerivedJobs.Revisions[group.Group] != group.Revision
}

// IsBesideCurrent reports whether a derived job is the second of its member, which a move has added or left over.
func (g *Gang) IsBesideCurrent(id jobspec.DerivedID) bool {
	m := g.Record.MovedReplica(id)
	return m != nil && id.Tag != m.Tag
}

// noteMovedTags gives the groups the tags that moves have given their members.
func (g *Gang) noteMovedTags(groups []jobspec.DerivedGroup) {
	for _, m := range g.Record.DerivedJobs.Moved {
		if group := groupNamed(groups, m.Group); group != nil && group.Tag == m.GroupTag {
			if group.MovedTags == nil {
				group.MovedTags = map[int]string{}
			}
			group.MovedTags[m.Number] = m.Tag
		}
	}
}

// stopIfReplaced stops a replica whose successor in another place has taken over.
func (g *Gang) stopIfReplaced([]Member) *Action {
	if g.ReplacedByMove == "" {
		return nil
	}
	return g.Stop(record.Moved, g.ReplacedByMove)
}

// addMoveDeadlines adds the moments at which a move changes by itself.
func (g *Gang) addMoveDeadlines(wake *alarm) {
	if g.Record.Move != nil {
		wake.at(g.Record.Move.KeepUntil)
	}
	if g.Record.Phase != record.Split {
		return
	}
	for _, m := range g.Record.DerivedJobs.Moved {
		wake.at(m.Since.Add(g.Timing.StartTimeout))
		wake.at(m.Deadline)
		wake.at(m.RetryAt)
	}
}

func isActive(d *DerivedJob) bool { return d != nil && d.Active() }

// groupNamed returns nil if there is no such group.
func groupNamed(groups []jobspec.DerivedGroup, name string) *jobspec.DerivedGroup {
	if i := slices.IndexFunc(groups, func(group jobspec.DerivedGroup) bool { return group.Group == name }); i >= 0 {
		return &groups[i]
	}
	return nil
}

func updateOf(group *jobspec.DerivedGroup) *api.UpdateStrategy {
	return cmp.Or(group.Update, &api.UpdateStrategy{})
}
