package loop

import (
	"errors"
	"fmt"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
)

// ErrNeedsOperator is wrapped by the refusal of an update that UpdateAsOperator would make.
var ErrNeedsOperator = errors.New("only an operator may pass that")

// checkWalltime holds an update of the walltime or the queue to the queue's max_walltime. It returns the
// overrides with a note of whether an operator has let the job pass that.
func (u *updates) checkWalltime(j *state.Job, update report.Update, overrides record.Overrides, byOperator bool) (record.Overrides, error) {
	if update.Walltime == nil && update.Queue == nil {
		return overrides, nil
	}
	allowed, before := overrides.WalltimeByOperator, j.Description.Gang
	overrides.WalltimeByOperator = true
	after := snapshot.DescribeWith(&u.jobs.State, j, overrides)
	if after.Problem != nil {
		return overrides, Refusal(after.Problem.Error())
	}
	walltimes := u.jobs.Config.Sched.Walltimes(after.Gang.Queue)
	err := walltimes.Check(after.Gang.Walltime)
	// The members of an array that run have the default of the queue in which they began.
	for _, member := range u.jobs.DerivedJobs(j.Key) {
		if err == nil && member.HasSpec() && member.InAttempt() {
			err = walltimes.Check(snapshot.DescribeWith(&u.jobs.State, member, overrides).Gang.Walltime)
		}
	}
	// The owner may give back some of what an operator has granted.
	noLonger := before.Walltime == 0 || after.Gang.Walltime > 0 && after.Gang.Walltime <= before.Walltime
	if err == nil || byOperator || allowed && noLonger && after.Gang.Queue == before.Queue {
		overrides.WalltimeByOperator = err != nil
		return overrides, nil
	}
	return overrides, fmt.Errorf("%w: give a -walltime within it, since %w", Refusal(fmt.Sprintf("job %s: %v", j.Key, err)), ErrNeedsOperator)
}
