package terraform_test

import (
	"cmp"
	"maps"

	"github.com/hashicorp/nomad/api"
)

// state has those attributes of a nomad_job that an admission could upset.
type state struct {
	id, namespace, jobspec, status string
	modifyIndex                    uint64
	constraints                    []*api.Constraint
	taskGroups                     []taskGroup
	allocationIDs                  []string
}

// taskGroup is an element of the attribute task_groups, less its volumes.
type taskGroup struct {
	name  string
	count int
	meta  map[string]string
	// update is nil for a group without an update strategy.
	update *api.UpdateStrategy
	tasks  []task
}

type task struct {
	name, driver string
	meta         map[string]string
}

func (s *state) readJob(job *api.Job) {
	s.status, s.modifyIndex = *job.Status, *job.JobModifyIndex
	s.constraints = append([]*api.Constraint{}, job.Constraints...)
	s.taskGroups = flattenTaskGroups(job)
}

// flattenTaskGroups keeps of a job's groups what the provider does. Terraform takes a missing map for an empty one.
func flattenTaskGroups(job *api.Job) (groups []taskGroup) {
	orEmpty := func(meta map[string]string) map[string]string { return maps.Collect(maps.All(meta)) }
	for _, source := range job.TaskGroups {
		group := taskGroup{name: *source.Name, count: *cmp.Or(source.Count, new(1)), meta: orEmpty(source.Meta)}
		if u := source.Update; u != nil {
			group.update = &api.UpdateStrategy{
				Stagger: u.Stagger, MaxParallel: u.MaxParallel, HealthCheck: u.HealthCheck, MinHealthyTime: u.MinHealthyTime,
				HealthyDeadline: u.HealthyDeadline, AutoRevert: u.AutoRevert, Canary: u.Canary,
			}
		}
		for _, t := range source.Tasks {
			group.tasks = append(group.tasks, task{name: t.Name, driver: t.Driver, meta: orEmpty(t.Meta)})
		}
		groups = append(groups, group)
	}
	return groups
}

// plannedTaskGroups is what the provider expects of a job that it has parsed. It fills in the defaults of a group's
// update block. The provider also merges the job's own block into that, but the jobspecs here have none.
func plannedTaskGroups(job *api.Job) []taskGroup {
	for _, group := range job.TaskGroups {
		if group.Update != nil {
			group.Update.Canonicalize()
		}
	}
	return flattenTaskGroups(job)
}

// keepCounts gives planned groups the counts that their namesakes have now.
func keepCounts(planned, current []taskGroup) {
	for i := range planned {
		for _, group := range current {
			if group.name == planned[i].name {
				planned[i].count = group.count
			}
		}
	}
}
