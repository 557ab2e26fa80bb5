package jobspec

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Hold returns the JSON of the job's held form, stopped or not.
func (j *Job) Hold(stop bool) ([]byte, error) {
	raw := j.Spec.Raw
	if raw == nil {
		// The mark is unreadable, so there is no held form to go back to.
		raw, stop = j.Raw, true
	}
	return nextVersion(raw, func(job object) error {
		job["Stop"] = stop
		return nil
	})
}

// WithHold reads a job that a user wrote, and gives it the hold and a namespace if it lacks them.
func WithHold(raw []byte, namespace string) (*Job, error) {
	given, err := Read(raw)
	if err != nil {
		return nil, err
	}
	if given.Form == Admitted && given.Spec.Raw != nil {
		raw = given.Spec.Raw
	}
	raw, err = rewrite(raw, func(job object) error {
		if given.Form == Plain {
			job["Constraints"] = append(list(job["Constraints"]), constraint(HoldAttribute, "is_set", ""))
		}
		if name, _ := job["Namespace"].(string); name == "" {
			job["Namespace"] = namespace
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Read(raw)
}

// HoldAttribute is the attribute that the hold constraint asks for. No node has it, so Nomad places nothing of
// a held job.
const HoldAttribute = "${meta.gang_admitted}"

func isHold(c *api.Constraint) bool {
	return c != nil && c.LTarget == HoldAttribute && slices.Contains([]string{"is_set", "=", "==", "is"}, c.Operand)
}

// hasHold reports whether a job has the hold. It also finds one that is in the wrong place, so that the user
// can be told.
func hasHold(job *api.Job) bool {
	found := slices.ContainsFunc(job.Constraints, isHold)
	for _, group := range job.TaskGroups {
		found = found || groupHasHold(group)
	}
	return found
}

func groupHasHold(group *api.TaskGroup) bool {
	return slices.ContainsFunc(group.Constraints, isHold) || slices.ContainsFunc(group.Tasks, func(t *api.Task) bool {
		return slices.ContainsFunc(t.Constraints, isHold)
	})
}
