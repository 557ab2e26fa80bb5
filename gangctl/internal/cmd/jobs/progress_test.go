package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

func TestOnlyASlowStartShowsWhatItWaitsFor(t *testing.T) {
	var out strings.Builder
	printer := progressPrinter{to: &out}
	for _, step := range []struct {
		second int64
		state  report.State
		reason string
	}{
		{0, report.Queued, "0 fit"}, {9, report.Queued, "1 fits"},
		{10, report.Starting, "at the gate"}, {11, report.Starting, "rank 0 downloads"}, {15, report.Starting, "rank 1 downloads"},
		{16, report.Starting, "rank 2 downloads"}, {21, report.Starting, "rank 2 downloads"}, {99, report.Starting, "rank 2 downloads"},
		{100, report.Failed, "rank 2 exited with 3"},
	} {
		printer.update(report.Job{ID: "a", State: step.state, Reason: step.reason}, time.Unix(step.second, 0))
	}
	assert.Equal(t, "a is queued: 0 fit\na is starting\na is starting: rank 1 downloads\na is starting: rank 2 downloads\n"+
		"a has failed: rank 2 exited with 3\n", out.String())
}

func TestTheListShowsASharedWarningOnce(t *testing.T) {
	var jobs []report.Job
	for _, id := range strings.Fields("a b c d e") {
		jobs = append(jobs, report.Job{ID: id, Warnings: []string{"shared"}})
	}
	jobs[1].Warnings = append(jobs[1].Warnings, "its own")
	var out strings.Builder
	require.NoError(t, showJobs(&out, jobs))
	assert.True(t, strings.HasSuffix(out.String(), "\nWarning: a, b, c and 2 more: shared\nWarning: b: its own\n"), out.String())
}

func TestExecSaysWhyAMemberIsOutOfReach(t *testing.T) {
	job := &report.Job{ID: "a", State: report.Running, Size: 2, Members: []report.Member{{Status: "running"}, {Rank: 1, Status: report.MemberKilled}}}
	err := (&execution{job: job, rank: 1}).run(t.Context(), cli.Streams{})
	assert.EqualError(t, err, "rank 1 of a isn't running: its status is killed")

	job.State, job.Reason = report.Starting, "rank 1 downloads"
	err = (&execution{job: job, rank: firstRunning}).run(t.Context(), cli.Streams{})
	assert.ErrorContains(t, err, "a is starting: rank 1 downloads")
}
