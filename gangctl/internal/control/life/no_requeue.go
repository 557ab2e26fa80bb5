package life

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// endInPlaceOfRequeue ends the run of a job with gang_requeue = "false" whose commands would otherwise run again. It
// returns nil for any other. Restarts after a failure are up to gang_max_restarts, and a new submission is asked for.
func (g *Gang) endInPlaceOfRequeue(cause record.Cause, reason string, members []Member) *Action {
	asked := cause == record.JobspecChanged || cause == record.Resubmitted || g.jobspecChanged()
	if !g.Spec().Options.NoRequeue || cause == record.MemberFailed || asked {
		return nil
	}
	lost := func(m Member) bool { return m.Alloc != nil && m.Alloc.Lost() }
	mayHaveRun := func(m Member) bool {
		if m.Alloc == nil || lost(m) {
			// Its start may have gone unreported.
			return g.RanCommands() || g.needsNoRelease(m)
		}
		return g.RanCommands() && g.mainTaskStarted(m)
	}
	if !slices.ContainsFunc(members, mayHaveRun) {
		return nil
	}
	endCause := record.EndedByDisplacement
	switch {
	case cause == record.Preempted, slices.ContainsFunc(members, func(m Member) bool { return m.Alloc != nil && m.Alloc.Preempted }):
		endCause = record.EndedByPreemption
	case cause == record.Idle:
		endCause = record.EndedByIdleness
	case slices.ContainsFunc(members, lost):
		endCause = record.EndedByLostNode
	}
	text := fmt.Sprintf(`%s%s; with %s = "false", 0 of %d members run again`, reason, g.killSummary(members), jobspec.RequeueKey, len(members))
	action := g.EndBy(endCause, record.Failed, text)
	action.Save.Current.Cause = cause
	return action
}

// needsNoRelease reports whether a member that is past the gate starts some command by itself.
func (g *Gang) needsNoRelease(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	return group != nil && slices.ContainsFunc(group.Source.Tasks, func(task *api.Task) bool {
		keptBack := g.Spec().AwaitsRelease(group, task) && (m.Alloc == nil || g.driverSupportsSignals(m.Alloc))
		return task.Lifecycle.Empty() && !keptBack
	})
}
