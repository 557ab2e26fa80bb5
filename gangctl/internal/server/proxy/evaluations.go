package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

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
		f = followed{job: job.Key, since: time.Now()}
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
		return a, nil // The list only adorns what the caller prints.
	}
	return editAllocations(members, func(alloc *allocStub) bool {
		return alloc.belongsTo(f.job) && alloc.CreateIndex >= f.index && alloc.DesiredStatus == api.AllocDesiredStatusRun
	})
}

// stop passes the stop of a job on, and remembers what a purge would erase.
func (c *call) stop(id string) (*answer, error) {
	// No error may keep a job from being stopped.
	job, _ := c.stored(c.key(id))
	if job.spec() == nil {
		return nil, nil
	}
	c.tellAhead(report.RouteAnnounceCancel, job.Key)
	a, err := onlyOK(c.relay())
	var stopped api.JobDeregisterResponse
	if err == nil && a.decode(&stopped) == nil {
		c.follow(stopped.EvalID, job.Key, triggeredByStop, stopped.EvalCreateIndex, job.runsAsDerivedJobs())
	}
	return a, err
}
