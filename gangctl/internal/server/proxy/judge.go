package proxy

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
)

// result is what has come of a change. It has had its effect if both texts are empty.
type result struct {
	waiting, failure string
	// stage changes when the waiting job's state or its position does.
	stage string
}

func waitingFor(text string) result { return result{waiting: text, stage: text} }

// judge says what has come of the change behind an evaluation. job is nil if Nomad no longer has it.
func (c *call) judge(f *followed, job *storedJob, nomadsStatus string) result {
	if f.failure != "" {
		return result{failure: f.failure}
	}
	if f.trigger == triggeredByStop || job != nil && job.Stop && job.Index <= f.index {
		return c.judgeStop(f, nomadsStatus)
	}
	if job != nil && (job.spec() == nil || job.Spec.Fingerprint != f.fingerprint) {
		return result{failure: fmt.Sprintf("%s was replaced by another version, or reverted, before it had started", f.job.ID)}
	}
	progress, err := c.progress(f.job, f.index, longPatience)
	f.placed = err == nil && progress.State != report.Queued
	gone := result{failure: f.job.ID + " was purged before it had started"}
	switch {
	case err != nil && job == nil:
		return result{failure: f.job.ID + " was purged or collected, and " + noLeader}
	case err != nil && job.Stop:
		return result{failure: f.job.ID + " was stopped"}
	case err != nil:
		return waitingFor("waiting: " + noLeader)
	case !progress.Seen:
		return waitingFor("waiting for the controller to see it")
	case job == nil && (progress.State == "" || progress.State.Ended() && progress.Ended.Before(f.since)):
		// What the history has is of an earlier run.
		return gone
	case progress.Started, progress.State == report.Succeeded:
		return result{}
	case progress.Setback != "":
		return result{failure: fmt.Sprintf("%s has not started whole: %s", f.job.ID, progress.Setback)}
	case progress.HasEnded():
		return result{failure: ending(f.job.ID, progress)}
	}
	if progress.State == report.Running && !f.parent {
		// It is the version before that runs, or not all commands have started yet.
		progress.State = report.Starting
	}
	return result{waiting: cmp.Or(waitingText(progress), "waiting"), stage: fmt.Sprint(progress.State, progress.Position)}
}

// ending says how a job has ended, and why.
func ending(id string, progress *report.Progress) string {
	verbs := map[report.State]string{
		report.Succeeded: "has succeeded", report.Cancelled: "was cancelled", report.Failed: "has failed", report.Invalid: "is invalid",
	}
	return fmt.Sprintf("%s %s: %s", id, verbs[progress.State], progress.Reason)
}

// judgeStop waits for Nomad to stop a job's allocations, and for the controller to stop its derived jobs.
func (c *call) judgeStop(f *followed, nomadsStatus string) result {
	switch {
	case nomadsStatus == api.EvalStatusPending:
		return waitingFor(api.EvalStatusPending)
	case !f.parent:
		return result{}
	}
	switch progress, err := c.progress(f.job, f.index, longPatience); {
	case err != nil:
		return waitingFor("its members run on: " + noLeader)
	case !progress.Seen, progress.DerivedJobs > 0 && progress.State != report.Running && progress.State != report.Queued:
		return waitingFor("stopping its members")
	}
	return result{}
}
