package query

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// reportLauncher reports on a periodic or parameterized job. It has the state that Nomad gives it, though only its launches run.
func reportLauncher(spec *jobspec.Spec, out *report.Job) {
	out.State, out.Reason, out.Launcher = report.Running, "each of its launches is queued as a job of its own", report.Parameterized
	if spec.Source.Periodic != nil {
		out.Launcher = report.Periodic
	}
}

// Launches returns the newest launches that Nomad has of a job, newest first. It takes a look at every job.
func Launches(s *state.State, launcher jobspec.Key) (launches []report.Launch) {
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
