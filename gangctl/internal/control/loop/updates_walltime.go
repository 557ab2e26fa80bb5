package loop

import (
	"errors"
	"fmt"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
)

// ErrNeedsOperator is wrapped by the refusal of an update that UpdateAsOperator would make.
var ErrNeedsOperator = errors.New("only an operator may pass that")

// checkWalltimeLeft refuses a walltime with which a moved job would start only to fail.
func checkWalltimeLeft(j *state.Job, walltime *time.Duration) error {
	if walltime == nil || *walltime == 0 || j.Record == nil || j.Phase() == record.Running || *walltime > j.Record.WalltimeUsed {
		return nil
	}
	return Refusal(fmt.Sprintf("job %s has used %s of its walltime before its last move or turn, so with %s it would start only to fail: give more, or cancel it",
		j.Key, j.Record.WalltimeUsed.Round(time.Second), *walltime))
}

// checkWalltime holds an update of the walltime or the queue to the queue's max_walltime. It returns the
// overrides with the grant that an operator has given the job to pass that, if any.
func (u *updates) checkWalltime(j *state.Job, update report.Update, overrides record.Overrides, byOperator bool) (record.Overrides, error) {
	if update.Walltime == nil && update.Queue == nil {
		return overrides, nil
	}
	granted, before := overrides.Grant, snapshot.GrantFor(&j.Description.Gang)
	// With a grant of what it would have, the job's only problems are those that no operator could let pass.
	overrides.Grant = snapshot.GrantFor(&snapshot.DescribeWith(&u.jobs.State, j, overrides).Gang)
	after := snapshot.DescribeWith(&u.jobs.State, j, overrides)
	if after.Problem != nil {
		return overrides, Refusal(after.Problem.Error())
	}
	check := func(d *state.Description) error {
		return u.jobs.Config.Sched.Walltimes(d.Gang.Queue).Check(d.Gang.Walltime)
	}
	err := check(after)
	// The members of an array that run have the default of the queue in which they began, and the replicas of a
	// service's earlier version may be in another queue.
	for _, member := range u.jobs.DerivedJobs(j.Key) {
		if err == nil && member.HasSpec() && member.InAttempt() {
			err = check(snapshot.DescribeWith(&u.jobs.State, member, overrides))
		}
	}
	if err == nil {
		overrides.Grant = record.WalltimeGrant{}
	}
	// The owner may give back some of what an operator has granted.
	if err == nil || byOperator || granted.Covers(before.Queue, before.Walltime) && before.Covers(overrides.Grant.Queue, overrides.Grant.Walltime) {
		return overrides, nil
	}
	return overrides, fmt.Errorf("%w: give a -walltime within it, since %w", Refusal(fmt.Sprintf("job %s: %v", j.Key, err)), ErrNeedsOperator)
}
