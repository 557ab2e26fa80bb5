package loop_test

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// checkJournal compares what has reached the history and the webhook with what the model's allocations did.
func (a *audit) checkJournal() {
	all := a.journal.database.All()
	runs := map[string]history.Run{}
	for _, run := range all.Runs {
		runs[run.ID] = run
		assert.Contains(a, []string{"succeeded", "failed", "cancelled"}, run.State, "the state of a run of %s", run.Job)
	}
	members, attempts := map[string]history.Member{}, map[string]history.Attempt{}
	for _, attempt := range all.Attempts {
		assert.NotEmpty(a, runs[attempt.Run].ID, "an attempt of %s has no run", attempt.Job)
		assert.False(a, attempt.Ended.IsZero() || attempt.Cause == "", "attempt %d of %s has no end", attempt.Number, attempt.Job)
		if run := runs[attempt.Run]; run.Reason != journal.ReasonUnknown {
			assert.False(a, attempt.Started.Before(run.Submitted), "attempt %d of %s is older than its submission", attempt.Number, attempt.Job)
			a.checkParentsStart(runs[run.ParentRun], run)
		}
		for _, m := range attempt.Members {
			members[m.AllocID], attempts[m.AllocID] = m, attempt
			assert.False(a, m.Released.IsZero(), "%s of %s is billed for ever", m.AllocID, attempt.Job)
		}
	}
	for _, att := range a.attempts {
		// enteredAs has the history's attempts that the commands of this one are in.
		enteredAs := map[string]bool{}
		for _, truth := range att.members {
			m, entered := members[truth.Alloc]
			delete(members, truth.Alloc)
			if att.job.reusesMembers {
				maps.DeleteFunc(members, func(_ string, part history.Member) bool { return part.Allocation() == truth.Alloc })
				continue
			}
			if truth.Token == "" || len(truth.Commands) == 0 || a.endIsUnknowable(truth) {
				continue
			}
			about := fmt.Sprintf("%.8s of %s\n%s", truth.Alloc, truth.Job, a.timeline(att.job))
			if assert.True(a, entered, "the history lacks %s", about) {
				assert.Equal(a, truth.Job, attempts[m.AllocID].Job)
				enteredAs[attempts[m.AllocID].ID] = true
				a.checkEnteredMember(truth, m, about)
			}
		}
		assert.LessOrEqual(a, len(enteredAs), 1, "an attempt of %s is entered as several\n%s", att.job.id, a.timeline(att.job))
	}
	assert.Empty(a, members, "the history has members that never were")
	a.checkTasksInHistory(all)
	a.checkBill(all)
	a.checkEvents(all)

	paths, err := a.user.VariablePaths(a.Context(), api.DefaultNamespace, "caravan/journal/")
	require.NoError(a, err)
	assert.Subset(a, []string{"caravan/journal/cursor"}, paths, "pages are left behind")
}

// checkParentsStart: a parent has started by the time that a derived job has, unless it was removed before that was known,
// or was stopped while an admission was under way.
func (a *audit) checkParentsStart(parent, derived history.Run) {
	removedFirst := parent.Started.IsZero() && strings.Contains(parent.Reason, "purged") && parent.Ended.Before(derived.Started.Add(maxLag))
	stoppedFirst := parent.Started.IsZero() && parent.State == "cancelled" && derived.Started.After(parent.Ended) && derived.Started.Before(parent.Ended.Add(maxLag))
	if parent.ID != "" && !derived.Started.IsZero() && !removedFirst && !stoppedFirst {
		assert.WithinRange(a, parent.Started, parent.Submitted, derived.Started, "the start of %s", parent.Job)
	}
}

