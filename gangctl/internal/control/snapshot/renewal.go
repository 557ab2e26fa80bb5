package snapshot

import (
	"time"

	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// shortTask is how long a task may have taken for its member to pass the lower indexes that wait as derived jobs. After a
// longer one a new allocation costs little, so the array keeps to its order.
const shortTask = 10 * time.Second

// Renewal asks for the room of a running derived job, whose task took some time, for its array's task with a rank.
func Renewal(j, parent *state.Job, rank int, took time.Duration) sched.Renewal {
	next, spec := j.Description.Gang, parent.Job.Spec
	number := rank - parent.DerivedGroups()[spec.GroupIndex(j.DerivedID.Group)].FirstRank
	next.Owner, next.Parent, next.Submitted = j.ShownOwner().User, parent.Key.String(), placeInLine(parent, number)
	return sched.Renewal{Next: &next, Overtakes: took < shortTask}
}
