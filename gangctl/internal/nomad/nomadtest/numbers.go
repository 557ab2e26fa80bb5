package nomadtest

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// numbers returns the indexes that a group is to have, in order. Nomad keeps the lowest of those that
// are in use, even if they are past the count, and fills up with the lowest that are free.
func (n *Nomad) numbers(job *job, group *api.TaskGroup) []int {
	var numbers []int
	for _, a := range n.allocsOf(*job.ID) {
		if a.TaskGroup != *group.Name || a.dismissed() {
			continue
		}
		stays := a.live() && !a.DesiredTransition.ShouldMigrate()
		current := *a.job.JobModifyIndex == *job.JobModifyIndex
		keepsIndex := !a.live() && (job.batch() && current ||
			!job.batch() && a.ClientStatus == api.AllocClientStatusFailed && sameTasks(a.job, job.Job, *group.Name))
		if stays || keepsIndex {
			numbers = append(numbers, a.history.Number)
		}
	}
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	for number := 0; len(numbers) < *group.Count; number++ {
		if !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	return slices.Sorted(slices.Values(numbers[:*group.Count]))
}
