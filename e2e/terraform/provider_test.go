package terraform_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// This file is a model of the resource nomad_job in version 2.6.1 of Terraform's provider for Nomad. It makes the same
// calls in the same order, and judges their answers alike. It differs in these ways:
//   - It has Nomad parse jobspecs, where the provider has a parser of its own.
//   - It polls faster.
//   - It has preserve_resources, which the provider gained after that version.
//   - It has no variables, and no change of a job's ID or namespace.

const pollInterval = 200 * time.Millisecond

// errIndexChanged is the provider's refusal of a plan for a job that has changed since the last refresh.
var errIndexChanged = errors.New("the job's modify index is not the one in the state")

// resource is one nomad_job block, with its entry in Terraform's state.
type resource struct {
	client *api.Client
	// The block's arguments. wait is "detach = false".
	jobspec                           string
	wait, rerunIfDead, purgeOnDestroy bool
	preserveCounts, preserveResources bool
	// state is nil while the job doesn't exist.
	state *state
}

// change is a plan that isn't empty.
type change struct {
	// taskGroups is what the plan promises for the attribute task_groups.
	taskGroups []taskGroup
}

func (r *resource) parse(jobspec string) (*api.Job, error) {
	job, err := r.client.Jobs().ParseHCL(jobspec, false)
	if err != nil {
		return nil, fmt.Errorf("parse the jobspec: %w", err)
	}
	job.Namespace = cmp.Or(job.Namespace, new(api.DefaultNamespace))
	return job, nil
}

// refresh reads the job into the state, or drops the state if Nomad has no such job.
func (r *resource) refresh() error {
	if r.state == nil {
		return nil
	}
	query := &api.QueryOptions{Namespace: r.state.namespace}
	job, _, err := r.client.Jobs().Info(r.state.id, query)
	if err != nil && strings.Contains(err.Error(), "404") {
		r.state = nil
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	r.state.readJob(job)
	// The provider lists the allocations if read_allocation_ids is set. It ignores an error here and in the next call.
	allocs, _, _ := r.client.Jobs().Allocations(r.state.id, false, query)
	r.state.allocationIDs = nil
	for _, alloc := range allocs {
		r.state.allocationIDs = append(r.state.allocationIDs, alloc.ID)
	}
	submission, _, _ := r.client.Jobs().Submission(r.state.id, int(*job.Version), query)
	if submission != nil && submission.Source != "" {
		r.state.jobspec = submission.Source
	}
	return nil
}

// diff compares the block with the state. It returns nil for an empty plan.
func (r *resource) diff() (*change, error) {
	job, err := r.parse(r.jobspec)
	if err != nil {
		return nil, err
	}
	if r.state != nil && r.sameJob(r.state.jobspec, r.jobspec) {
		if r.rerunIfDead && r.state.status == "dead" {
			return &change{taskGroups: r.state.taskGroups}, nil
		}
		return nil, nil
	}
	// The provider only logs a refusal of the plan, so an invalid job fails no sooner than at the apply.
	plan, _, err := r.client.Jobs().PlanOpts(job, &api.PlanOptions{}, &api.WriteOptions{Namespace: *job.Namespace})
	if err == nil && r.state != nil && plan.JobModifyIndex != r.state.modifyIndex {
		return nil, errIndexChanged
	}
	planned := &change{taskGroups: plannedTaskGroups(job)}
	if r.preserveCounts && r.state != nil {
		keepCounts(planned.taskGroups, r.state.taskGroups)
	}
	return planned, nil
}

// sameJob reports whether two jobspecs mean the same once the defaults are filled in.
func (r *resource) sameJob(one, other string) bool {
	a, errA := r.parse(one)
	b, errB := r.parse(other)
	if errA != nil || errB != nil {
		return false
	}
	a.Canonicalize()
	b.Canonicalize()
	return reflect.DeepEqual(a, b)
}

// plan is "terraform plan".
func (r *resource) plan() (*change, error) {
	if err := r.refresh(); err != nil {
		return nil, err
	}
	return r.diff()
}

// applyPlanned is "terraform apply" of a saved plan. Terraform doesn't refresh for that, but it runs the diff again.
func (r *resource) applyPlanned(ctx context.Context) error {
	if planned, err := r.diff(); planned == nil {
		return err
	}
	job, err := r.parse(r.jobspec)
	if err != nil {
		return err
	}
	// The provider passes the state's index, but doesn't ask Nomad to enforce it.
	registered, _, err := r.client.Jobs().RegisterOpts(job, &api.RegisterOptions{
		ModifyIndex: cmp.Or(r.state, &state{}).modifyIndex, PreserveCounts: r.preserveCounts, PreserveResources: r.preserveResources,
		Submission: &api.JobSubmission{Source: r.jobspec, Format: "hcl2"},
	}, &api.WriteOptions{Namespace: *job.Namespace})
	if err != nil {
		return fmt.Errorf("register the job: %w", err)
	}
	r.state = &state{id: *job.ID, namespace: *job.Namespace, jobspec: r.jobspec, modifyIndex: registered.JobModifyIndex}
	if r.wait && registered.EvalID != "" {
		if err := r.await(ctx, registered.EvalID); err != nil {
			return err
		}
	}
	return r.refresh()
}

// apply is "terraform apply".
func (r *resource) apply(ctx context.Context) error {
	if planned, err := r.plan(); planned == nil {
		return err
	}
	return r.applyPlanned(ctx)
}

// await follows a chain of evaluations to its end, and then the deployment that the last one names, if any.
func (r *resource) await(ctx context.Context, evalID string) error {
	query := &api.QueryOptions{Namespace: r.state.namespace}
	var deploymentID string
	err := poll(ctx, func() (bool, error) {
		eval, _, err := r.client.Evaluations().Info(evalID, query)
		switch {
		case err != nil:
			return false, fmt.Errorf("read the evaluation: %w", err)
		case eval.Status == api.EvalStatusFailed:
			return false, fmt.Errorf("the evaluation has failed: %s", eval.StatusDescription)
		case eval.Status != api.EvalStatusComplete:
			// The provider also goes on waiting for one that Nomad calls "canceled", since it spells that otherwise.
			return false, nil
		}
		evalID, deploymentID = eval.NextEval, eval.DeploymentID
		return evalID == "", nil
	})
	if err != nil || deploymentID == "" {
		return err
	}
	return poll(ctx, func() (bool, error) {
		deployment, _, err := r.client.Deployments().Info(deploymentID, query)
		switch {
		case err != nil:
			return false, fmt.Errorf("read the deployment: %w", err)
		case deployment.Status == api.DeploymentStatusFailed, deployment.Status == api.DeploymentStatusCancelled:
			return false, fmt.Errorf("the deployment is %s: %s", deployment.Status, deployment.StatusDescription)
		}
		return deployment.Status == api.DeploymentStatusSuccessful, nil
	})
}

func poll(ctx context.Context, check func() (done bool, err error)) error {
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// destroy is "terraform destroy". The provider doesn't wait for the job to end.
func (r *resource) destroy() error {
	if err := r.refresh(); err != nil || r.state == nil {
		return err
	}
	if _, _, err := r.client.Jobs().Deregister(r.state.id, r.purgeOnDestroy, &api.WriteOptions{Namespace: r.state.namespace}); err != nil {
		return fmt.Errorf("stop the job: %w", err)
	}
	r.state = nil
	return nil
}
