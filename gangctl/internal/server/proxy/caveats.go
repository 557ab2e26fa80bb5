package proxy

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// This file has the warnings about what a change does to a job that runs, which "job plan" and "job run" both give.

// leavingCaveats returns the warning for a job that is to replace a stored one, which may be nil, without the hold.
func leavingCaveats(stored *storedJob) []string {
	if stored.spec() == nil || stored.Stop || stored.Dead {
		return nil
	}
	return []string{fmt.Sprintf(`%s leaves the queues with this change, so its members are replaced, and no longer start together: `+
		`gang_hold = "true" in its meta keeps it a gang`, stored.ID)}
}

// inPlaceCaveats returns the warnings for a change that restarts no member of the jobspec's own groups.
func inPlaceCaveats(stored *storedJob, held *jobspec.Job, progress report.Progress) (warnings []string) {
	if progress.State != report.Running || held.Spec.Kind != jobspec.Gang {
		return nil
	}
	if added := stored.addedMembers(); added > 0 {
		warnings = append(warnings, fmt.Sprintf("this change stops the %d members that growth has added, without a checkpoint, and the gang grows anew", added))
	}
	if slices.ContainsFunc(progress.Members, func(m report.Member) bool { return m.Status == api.AllocClientStatusComplete }) {
		return append(warnings, "a member has finished, and would run again in a new version, so this change takes effect only when the gang restarts")
	}
	if held.Priority != stored.Priority && progress.Priority != stored.Priority && progress.Priority != held.Priority {
		warnings = append(warnings, fmt.Sprintf("the priority stays %d, as gangctl update has set it, until this run ends", progress.Priority))
	}
	return warnings
}

// addedMembers counts the members that growth has added to a gang.
func (s *storedJob) addedMembers() (count int) {
	if s.Mark == nil {
		return 0
	}
	for _, group := range s.Mark.Groups {
		if group.Added {
			count += group.Count
		}
	}
	return count
}
