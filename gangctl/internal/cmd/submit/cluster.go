package submit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/suggest"
)

// resolveDependencies replaces names by IDs, and refuses a job that doesn't exist.
func (r *request) resolveDependencies(ctx context.Context, client *remote.Client) error {
	for _, option := range r.gangOptions.given(jobspec.JobList) {
		var ids []string
		for given := range strings.SplitSeq(r.gangOptions[option.Key], ",") {
			delay := ""
			if option.Syntax().Delays {
				given, delay = jobspec.CutDelay(given)
			}
			id, err := findDependency(ctx, client, given)
			if err != nil {
				return fmt.Errorf("-%s: %w", option.Flag, err)
			}
			ids = append(ids, id+delay)
		}
		r.gangOptions[option.Key] = strings.Join(ids, ",")
	}
	return nil
}

func findDependency(ctx context.Context, client *remote.Client, given string) (string, error) {
	key := jobspec.Key{Namespace: client.HomeNamespace(), ID: given}
	job, err := client.FindIn(ctx, key.Namespace, given)
	if err == nil && job.ID == given {
		return given, nil
	}
	if array, index, isTask := jobspec.ParseTaskID(given); isTask && err != nil {
		id, err := findDependency(ctx, client, array)
		return jobspec.TaskID(id, index), err
	}
	// A job without the hold will do too, and only Nomad knows of that.
	stored, errNomad := client.Nomad.Job(ctx, key)
	switch {
	case errNomad != nil:
		return "", errNomad
	case stored != nil && (job == nil || stored.Spec == nil):
		return given, nil
	case err == nil:
		return job.ID, nil
	}
	return "", err
}

// checkPool refuses a node pool that doesn't exist. If the token may not read pools, it leaves the
// check to Nomad's registration.
func (r *request) checkPool(ctx context.Context, client *remote.Client) error {
	if r.pool == "" {
		return nil
	}
	pools, query := client.Nomad.API().NodePools(), func() *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }
	_, _, err := pools.Info(r.pool, query())
	switch {
	case err == nil || nomad.HTTPStatus(err) == http.StatusForbidden:
		return nil
	case nomad.HTTPStatus(err) != http.StatusNotFound:
		return fmt.Errorf("read the node pool %q: %w", r.pool, err)
	}
	known := []string{api.NodePoolDefault}
	list, _, _ := pools.List(query()) // It only adds to the message.
	for _, pool := range list {
		known = append(known, pool.Name)
	}
	return fmt.Errorf("there is no node pool %q; the nearest is %q", r.pool, suggest.Nearest(r.pool, known))
}

// checkWithController asks for the controller's plan, and warns of a job that could never start.
// It refuses only a job whose queue, priority, walltime or topology the controller's config forbids. If no
// controller answers, the job is accepted, and turns out invalid later if it is.
func (r *request) checkWithController(ctx context.Context, client *remote.Client, job *jobspec.Job, warnings *jobs.Warnings) error {
	needsConfig := r.priority != 0 || r.gangOptions.hasAny("gang_queue") || r.gangOptions.hasTopology()
	if !needsConfig {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, jobs.AdviceTimeout)
		defer cancel()
	}
	plan, err := r.planWithoutDependencies(ctx, client, job)
	switch {
	case err != nil && needsConfig && !errors.Is(err, remote.ErrNoController):
		warnings.Print("the controller couldn't check the job: " + err.Error())
	case plan.Verdict == "invalid" && needsConfig:
		return fmt.Errorf("the job is invalid: %s", plan.Reason)
	case plan.Verdict == "invalid":
		if err := jobs.CheckWalltime(ctx, client, job); err != nil {
			return err
		}
		warnings.Print("the job is invalid: " + plan.Reason)
	case plan.Verdict == "wait" && plan.Position == 0 && plan.Reason != "":
		warnings.Print(r.outOfLineWarning(plan.Reason, plan.Passing))
	}
	// The controller may not yet have seen the job when Register asks for its status.
	if !r.isArray() {
		warnings.Print(plan.Warnings...)
	}
	if err != nil && r.gang && r.count > 1 && r.hasGPUs() && !r.allGPUs && (!r.gangOptions.sharesIPC() || r.image != "") {
		warnings.Print(report.MembersMayShareNode + ", and if they are isolated or containers, would then talk by TCP and not by NVLink: " +
			"the controller gave no plan, so see gangctl status")
	}
	return nil
}

// outOfLineWarning is for a job that would have no position in line. The plan was made without dependencies, so
// unless its cause is a passing one, it can't start at all.
func (r *request) outOfLineWarning(reason string, passing bool) string {
	if passing {
		return "the job has to wait: " + reason
	}
	warning := "the job will wait until the cluster or its queue changes: " + reason
	if r.memoryByDefault && strings.Contains(reason, " MiB, and can never start under") {
		warning += fmt.Sprintf("; %d MiB for each member is only the default, so cancel it and ask for less with -memory", r.memoryMiB)
	}
	return warning
}

// withoutDependencies returns the job without its dependencies, its begin and its pause, and one member in place of an array.
func (r *request) withoutDependencies() *request {
	probe := *r
	probe.gangOptions = maps.Clone(r.gangOptions)
	for _, option := range r.gangOptions.given(jobspec.JobList) {
		delete(probe.gangOptions, option.Key)
	}
	for _, key := range []string{jobspec.SingletonKey, jobspec.BeginKey, jobspec.PausedKey} {
		delete(probe.gangOptions, key)
	}
	if r.isArray() {
		probe.count, probe.indexes = 1, nil
	}
	return &probe
}

func (r *request) planWithoutDependencies(ctx context.Context, client *remote.Client, job *jobspec.Job) (_ report.Plan, err error) {
	if source := r.withoutDependencies().hcl(); source != r.hcl() {
		if job, err = parse(ctx, client, source); err != nil {
			return report.Plan{}, err
		}
	}
	return client.Plan(ctx, job)
}
