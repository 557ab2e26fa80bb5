package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// After a change to a job, the nomad command reads the change's evaluation each second until that has ended. Nomad ends
// that of a held job at once, with a failure to place it. This file keeps it pending until the gang runs.

// What triggers the evaluations that commands wait for.
const (
	triggeredByRegister  = "job-register"
	triggeredByScaling   = "job-scaling"
	triggeredByLaunch    = "periodic-job"
	triggeredByAllocStop = "alloc-stop"
	triggeredByStop      = "job-deregister"
)

const (
	noLeader = "no controller leads just now"
	// quietAtFirst is how long a job may take to start before its caller is told why. retellAfter is the least time
	// between two reasons for the same place in line.
	quietAtFirst = 2 * time.Second
	retellAfter  = 30 * time.Second
)

// followed is what the proxy remembers of an evaluation of a held job. It can answer without, but Nomad collects
// evaluations, and purges them with their jobs.
type followed struct {
	id, trigger string
	job         jobspec.Key
	// index is the Raft index of the change, and since is when the proxy first saw the evaluation.
	index uint64
	since time.Time
	// fingerprint is that of the job at the first read, and parent says that it runs as derived jobs.
	fingerprint string
	parent      bool
	// placed says that the job had left the queue at the last read.
	placed bool
	// prints says that the caller reads the allocations too, as only the nomad command does. That prints each new
	// status, whatever its text. told is the last text, toldAt its time, and toldOf the state and the position in it.
	prints       bool
	told, toldOf string
	toldAt       time.Time
}

// follow remembers an evaluation that the caller is about to read.
func (c *call) follow(id string, job jobspec.Key, trigger string, index uint64, parent bool) {
	if id != "" {
		c.followed.Add(id, followed{id: id, trigger: trigger, job: job, index: index, since: time.Now(), parent: parent})
	}
}

// patiently makes a handler try again while Nomad is down or has no leader, since the nomad command gives up at
// the first error, after a wait of perhaps days.
func patiently(serve handler) handler {
	return func(c *call, id string) (*answer, error) {
		for began := time.Now(); ; {
			a, err := serve(c, id)
			if time.Since(began) >= tolerance(err) || !c.followed.Contains(id) || !backoff.Sleep(c.request.Context(), time.Second) {
				return a, err
			}
		}
	}
}

// tolerance returns how long an error may be taken to pass by itself.
func tolerance(err error) time.Duration {
	switch status := statusOf(err); {
	case err == nil:
	case status == 0, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return 2 * time.Minute
	case status == http.StatusForbidden:
		// A server that has just started refuses every token until it has read its log.
		return 10 * time.Second
	}
	return 0
}

func (c *call) evaluation(id string) (*answer, error) {
	a, err := onlyOK(c.relay())
	f, known := c.followed.Get(id)
	var eval api.Evaluation
	switch {
	case known && statusOf(err) == http.StatusNotFound:
		// Reading the job, below, checks the caller's rights.
		eval = api.Evaluation{ID: id, Namespace: f.job.Namespace, JobID: f.job.ID, TriggeredBy: f.trigger, Status: api.EvalStatusComplete, CreateIndex: f.index}
		a, err = standIn(f.index).with(eval)
	case err == nil:
		err = a.decode(&eval)
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{triggeredByRegister, triggeredByScaling, triggeredByLaunch, triggeredByAllocStop, triggeredByStop}, eval.TriggeredBy) {
		return a, nil
	}
	job, err := c.stored(jobspec.Key{Namespace: eval.Namespace, ID: eval.JobID})
	if err != nil || job.spec() == nil && !known {
		return a, err
	}
	if !known {
		f = followed{id: id, job: job.Key, since: time.Now()}
	}
	f.trigger, f.index = eval.TriggeredBy, eval.CreateIndex
	if f.trigger == triggeredByScaling || f.trigger == triggeredByLaunch {
		// These come after the job's new version, and leave no other trace in the controller.
		f.index = cmp.Or(eval.JobModifyIndex, f.index)
	}
	if job.spec() != nil {
		f.fingerprint, f.parent = cmp.Or(f.fingerprint, job.Spec.Fingerprint), job.runsAsDerivedJobs()
	}
	// Nomad's deployment of a held service is cancelled by the admission.
	fields := object{"DeploymentID": "", "NextEval": "", "BlockedEval": "", "FailedTGAllocs": nil, "QueuedAllocations": nil}
	switch result := c.judge(&f, job, eval.Status); {
	case result.failure != "":
		fields["Status"], fields["StatusDescription"] = api.EvalStatusFailed, result.failure
		fields["FailedTGAllocs"] = heldBack(job.spec(), result.failure, nodesEvaluated(eval.FailedTGAllocs))
	case result.waiting != "":
		fields["Status"], fields["StatusDescription"] = f.status(result), result.waiting
	default:
		fields["Status"], fields["StatusDescription"] = api.EvalStatusComplete, ""
	}
	c.followed.Add(id, f)
	return a.setFields(fields)
}

