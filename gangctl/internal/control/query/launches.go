package query

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// launcherKind returns "" for a job that makes no launches.
func launcherKind(spec *jobspec.Spec) string {
	switch {
	case spec.Kind != jobspec.Launcher:
		return ""
	case spec.Source.Periodic != nil:
		return report.Periodic
	}
	return report.Parameterized
}

// launchesOf returns the newest launches that Nomad has of a job, newest first. It takes a look at every job.
func launchesOf(s *state.State, launcher jobspec.Key) (launches []report.Launch) {
	var jobs []*jobspec.Job
	for key, j := range s.Jobs {
		if key.Namespace == launcher.Namespace && j.Job != nil && j.Job.ParentID == launcher.ID && !j.IsDerived() {
			jobs = append(jobs, j.Job)
		}
	}
	slices.SortFunc(jobs, func(a, b *jobspec.Job) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	for _, launch := range jobs[:min(len(jobs), report.MostLaunches)] {
		if job := Job(s, launch.Key); job != nil {
			launches = append(launches, report.Launch{ID: job.ID, State: job.State, Submitted: job.Submitted, Reason: job.Reason})
		}
	}
	return launches
}
