package nomadtest

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// wantedIndexes returns the allocation indexes that a group should have, in order. Nomad keeps the lowest of those that
// are in use, even if they are past the count, and fills up with the lowest that are free.
func (n *Nomad) wantedIndexes(job *job, group *api.TaskGroup) []int {
	var indexes []int
	for _, a := range n.allocsOf(*job.ID) {
		if a.TaskGroup != *group.Name || a.desiredToStop() {
			continue
		}
		stays := a.live() && !a.DesiredTransition.ShouldMigrate()
		current := *a.job.JobModifyIndex == *job.JobModifyIndex
		keepsIndex := !a.live() && (job.batch() && current ||
			!job.batch() && a.ClientStatus == api.AllocClientStatusFailed && updatesInPlace(a.job, job.Job, *group.Name))
		if stays || keepsIndex {
			indexes = append(indexes, a.history.Number)
		}
	}
	indexes = slices.Compact(slices.Sorted(slices.Values(indexes)))
	for index := 0; len(indexes) < *group.Count; index++ {
		if !slices.Contains(indexes, index) {
			indexes = append(indexes, index)
		}
	}
	return slices.Sorted(slices.Values(indexes[:*group.Count]))
}
