package snapshot

import (
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// NextTask returns the waiting gang of an array's task with a rank, under the ID of the derived job whose member would run it.
func NextTask(j, parent *state.Job, rank int) *sched.Gang {
	next, spec := j.Description.Gang, parent.Job.Spec
	number := rank - parent.DerivedGroups()[spec.GroupIndex(j.DerivedID.Group)].FirstRank
	next.Owner, next.Parent, next.Submitted = j.ShownOwner().User, parent.Key.String(), placeInLine(parent, number)
	return &next
}
