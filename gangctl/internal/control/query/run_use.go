package query

import (
	"cmp"
	"maps"
	"time"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
)

// UseByRun sums samples by the IDs of runs. A derived job counts as its parent, and a run without a sample is left out.
func UseByRun(s *state.State, samples gpuuse.Samples) map[string]history.UseSample {
	sums := map[string]history.UseSample{}
	for _, j := range s.Jobs {
		if j.Record == nil || !j.HoldsResources() {
			continue
		}
		whole := cmp.Or(s.Parent(j), j)
		run := whole.Record.RunID()
		sum, seen := sums[run]
		if !seen {
			sum.Began = cmp.Or(startOf(s, whole), s.Now)
		}
		j.EachBookedShare(func(alloc *nomad.Alloc, share nomad.TaskShare) {
			sum.Booked += float64(share.Milli)
			if sample, known := samples[gpuuse.KeyOf(alloc, share)]; known {
				sum.Sampled += float64(share.Milli)
				sum.Used += sample.OfShare() * float64(share.Milli)
			}
		})
		sums[run] = sum
	}
	maps.DeleteFunc(sums, func(_ string, sum history.UseSample) bool { return sum.Sampled == 0 })
	return sums
}

// startOf returns that of a gang's attempt, or of a parent's first derived job.
func startOf(s *state.State, j *state.Job) time.Time {
	if j.Record.DerivedJobs != nil {
		return j.FirstStart(state.AsDerivedJobs(s.DerivedJobs(j.Key)))
	}
	return j.Record.Current.Started
}
