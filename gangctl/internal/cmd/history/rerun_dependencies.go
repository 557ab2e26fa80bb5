package history

import (
	"context"
	"fmt"
	"slices"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// findSuccessors returns, for each dependency that can no longer be met, the caller's newer job of the same name.
// It fails if there is none that can meet it, since the rerun would be cancelled at once.
func findSuccessors(ctx context.Context, client *remote.Client, caller remote.Caller, job *jobspec.Job, warnings *jobs.Warnings) (map[string]string, error) {
	successors := map[string]string{}
	var notes []string
	for i, after := range slices.Concat(job.Spec.Options.After, job.Spec.Options.AfterMembers) {
		old, err := client.JobIfAny(ctx, jobspec.Key{Namespace: job.Namespace, ID: after.Job})
		if err != nil {
			return nil, fmt.Errorf("read its dependency %s: %w", after.Job, err)
		}
		if old == nil || canMeet(old, after.On) {
			continue
		}
		newer, err := client.Successor(ctx, caller, old)
		if err != nil {
			return nil, fmt.Errorf("look for a newer job than its dependency %s: %w", old.ID, err)
		}
		verb := map[sched.Condition]string{sched.AfterSuccess: "succeed", sched.AfterFailure: "fail"}[after.On]
		problem := fmt.Sprintf("it waits for %s to %s, and that ended as %s", old.ID, verb, old.State)
		switch {
		case i >= len(job.Spec.Options.After) && newer == nil:
			// The members that have succeeded there are still enough for some of this job's.
			continue
		case i >= len(job.Spec.Options.After):
		case newer == nil:
			return nil, fmt.Errorf("%s: rerun that first, or give -no-dependencies", problem)
		case !canMeet(newer, after.On):
			return nil, fmt.Errorf("%s, and your newer %s as %s: rerun that first, or give -no-dependencies", problem, newer.ID, newer.State)
		}
		successors[old.ID] = newer.ID
		notes = append(notes, fmt.Sprintf("%s ended as %s, so the rerun waits for your newer job of that name, %s", old.ID, old.State, newer.ID))
	}
	warnings.Print(notes...)
	return successors, nil
}

// canMeet reports whether a job meets a condition, or still may.
func canMeet(job *report.Job, on sched.Condition) bool {
	outcome, ended := map[report.State]sched.Outcome{report.Succeeded: sched.Succeeded, report.Failed: sched.Failed, report.Cancelled: sched.Cancelled}[job.State]
	return !ended || sched.Dependency{On: on, Outcome: outcome}.Met()
}