// standIn returns a successful answer without a body, with the headers that Nomad's clients insist on.
func standIn(index uint64) *answer {
	return &answer{status: http.StatusOK, header: http.Header{
		"Content-Type": {"application/json"}, "X-Nomad-Index": {fmt.Sprint(index)}, "X-Nomad-Knownleader": {"true"}, "X-Nomad-Lastcontact": {"0"},
	}}
}

// result is what has come of a change. It has had its effect if both texts are empty.
type result struct {
	waiting, failure string
	// stage changes when the waiting job's state or its position does.
	stage string
}

func waitingFor(text string) result { return result{waiting: text, stage: text} }

// judge says what has come of the change behind an evaluation. job is nil if Nomad no longer has it.
func (c *call) judge(f *followed, job *storedJob, nomadsStatus string) result {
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
	case progress.State != "" && progress.State.Ended():
		return result{failure: fmt.Sprintf("%s %s: %s", f.job.ID, endings[progress.State], progress.Reason)}
	}
	if progress.State == report.Running && !f.parent {
		// It is the version before that runs, or not all commands have started yet.
		progress.State = report.Starting
	}
	return result{waiting: cmp.Or(waitingText(progress), "waiting"), stage: fmt.Sprint(progress.State, progress.Position)}
}

var endings = map[report.State]string{report.Cancelled: "was cancelled", report.Failed: "has failed", report.Invalid: "is invalid"}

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

// status returns the status of an evaluation that goes on. For the nomad command that is the reason.
func (f *followed) status(r result) string {
	if !f.prints || time.Since(f.since) < quietAtFirst {
		return api.EvalStatusPending
	}
	if r.stage != f.toldOf || time.Since(f.toldAt) >= retellAfter && forQuoting(r.waiting) != f.told {
		f.told, f.toldOf, f.toldAt = forQuoting(r.waiting), r.stage, time.Now()
	}
	return f.told
}

// evaluationAllocations lists the members that were placed since an evaluation, which itself placed none.
func (c *call) evaluationAllocations(id string) (*answer, error) {
	f, known := c.followed.Get(id)
	if !known {
		return nil, nil
	}
	a, err := onlyOK(c.relay())
	if err != nil {
		return nil, err
	}
	f.prints = true
	c.followed.Add(id, f)
	switch {
	case f.trigger == triggeredByStop:
		return a, nil
	case !f.placed:
		return a.with([]any{})
	}
	members, err := c.ask(http.MethodGet, membersEndpoint(f.job, f.parent), nil)
	if err != nil {
		return a, nil //nolint:nilerr // The list only adorns what the caller prints.
	}
	return editAllocations(members, func(alloc *allocStub) bool {
		return alloc.belongsTo(f.job) && alloc.CreateIndex >= f.index && alloc.DesiredStatus == api.AllocDesiredStatusRun
	})
}

// stop passes the stop of a job on, and remembers what a purge would erase.
func (c *call) stop(id string) (*answer, error) {
	job, err := c.storedIfReadable(c.key(id))
	if job.spec() == nil {
		return nil, nil //nolint:nilerr // Nothing may keep a job from being stopped.
	}
	a, err := onlyOK(c.relay())
	var stopped api.JobDeregisterResponse
	if err == nil && a.decode(&stopped) == nil {
		c.follow(stopped.EvalID, job.Key, triggeredByStop, stopped.EvalCreateIndex, job.runsAsDerivedJobs())
	}
	return a, err
}
