package life

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// These are added to a record's FailedStartScore for an attempt that ran no command. A gang may preempt while
// its score is below ownFaultPenalty.
const (
	// placementPenalty is for a start that Nomad didn't place in time, as when another job took the room.
	placementPenalty = 1
	ownFaultPenalty  = 2
)

// MayPreempt reports whether others may be stopped for the gang. After failed starts they would be stopped in
// vain, so it is then false until the gang has run or is submitted again.
func (g *Gang) MayPreempt() bool {
	return !g.SiblingsFailedToStart && !g.keepsFailingToStart(g.ParentSubmitted)
}

// keepsFailingToStart reports whether too many starts have come to nothing since the job, or its parent,
// was last submitted.
func (g *Gang) keepsFailingToStart(parentSubmitted uint64) bool {
	r := g.Record
	return r != nil && r.FailedStartScore >= ownFaultPenalty && max(g.LastSubmitted(), parentSubmitted) <= r.FailedStartIndex
}

// BarredBySiblings returns the derived jobs that may not preempt because another of their group and
// version may not, while none of those has run. They would each stop somebody in vain.
func (g *Gang) BarredBySiblings(derived []DerivedJob) map[jobspec.Key]bool {
	type version struct{ group, tag string }
	failed, ran := map[version]bool{}, map[version]bool{}
	for _, d := range derived {
		if d.Job == nil {
			continue
		}
		v := version{d.Group, d.Tag}
		failed[v] = failed[v] || d.keepsFailingToStart(g.LastSubmitted())
		ran[v] = ran[v] || d.Outcome() == record.Succeeded || d.Phase() == record.Running && d.RanCommands()
	}
	barred := map[jobspec.Key]bool{}
	for _, d := range derived {
		if v := (version{d.Group, d.Tag}); failed[v] && !ran[v] {
			barred[d.Key()] = true
		}
	}
	return barred
}

// scoreFailedStart adds an attempt that didn't get all its commands started to the record's FailedStartScore.
// An attempt that did resets the score.
func (g *Gang) scoreFailedStart(r *record.Record, cause record.Cause, members []Member) {
	unstarted := len(members) == 0 || !g.RanCommands() || slices.ContainsFunc(members, func(m Member) bool {
		group := g.SpecGroup(m.SpecIndex)
		// An added member may fail to start in a gang that runs well.
		return m.Alloc != nil && (m.Alloc.Status == api.AllocClientStatusFailed || g.stageOf(m.Group) != "") && group != nil && group.Name == m.Group &&
			g.firstMainTaskStart(m).IsZero()
	})
	switch {
	case cause == record.PlacementFailed:
		r.FailedStartScore += placementPenalty
	case cause == record.PreparationFailed, unstarted && (cause == record.MemberFailed || cause == record.RestartRequested):
		r.FailedStartScore += ownFaultPenalty
	case !unstarted:
		r.FailedStartScore = 0
	}
	r.FailedStartIndex = g.LastSubmitted()
}
