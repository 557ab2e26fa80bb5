package history

import (
	"cmp"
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
// It fails if there is none that can meet it, since the rerun would be cancelled at once. indexes are the members
// to run, or nil for all.
func findSuccessors(ctx context.Context, client *remote.Client, caller remote.Caller, job *jobspec.Job, indexes []int, warnings *jobs.Warnings) (map[string]string, error) {
	successors, doomed := map[string]string{}, 0
	var notes []string
	if indexes == nil {
		indexes = allIndexes(job.Spec)
	}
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
		verb := sched.Dependency{On: after.On}.Verb()
		problem := fmt.Sprintf("it waits for %s to %s, and that ended as %s", old.ID, verb, old.State)
		switch {
		case i >= len(job.Spec.Options.After):
			if err := checkCounterparts(ctx, client, cmp.Or(newer, old), indexes); err != nil {
				return nil, err
			}
			if newer == nil {
				continue
			}
		case job.Spec.Options.AfterAnyOne && (newer == nil || !canMeet(newer, after.On)):
			if doomed++; doomed < len(job.Spec.Options.After) || job.Spec.Options.Singleton {
				continue
			}
			return nil, fmt.Errorf("%s, and no other dependency of it can be met: rerun one of those first, or give -no-dependencies", problem)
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

// checkCounterparts refuses a rerun of which no member could start after an array of gang_after_member.
func checkCounterparts(ctx context.Context, client *remote.Client, earlier *report.Job, indexes []int) error {
	if canMeet(earlier, sched.AfterSuccess) {
		return nil
	}
	stored, err := client.Nomad.AnyJob(ctx, remote.KeyOf(earlier))
	if err != nil {
		return fmt.Errorf("read its dependency %s: %w", earlier.ID, err)
	}
	// Of a job that Nomad has collected, only the outcome counts.
	if stored != nil && stored.Spec != nil && anyMayHaveSucceeded(earlier, stored.Spec, indexes) {
		return nil
	}
	return fmt.Errorf("its members wait for those of %s, which ended as %s, so none of them could run: rerun that first, or give -no-dependencies", earlier.ID, earlier.State)
}

// anyMayHaveSucceeded looks at the members with some indexes of an array that has ended.
func anyMayHaveSucceeded(array *report.Job, spec *jobspec.Spec, indexes []int) bool {
	failed := map[int]bool{}
	for _, member := range array.FailedMembers {
		failed[member.Index] = true
	}
	return spec.IsArray() && slices.ContainsFunc(indexes, func(index int) bool {
		if _, found := spec.RankOfIndex(index); !found {
			return spec.SucceededBefore(index)
		}
		return !failed[index] && (array.Parts == nil || array.Parts.Succeeded > 0)
	})
}

// canMeet reports whether a job meets a condition, or still may.
func canMeet(job *report.Job, on sched.Condition) bool {
	outcome, ended := map[report.State]sched.Outcome{report.Succeeded: sched.Succeeded, report.Failed: sched.Failed, report.Cancelled: sched.Cancelled}[job.State]
	return !ended || !sched.Dependency{On: on, Outcome: outcome}.Doomed()
}
