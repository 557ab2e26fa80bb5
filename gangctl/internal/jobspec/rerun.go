package jobspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Rerun says how a job that is submitted again differs from the first.
type Rerun struct {
	ID string
	// IDInArgs also replaces the old ID in the tasks' arguments, where "gangctl submit -output" puts it.
	IDInArgs bool
	// Indexes, if set, are the only members of an array to run.
	Indexes []int
	// Succeeded has those of the others that are known to have succeeded.
	Succeeded           []int
	WithoutDependencies bool
	// Successors has, by the ID of a job that it depended on, the job to depend on in its place.
	Successors map[string]string
}

// Again returns the held job as a user would submit it, with nothing of its earlier run or submitter.
func (s *Spec) Again(r Rerun) (*Job, error) {
	raw := s.Raw
	var err error
	if r.Indexes != nil {
		if raw, err = s.Narrow(r.Indexes); err != nil {
			return nil, err
		}
	}
	raw, err = rewrite(raw, func(job object) error {
		for _, field := range serverFields() {
			delete(job, field)
		}
		if old := valueOr(s.Source.ID, ""); old != r.ID {
			job["ID"] = r.ID
			forgetScalingTargets(job)
			if r.IDInArgs {
				replaceInArgs(job, old, r.ID)
			}
		}
		meta := objectAt(job, []string{"Meta"})
		if len(r.Succeeded) > 0 {
			all := slices.Sorted(slices.Values(slices.Concat(s.Options.SucceededBefore, r.Succeeded)))
			meta[succeededKey] = FormatIndexes(slices.Compact(all))
		}
		for key, value := range meta {
			switch ids, _ := value.(string); {
			case !strings.HasPrefix(key, "gang_after_") && (key != SingletonKey || !r.WithoutDependencies):
			case r.WithoutDependencies:
				delete(meta, key)
			case len(r.Successors) > 0 && key != AfterModeKey:
				meta[key] = replaceIDs(ids, r.Successors)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	job, err := Read(raw)
	if err == nil && job.Spec != nil && job.Spec.Problem != nil {
		err = fmt.Errorf("the job is invalid: %w", job.Spec.Problem)
	}
	return job, err
}

// replaceIDs changes a list with commas.
func replaceIDs(text string, replacements map[string]string) string {
	ids := strings.Split(text, ",")
	for i, id := range ids {
		job, delay := CutDelay(strings.TrimSpace(id))
		if successor := replacements[job]; successor != "" {
			id = successor + delay
		}
		ids[i] = cmp.Or(replacements[strings.TrimSpace(ids[i])], id)
	}
	return strings.Join(ids, ",")
}

func replaceInArgs(job object, old, replacement string) {
	for _, group := range objects(job["TaskGroups"]) {
		for _, task := range objects(group["Tasks"]) {
			args := list(objectAt(task, []string{"Config"})["args"])
			for i, arg := range args {
				if text, ok := arg.(string); ok {
					args[i] = strings.ReplaceAll(text, old, replacement)
				}
			}
		}
	}
}

// forgetScalingTargets removes what ties a job's scaling policies to its ID. Nomad fills that in again.
func forgetScalingTargets(job object) {
	for _, group := range objects(job["TaskGroups"]) {
		policies := objects([]any{group["Scaling"]})
		for _, task := range objects(group["Tasks"]) {
			policies = slices.Concat(policies, objects(task["ScalingPolicies"]))
		}
		for _, policy := range policies {
			for _, key := range []string{"ID", "Target", "CreateIndex", "ModifyIndex"} {
				delete(policy, key)
			}
		}
	}
}
