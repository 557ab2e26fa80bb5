package view

import (
	"context"

	"caravan/gangctl/internal/jobspec"
)

// Target is the entries of one job or array that a command acts on.
type Target []Job

// Targets groups entries by their jobs and arrays, in the order in which they come.
func Targets(jobs []Job) (targets []Target) {
	positions := map[jobspec.Key]int{}
	for _, job := range jobs {
		if _, seen := positions[job.Key()]; !seen {
			positions[job.Key()], targets = len(targets), append(targets, nil)
		}
		targets[positions[job.Key()]] = append(targets[positions[job.Key()]], job)
	}
	return targets
}

// Indexes returns those of an array's entries, and nil for any other job.
func (t Target) Indexes() (indexes []int) {
	for _, job := range t {
		indexes = append(indexes, job.IndexList()...)
	}
	return indexes
}

// Change posts to one route for a job, and to another for the tasks of an array.
func (s *Session) Change(ctx context.Context, t Target, jobRoute, tasksRoute string) error {
	if indexes := t.Indexes(); indexes != nil {
		return s.Client.ChangeTasks(ctx, tasksRoute, t[0].Key(), indexes)
	}
	return s.Client.Change(ctx, jobRoute, t[0].Key())
}

// NamesAllOf reports whether an ID is that of a job, or of all of an array.
func (id ID) NamesAllOf(j Job) bool { return id.Indexes == nil && id.Number == j.ArrayNumber() }
