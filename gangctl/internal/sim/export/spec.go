package export

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/sim/trace"
)

// addJobspecFields adds what only the jobspec says, if Nomad still has that version.
func addJobspecFields(job *trace.Job, a attempt, versions []*api.Job, models []string) {
	spec := findVersion(versions, a.version)
	if spec == nil {
		return
	}
	// The controller admits a held job as its next version.
	if before := findVersion(versions, a.version-1); before != nil && held(before) && !held(spec) {
		spec = before
	}
	if spec.SubmitTime != nil {
		job.Arrival = min(job.Arrival, seconds(time.Unix(0, *spec.SubmitTime)))
	}
	addOptions(job, spec, a.group, models)
}

// addOptions adds how a group of a jobspec asks to be scheduled.
func addOptions(job *trace.Job, spec *api.Job, groupName string, models []string) {
	if spec.Priority != nil {
		job.Priority = *spec.Priority
	}
	options := jobspec.OptionsOf(spec)
	job.Queue, job.Topology = options.Queue, options.Scheduling.Topology.Required
	job.Mobility = options.Scheduling.Mobility
	job.Walltime = options.Walltime.Round(time.Second).Seconds()
	if group := spec.LookupTaskGroup(groupName); group != nil {
		job.Topology = cmp.Or(jobspec.GroupOf(group).Topology.Required, job.Topology)
		job.Models = acceptedModels(group, models)
	}
}

func findVersion(versions []*api.Job, version uint64) *api.Job {
	for _, job := range versions {
		if job.Version != nil && *job.Version == version {
			return job
		}
	}
	return nil
}

func held(job *api.Job) bool {
	return slices.ContainsFunc(job.Constraints, func(c *api.Constraint) bool { return c.LTarget == jobspec.HoldAttribute })
}

// acceptedModels returns nil if the group's constraints rule out none of the models, or all.
func acceptedModels(group *api.TaskGroup, models []string) []string {
	accepted := slices.Clone(models)
	for _, task := range group.Tasks {
		for i := 0; task.Resources != nil && i < len(task.Resources.Devices); i++ {
			device := task.Resources.Devices[i]
			accepted = slices.DeleteFunc(accepted, func(model string) bool {
				named, byName := strings.CutPrefix(device.Name, "nvidia/gpu/")
				return byName && named != model || slices.ContainsFunc(device.Constraints, func(c *api.Constraint) bool { return rulesOut(c, model) })
			})
		}
	}
	if len(accepted) == 0 || len(accepted) == len(models) {
		return nil
	}
	return accepted
}

func rulesOut(c *api.Constraint, model string) bool {
	if c.LTarget != "${device.attr.model}" && c.LTarget != "${device.model}" {
		return false
	}
	switch c.Operand {
	case "=", "==", "is":
		return model != c.RTarget
	case "!=", "not":
		return model == c.RTarget
	case api.ConstraintRegex:
		matches, err := regexp.MatchString(c.RTarget, model)
		return err == nil && !matches
	case api.ConstraintSetContainsAny:
		return !slices.ContainsFunc(strings.Split(c.RTarget, ","), func(name string) bool { return strings.TrimSpace(name) == model })
	default:
		return false
	}
}
