package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob/hostlist"
)

// Submit gives the job its number, and registers it.
func (r *Request) Submit(ctx context.Context) (jobspec.Key, error) {
	if err := r.checkWithController(ctx); err != nil {
		return jobspec.Key{}, r.withPhrase(err)
	}
	// Somebody may have given a job of their own a number for its ID.
	const tries = 10
	for try := 1; ; try++ {
		key, err := r.register(ctx)
		if err == nil {
			r.warnOfDefaultTime(ctx, key)
		}
		if !errors.Is(err, nomad.ErrConflict) || try == tries {
			return key, err
		}
	}
}

func (r *Request) register(ctx context.Context) (jobspec.Key, error) {
	count := 1
	if r.public.Array != nil {
		count += r.public.Array.Count
	}
	ticket, err := r.Client.SlurmTicket(ctx, count)
	if err != nil {
		return jobspec.Key{}, explainTicketError(err)
	}
	r.public.ID = ticket.ID
	env, err := r.private.Seal(ticket.Key)
	if err != nil {
		return jobspec.Key{}, err
	}
	maps.Copy(env, r.Client.MemberVariables())
	job, err := r.job(env)
	if err != nil {
		return jobspec.Key{}, err
	}
	if r.options.Verbose > 0 {
		total := r.public.Total()
		r.run.Say("job %s asks for %d nodes of the pool %s, with %d CPUs, %d MiB and %d GPUs in all", job.ID, len(r.public.Nodes), r.partition.Pool, total.CPUs, total.MemoryMiB, total.GPUs)
	}
	return job.Key, jobs.Register(ctx, r.Client, nomad.Submission{Job: job, OnlyNew: true}, r.Warnings())
}

// warnOfDefaultTime tells a job that has asked for no time limit if its queue has given it one.
func (r *Request) warnOfDefaultTime(ctx context.Context, key jobspec.Key) {
	if !r.options.Has("time") || r.options.Time > 0 {
		return
	}
	if job, err := r.Client.JobFromController(ctx, key); err == nil && job.WalltimeSeconds > 0 {
		r.run.Warn("%v", r.options.Errorf("time", "the queue %q gives every job a limit, so this one has %s: ask for the time that it needs, with scontrol update or in a new job",
			job.Queue, time.Duration(job.WalltimeSeconds)*time.Second))
	}
}

// Warnings returns a printer of the job's warnings.
func (r *Request) Warnings() *jobs.Warnings {
	return jobs.NewWarningsAfter(r.run.Err, r.run.Name()+": warning: ")
}

func explainTicketError(err error) error {
	if refused := new(remote.StatusError); errors.As(err, &refused) && refused.Status == http.StatusForbidden && os.Getenv("NOMAD_ALLOC_ID") != "" {
		return fmt.Errorf("%w; a job has only its workload identity, to which the operator must attach such a policy", err)
	}
	return fmt.Errorf("get a number for the job: %w", err)
}

// plan asks what would become of the job, or of one task of an array, if nothing but room kept it waiting.
func (r *Request) plan(ctx context.Context) (report.Plan, error) {
	probe, options := *r, *r.options
	options.Array, options.Hold = nil, false
	probe.options, probe.dependencies, probe.begin, probe.public.Array = &options, nil, time.Time{}, nil
	job, err := probe.job(nil)
	if err != nil {
		return report.Plan{}, err
	}
	plan, err := r.Client.Plan(ctx, job)
	if err == nil && plan.Verdict != "invalid" {
		return plan, nil
	}
	// Slurm has a phrase of its own for a walltime, and a plan doesn't say which rule a job breaks.
	if err := jobs.CheckWalltime(ctx, r.Client, job); err != nil {
		return report.Plan{}, refusal{"Requested time limit is invalid (missing or exceeds some limit)", r.options.Errorf("time", "%w", err)}
	}
	if err == nil {
		err = refusal{"Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)", errors.New(plan.Reason)}
	}
	return plan, err
}

// neverStarts reports whether a plan is of a job that has to wait until the cluster or its queue changes.
func neverStarts(plan report.Plan) bool {
	return plan.Verdict == "wait" && plan.Position == 0 && !plan.Passing
}

// checkWithController refuses a job that the controller's config forbids, and warns of one that could never start. A
// controller that is slow to answer holds up no submission: its findings then show in the job's status.
func (r *Request) checkWithController(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, jobs.AdviceTimeout)
	defer cancel()
	plan, err := r.plan(ctx)
	if errors.As(err, new(refusal)) {
		return err
	}
	if neverStarts(plan) {
		r.run.Warn("the job will wait until the cluster or its queue changes: %s", plan.Reason)
	}
	return nil
}

// Test says when and where the job would start, as --test-only does.
func (r *Request) Test(ctx context.Context) error {
	plan, err := r.plan(ctx)
	if err == nil && neverStarts(plan) {
		err = unavailable("%s", plan.Reason)
	}
	if err != nil {
		return r.withPhrase(err)
	}
	ticket, err := r.Client.SlurmTicket(ctx, 1)
	if err != nil {
		return explainTicketError(err)
	}
	var hosts []string
	for _, member := range plan.Members {
		hosts = append(hosts, member.Node)
	}
	start := cmp.Or(plan.ExpectedStart, time.Now())
	if start.Before(r.begin) {
		start = r.begin
	}
	when := start.Local().Format("2006-01-02T15:04:05")
	if plan.Verdict == "wait" {
		defer r.run.Say("it would wait: %s", plan.Reason)
		if plan.ExpectedStart.IsZero() {
			when = "Unknown"
		}
	}
	r.run.Say("Job %d to start at %s using %d processors on nodes %s in partition %s",
		ticket.ID, when, r.public.Total().CPUs, cmp.Or(strings.Trim(hostlist.Compress(hosts), ","), "(unknown)"), r.partition.Name)
	return nil
}
