package query

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

func TestWhatNeverRanDoesNotGetTheOutcomeOfAnEarlierRun(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*state.Job)
		want   report.State
	}{
		"it is what ran":       {func(*state.Job) {}, report.Succeeded},
		"it ran and is purged": {func(j *state.Job) { j.Job, j.Removal = nil, &nomad.Removal{Job: j.Job} }, report.Succeeded},
		"it is invalid": {func(j *state.Job) {
			j.Record.Fingerprint, j.ConfigProblem = "earlier", errors.New("there is no such queue")
		}, report.Invalid},
		"it was invalid and is collected": {func(j *state.Job) {
			j.Record.Fingerprint = "earlier"
			j.Job, j.Removal = nil, &nomad.Removal{Job: j.Job, Collected: true}
		}, report.Cancelled},
		"it ran, and only the removal of an earlier job is known": {func(j *state.Job) {
			j.Record.Fingerprint, j.Record.CreateIndex = "later", j.Job.CreateIndex+1
			j.Job, j.Removal = nil, &nomad.Removal{Job: j.Job, Collected: true}
		}, report.Succeeded},
		"it was submitted again and purged": {func(j *state.Job) {
			j.Job.Stop, j.Job.Index, j.Record.EndIndex = false, 8, 7
			j.Job, j.Removal = nil, &nomad.Removal{Job: j.Job}
		}, report.Cancelled},
		"it was submitted again as it ran, and is purged": {func(j *state.Job) {
			j.Job.Stop, j.Job.Index, j.Record.EndIndex = false, 6, 7
			j.Job, j.Removal = nil, &nomad.Removal{Job: j.Job}
		}, report.Succeeded},
	} {
		t.Run(name, func(t *testing.T) {
			job := jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t", 500))))
			job.Stop = true
			j := state.NewJob(job.Key)
			j.Managed, j.Job, j.Description = true, job, &state.Description{Spec: job.Spec}
			j.Record = &record.Record{CreateIndex: job.CreateIndex, Fingerprint: job.Spec.Fingerprint, Phase: record.Done, Outcome: record.Succeeded}
			c.change(j)
			progress := Progress(&state.State{Config: config.Default(), Index: 9, Jobs: map[jobspec.Key]*state.Job{j.Key: j}}, j.Key, 9)
			require.True(t, progress.Seen)
			require.Equal(t, c.want, progress.State)
			require.Equal(t, c.want == report.Succeeded && j.Job != nil, progress.Started)
		})
	}
}
