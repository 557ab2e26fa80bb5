package life

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// endInPlaceOfRequeue ends the run of a job with gang_requeue = "false" whose commands would otherwise run again. It
// returns nil for any other. Restarts after a failure are up to gang_max_restarts, and a new submission is asked for.
func (g *Gang) endInPlaceOfRequeue(cause record.Cause, reason string, members []Member) *Action {
	asked := cause == record.JobspecChanged || cause == record.Resubmitted || g.jobspecChanged()
	if !g.Spec().Options.NoRequeue || cause == record.MemberFailed || asked || !g.RanCommands() {
		return nil
	}
	lost := func(m Member) bool { return m.Alloc != nil && m.Alloc.Lost() }
	mayHaveRun := func(m Member) bool { return m.Alloc == nil || lost(m) || g.mainTaskStarted(m) }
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
