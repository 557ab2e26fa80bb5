// Package query answers users' questions from a published state: about jobs, GPUs, queues and usage, and
// what would become of a job that is submitted now. It runs on the caller's goroutine, and changes nothing.
package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Jobs reports on the jobs of the namespaces that mayRead allows. Running jobs come first, then starting
// ones, then those in line in its order, and then the rest.
func Jobs(s *state.State, mayRead func(string) bool) []report.Job {
	jobs, behind := []report.Job{}, firstHiddenWait(s)
	for key, j := range s.Jobs {
		if j.Job == nil || !mayRead(key.Namespace) {
			continue
		}
		// A derived job is listed only if it still runs and its parent is gone.
		if j.IsDerived() && (s.Parent(j) != nil || j.Phase() == record.Done) {
			continue
		}
		if job := Job(s, key); job != nil {
			job.MayStartLater = !job.ExpectedStart.IsZero() && job.Position > behind
			jobs = append(jobs, *job)
		}
	}
	stateOrder := map[report.State]int{report.Running: -3, report.Starting: -2, report.Queued: -1}
	slices.SortFunc(jobs, func(a, b report.Job) int {
		// As a uint, the position 0 of a job that isn't in line sorts last.
		return cmp.Or(stateOrder[a.State]-stateOrder[b.State], cmp.Compare(uint(a.Position-1), uint(b.Position-1)),
			a.Submitted.Compare(b.Submitted), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return jobs
}

// JobInFull is Job with what takes a look at other jobs.
func JobInFull(s *state.State, key jobspec.Key) *report.Job {
	job := Job(s, key)
	if job == nil {
		return nil
	}
	if job.Launcher != "" {
		job.Launches = launchesOf(s, key)
	}
	job.MayStartLater = !job.ExpectedStart.IsZero() && job.Position > firstHiddenWait(s)
	return job
}

// Job reports on one job. It returns nil for a job that Caravan has nothing to say about.
func Job(s *state.State, key jobspec.Key) *report.Job {
	out := &report.Job{ID: key.ID, Namespace: key.Namespace, Members: []report.Member{}}
	j := asOfNow(s, key)
	job := j.Job
	reportUsers(j, out)
	if job == nil {
		return reportRemoved(s, j, out)
	}
	out.Name, out.Type, out.Priority, out.Submitted = job.Name, job.Type, job.Priority, job.Submitted
	if j.HasSpec() && j.Description != nil && job.Spec.Slurm != nil {
		_, out.Name = j.Description.Overrides.Slurm.Apply(job.Spec.Slurm, job.Name)
	}
	switch {
	case j.HasSpec() && j.Record != nil && j.Record.CreateIndex != j.Job.CreateIndex:
		out.State, out.Reason = report.Queued, "1 earlier job with this ID has yet to be cleared away"
	case j.HasSpec():
		reportGang(s, j, out)
	case j.Record != nil && j.Record.Unheld:
		out.State, out.Reason, out.Ended = report.State(j.Record.Outcome), j.Record.Reason, j.Record.Ended
	case s.UnreadableRecord(key) != "":
		out.State, out.Reason = report.Invalid, s.UnreadableRecord(key)
	case len(job.IgnoredOptions) > 0:
		out.State = cmp.Or(report.State(state.PlainOutcome(job, j.Allocs)), report.Running)
		out.Warnings = []string{fmt.Sprintf("the job has %s but not the hold, so Nomad places it alone and the keys do nothing: "+
			"add the hold, or submit it through the proxy or with gangctl run", strings.Join(job.IgnoredOptions, ", "))}
	default:
		return nil
	}
	return out
}

// reportUsers adds whom a job belongs to, its run, and what users have done to that.
func reportUsers(j *state.Job, out *report.Job) {
	owner := j.ShownOwner()
	out.User, out.UserUnverified = owner.User, owner.Unverified
	if j.Record != nil && !j.HasEarlierJobsRecord() {
		out.Run = j.Record.RunID()
		for _, change := range j.Record.Changes {
			out.Changes = append(out.Changes, report.Change(change))
		}
	}
}

// asOfNow returns a copy of a job to report on.
func asOfNow(s *state.State, key jobspec.Key) *state.Job {
	j := *cmp.Or(s.Jobs[key], &state.Job{Key: key})
	j.Now, j.Directory = time.Now(), s.Directory
	// A job that was submitted again must not show the last run's outcome while its new record is being saved.
	if j.HasSpec() && j.Phase() == record.Done && !j.Idle() {
		j.Record = j.ExpectedRecord()
	}
	return &j
}

// reportRemoved reports on a job that Nomad no longer has, from its record or its ending. It returns nil if
// neither knows the job.
func reportRemoved(s *state.State, j *state.Job, out *report.Job) *report.Job {
	const beingRead = "Nomad no longer has the job, and its result is being read"
	// A short job can run and be collected before Nomad has answered its admission.
	if j.Record == nil && (j.Admitting() || j.Failure != nil && j.Failure.SaveInDoubt) {
		out.State, out.Reason = report.Running, beingRead
		return out
	}
	ending := s.Endings.Find(j.Key)
	if j.Record != nil && !j.Record.Unheld && !j.HasStoredEnding() {
		if j.Record.Phase != record.Done {
			out.State, out.Attempt, out.Reason = report.Running, j.Record.Attempt, beingRead
			out.Restarts, out.Submitted, out.Started = j.Record.Restarts, j.Record.Submitted, j.Record.Current.Started
			if d := j.Description; d != nil {
				out.Queue, out.Priority, out.Size, out.GPUMilli = d.Gang.Queue, d.Gang.Priority, d.Spec.Size(), d.Gang.GPUMilli()
			}
			return out
		}
		ending = new(j.Record.Ending())
	}
	if plain := s.Endings.FindPlain(j.Key); plain != nil && (ending == nil || plain.Ended.After(ending.Ended)) {
		ending = plain
		ending.Reason = "it had no hold, and Nomad no longer has it"
	}
	if ending == nil {
		return nil
	}
	out.State, out.Ended, out.ExitCode, out.Attempt, out.Restarts = report.State(ending.Outcome), ending.Ended, ending.ExitCode, ending.Attempt, ending.Restarts
	out.Run, out.Signal, out.EndCause = ending.Run, ending.Signal, report.EndCause(ending.Cause)
	out.Reason = cmp.Or(ending.Reason, "Nomad no longer has the job")
	return out
}
