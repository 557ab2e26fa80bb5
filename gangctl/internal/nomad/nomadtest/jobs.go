package nomadtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

const statusDead = "dead"

// job is the latest version of a job.
type job struct {
	*api.Job
	// versions has every version of the job, the latest first.
	versions []*api.Job
	// blocked stands for a blocked evaluation: some member of this version found no room.
	blocked bool
}

func (j *job) batch() bool { return *j.Type == api.JobTypeBatch }

func specText(job api.Job) string {
	job.Status, job.Version, job.SubmitTime, job.CreateIndex, job.ModifyIndex, job.JobModifyIndex = nil, nil, nil, nil, nil, nil
	return string(mustJSON(job))
}

func copyOf(job *api.Job) *api.Job {
	copied := &api.Job{}
	if err := json.Unmarshal(mustJSON(job), copied); err != nil {
		panic(err)
	}
	return copied
}

// check fills in a job's defaults, and returns why Nomad refuses it.
func (n *Nomad) check(job *api.Job) error {
	job.Canonicalize()
	if n.Refuse == nil {
		return nil
	}
	return n.Refuse(job)
}

// register makes a new version unless the spec is the same, and an evaluation either way.
func (n *Nomad) register(request *api.JobRegisterRequest, accessor string) (*api.JobRegisterResponse, error) {
	if err := n.check(request.Job); err != nil {
		return nil, err
	}
	id := *request.Job.ID
	request.Job.NomadTokenID = &accessor
	old := n.jobs[id]
	if request.EnforceIndex && (old == nil && request.JobModifyIndex != 0 || old != nil && *old.JobModifyIndex != request.JobModifyIndex) {
		return nil, fmt.Errorf("%s: the job is at another index", api.RegisterEnforceIndexErrPrefix)
	}
	n.nextIndex()
	if old == nil || specText(*old.Job) != specText(*request.Job) {
		n.store(request.Job, "JobRegistered")
	}
	return n.answerWithEvaluation(id, "job-register"), nil
}

// evaluateAgain is "nomad job eval". Its evaluation looks like that of a registration, and the job stays as it is.
func (n *Nomad) evaluateAgain(job *job) *api.JobRegisterResponse {
	n.nextIndex()
	return n.answerWithEvaluation(*job.ID, "job-register")
}

// answerWithEvaluation ends the current write with an evaluation of a job, and returns the answer to the user.
func (n *Nomad) answerWithEvaluation(id, trigger string) *api.JobRegisterResponse {
	return &api.JobRegisterResponse{EvalID: n.evaluate(id, trigger), EvalCreateIndex: n.index, JobModifyIndex: *n.jobs[id].JobModifyIndex}
}

func (n *Nomad) store(version *api.Job, event string) {
	stored := n.jobs[*version.ID]
	if stored == nil {
		stored = &job{}
		version.Version, version.CreateIndex = new(uint64(0)), new(n.index)
	} else {
		version.Version, version.CreateIndex = new(*stored.Version+1), stored.CreateIndex
	}
	version.ModifyIndex, version.JobModifyIndex, version.SubmitTime = new(n.index), new(n.index), new(time.Now().UnixNano())
	stored.Job, stored.versions, stored.blocked = version, slices.Insert(stored.versions, 0, version), false
	version.Status, n.jobs[*version.ID] = new("pending"), stored
	if status := n.status(stored); status != statusDead {
		version.Status = &status
	}
	n.publish("Job", event, version)
}

func (n *Nomad) revert(job *job, request *api.JobRevertRequest, accessor string) (*api.JobRegisterResponse, error) {
	if request.JobVersion >= *job.Version || request.EnforcePriorVersion != nil && *request.EnforcePriorVersion != *job.Version {
		return nil, fmt.Errorf("the job is at version %d", *job.Version)
	}
	return n.register(&api.JobRegisterRequest{Job: copyOf(job.versions[*job.Version-request.JobVersion])}, accessor)
}

func (n *Nomad) scale(job *job, request *api.ScalingRequest) (*api.JobRegisterResponse, error) {
	scaled := copyOf(job.Job)
	group := scaled.LookupTaskGroup(request.Target["Group"])
	if group == nil {
		return nil, errors.New("the job has no such group")
	}
	group.Count = new(int(*request.Count))
	n.nextIndex()
	n.store(scaled, "JobRegistered")
	return n.answerWithEvaluation(*job.ID, "job-scaling"), nil
}

func (n *Nomad) deregister(id string, purge bool) api.JobDeregisterResponse {
	job := n.jobs[id]
	if job == nil {
		return api.JobDeregisterResponse{}
	}
	n.nextIndex()
	if purge {
		n.purge(job, "JobDeregistered")
	} else {
		stopped := *job.Job
		stopped.Stop = new(true)
		n.store(&stopped, "JobDeregistered")
	}
	return api.JobDeregisterResponse{EvalID: n.evaluate(id, "job-deregister"), EvalCreateIndex: n.index}
}

// purge deletes a job and its allocations, including those that run.
func (n *Nomad) purge(job *job, event string) {
	delete(n.jobs, *job.ID)
	n.publish("Job", event, job.Job)
	n.deleteAllocs(func(a *alloc) bool { return a.JobID == *job.ID })
}

// evaluate adds an evaluation to the current write, and returns its ID.
func (n *Nomad) evaluate(jobID, trigger string) string {
	eval := &api.Evaluation{
		ID: fmt.Sprint("eval-", n.index, "-", len(n.events)), Namespace: api.DefaultNamespace, JobID: jobID,
		Status: api.EvalStatusPending, TriggeredBy: trigger, CreateIndex: n.index, ModifyIndex: n.index,
	}
	n.evals = append(n.evals, eval)
	n.publish("Evaluation", "EvaluationUpdated", eval)
	n.setStatus(jobID, "EvaluationUpdated")
	return eval.ID
}

func (n *Nomad) hasPendingEval(jobID string) bool {
	return slices.ContainsFunc(n.evals, func(e *api.Evaluation) bool { return e.JobID == jobID && e.Status == api.EvalStatusPending })
}

// evaluateBlockedJobs evaluates the jobs that lack only room.
func (n *Nomad) evaluateBlockedJobs() {
	for _, id := range slices.Sorted(maps.Keys(n.jobs)) {
		if job := n.jobs[id]; job.blocked && !slices.ContainsFunc(job.Constraints, isHold) && !n.hasPendingEval(id) {
			n.nextIndex()
			n.evaluate(id, "queued-allocs")
		}
	}
}

// status returns a job's status. A job is dead once no allocation should run and none waits to be placed.
func (n *Nomad) status(job *job) string {
	switch {
	case slices.ContainsFunc(n.allocs, func(a *alloc) bool { return a.JobID == *job.ID && !a.terminal() }):
		return "running"
	case job.blocked || n.hasPendingEval(*job.ID):
		return "pending"
	}
	return statusDead
}

// setStatus updates a job's status as part of the current write, and publishes that under the write's event type.
func (n *Nomad) setStatus(id, event string) {
	job := n.jobs[id]
	if job == nil {
		return
	}
	if status := n.status(job); status != *job.Status {
		job.Status, job.ModifyIndex = &status, new(n.index)
		n.publish("Job", event, job.Job)
	}
}
