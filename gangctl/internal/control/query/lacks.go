package query

import (
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Lacks returns the capacity that each waiting gang lacks, if any.
func Lacks(s *state.State) map[jobspec.Key][]sched.Lack {
	lacks, waits := map[jobspec.Key][]sched.Lack{}, s.Decision.Waits()
	for key, j := range s.Jobs {
		if j.Description != nil && len(waits[j.Description.Gang.ID].Lacks) > 0 {
			lacks[key] = waits[j.Description.Gang.ID].Lacks
		}
	}
	return lacks
}