func (a *audit) checkEnteredMember(truth nomadtest.Member, m history.Member, about string) {
	// The model's clients take a few steps to note a task's start and end.
	const steps = 300 * time.Millisecond
	last := lastCommand(truth)
	// The wait for the release is not billed. Of a task that our driver has restarted, Nomad may have reported only
	// the last start.
	bookedFrom := earliest(cmp.Or(truth.Cleared, truth.Placed), truth.Commands[0].Started)
	if m.Provisional && (a.features[failovers] || m.ExitCode == nil) {
		// No leader may have seen the event of its release.
		bookedFrom = truth.Placed
	}
	assert.WithinRange(a, m.Booked, bookedFrom, last.Started.Add(steps), "the booking of %s", about)
	releasedBy := last.Ended.Add(steps)
	// A read can find its job gone before the event of its end has come.
	endUnseen := m.ExitCode == nil && happenedBy(truth.Deleted, truth.Reported.Add(maxLag))
	switch {
	case endUnseen:
		releasedBy = truth.Deleted.Add(maxLag)
	case last.Ending == nomadtest.Restarted, last.Ending == nomadtest.Died:
		releasedBy = truth.Reported
	}
	assert.WithinRange(a, m.Released, last.Ended, releasedBy, "the release of %s", about)
	var shares []nomadtest.Share
	for _, share := range m.GPUs {
		shares = append(shares, nomadtest.Share{GPU: share.UUID, Milli: share.Milli})
	}
	assert.ElementsMatch(a, truth.Shares, shares, about)
	if endUnseen {
		return
	}
	if last.Ending == nomadtest.Exited {
		assert.Equal(a, &last.ExitCode, m.ExitCode, "the exit code of %s", about)
	}
	if crashed(truth) {
		assert.Equal(a, "stderr of "+m.AllocID, string(m.Stderr), about)
	}
}

// checkBill gives SQLite all that was sent, repeats included. Its bill must count each member once.
func (a *audit) checkBill(all history.Batch) {
	store := history.New(history.Options{Path: filepath.Join(a.TempDir(), "history.db")})
	defer func() { assert.NoError(a, store.Close()) }()
	require.NoError(a, store.Write(a.Context(), a.journal.database.Written()))
	bill, err := store.Bill(a.Context(), []string{api.DefaultNamespace}, report.HistoryQuery{By: report.ByUser}, nil, time.Now())
	require.NoError(a, err)
	var billed, held float64
	for _, line := range bill.Lines {
		billed += line.Booked * time.Hour.Seconds()
	}
	for _, attempt := range all.Attempts {
		for _, m := range attempt.Members {
			for _, share := range m.GPUs {
				held += m.Released.Sub(m.Booked).Seconds() * float64(share.Milli) / names.WholeGPU
			}
		}
	}
	assert.InDelta(a, held, billed, 0.01, "the GPU-seconds of the bill")
}

// checkEvents holds the webhook's events to the history.
func (a *audit) checkEvents(all history.Batch) {
	events, _ := a.journal.webhook.Events()
	for _, run := range all.Runs {
		if run.Reason == journal.ReasonUnknown {
			continue
		}
		var told []string
		for _, event := range events {
			if event.Run == run.ID {
				told = append(told, fmt.Sprint(event.Type, " ", event.Attempt))
			}
		}
		// A leader that dies right after a waiting job's purge, or a waiting derived job's removal, leaves nothing to go by.
		mayBeLost := a.features[failovers] && run.Started.IsZero() && (run.Reason == "the job was purged" || run.ParentJob != "")
		if len(told) == 0 && mayBeLost || !assert.NotEmpty(a, told, "a run of %s has no events", run.Job) {
			continue
		}
		assert.Contains(a, told[len(told)-1], "job."+run.State, "the last event of %s among %q", run.Job, told)
		for _, attempt := range all.Attempts {
			if attempt.Run != run.ID || attempt.Number == 0 {
				continue
			}
			started := slices.Index(told, fmt.Sprint(report.JobStarted, " ", attempt.Number))
			if attempt.Cause == "succeeded" {
				assert.GreaterOrEqual(a, started, 0, "the start of attempt %d of %s among %q", attempt.Number, run.Job, told)
			}
			if attempt.Cause == "moved" || attempt.Cause == "turn" {
				moved := slices.Index(told, fmt.Sprint(report.JobMoved, " ", attempt.Number))
				assert.Greater(a, moved, started, "the move of attempt %d of %s among %q", attempt.Number, run.Job, told)
			}
			if attempt.Cause == "preempted" {
				preempted := slices.Index(told, fmt.Sprint(report.JobPreempted, " ", attempt.Number))
				if started < 0 {
					preempted = slices.Index(told, fmt.Sprint(report.JobPreempted, " ", 0))
				}
				assert.Greater(a, preempted, started, "the preemption of attempt %d of %s among %q", attempt.Number, run.Job, told)
			}
		}
	}
}
