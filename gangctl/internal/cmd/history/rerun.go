package history

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// Rerun returns "gangctl rerun".
func Rerun() cli.Command {
	return cli.Command{
		Name: "rerun", Args: "JOB",
		Summary: "Submit a job that has ended again, or only an array's failed members.",
		Help: `It prints the ID, and nothing else, on standard output. The rerun is your job, whoever ran it before.
It has the same name and a new ID, except that your own job from a jobspec keeps its ID.
JOB is an ID, or a name for your own newest job of that name. Nomad may have collected it.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			c := &rerunCommand{connection: connect.ControllerFlags(flags)}
			flags.BoolVar(&c.onlyFailed, "failed", false, "run only the members of an array that failed, with the indexes that they had")
			flags.BoolVar(&c.noDependencies, "no-dependencies", false, "don't wait for the jobs that it depended on")
			flags.BoolVar(&c.wait, "wait", false, "wait for the job, and exit as gangctl wait does")
			return c.execute
		},
	}
}

type rerunCommand struct {
	connection                       *connect.Controller
	onlyFailed, noDependencies, wait bool
}

func (c *rerunCommand) execute(ctx context.Context, std cli.Streams, args []string) error {
	if len(args) != 1 {
		return errors.New("name one job")
	}
	client, err := c.connection.Connect(std.Err)
	if err != nil {
		return err
	}
	job, err := client.FindOwn(ctx, args[0])
	if err != nil {
		return err
	}
	warnings := jobs.NewWarnings(std.Err)
	submission, err := c.prepare(ctx, client, job, warnings)
	if err != nil {
		return fmt.Errorf("%s: %w", job.ID, err)
	}
	if err := jobs.Register(ctx, client, submission, warnings); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(std.Out, cli.Printable(submission.Job.ID)); err != nil || !c.wait {
		return err
	}
	return jobs.Await(ctx, client, submission.Job.Key, std.Err, warnings)
}

func (c *rerunCommand) prepare(ctx context.Context, client *remote.Client, job *report.Job, warnings *jobs.Warnings) (none nomad.Submission, err error) {
	switch {
	case job.Parent != "":
		return none, fmt.Errorf("it is a part of the job %s: rerun that, for an array with -failed", job.Parent)
	case !job.State.Ended():
		return none, fmt.Errorf("it is %s: wait for its end, or start a running job afresh with gangctl requeue", job.State)
	}
	past, err := client.EndedJob(ctx, job)
	if err != nil {
		return none, err
	}
	spec := past.Job.Spec
	switch {
	case spec.Problem != nil:
		return none, fmt.Errorf("the job is invalid: %w", spec.Problem)
	case past.Job.ParentID != "":
		return none, fmt.Errorf(`it was launched from the job %s: use "nomad job dispatch" or "nomad job periodic force" on that`, past.Job.ParentID)
	}
	again := jobspec.Rerun{ID: job.ID, IDInArgs: hasGeneratedID(job), WithoutDependencies: c.noDependencies}
	if c.onlyFailed {
		if again.Indexes, err = failedIndexes(past, warnings); err != nil {
			return none, err
		}
	}
	caller, err := client.Caller(ctx)
	if err != nil && !errors.Is(err, remote.ErrOldController) {
		return none, err
	}
	if !keepsID(job, spec, caller) {
		again.ID = newID(job)
	}
	next, err := spec.Again(again)
	if err != nil {
		return none, err
	}
	submission := nomad.Submission{Job: next, OnlyNew: again.ID != job.ID || !past.InNomad}
	submission.Source = &api.JobSubmission{Source: string(next.Raw), Format: "json"}
	if past.InNomad && next.Spec.Fingerprint == spec.Fingerprint {
		// Nomad's UI and Terraform go on seeing the user's own text. Without it the JSON serves.
		options := (&api.QueryOptions{Namespace: job.Namespace}).WithContext(ctx)
		if source, _, err := client.Nomad.API().Jobs().Submission(job.ID, int(past.Job.Version), options); err == nil && source != nil {
			submission.Source = source
		}
	}
	return submission, nil
}

// generatedEnd is how the IDs end that submit and rerun make up.
var generatedEnd = regexp.MustCompile(`-[a-z2-7]{8}$`)

func hasGeneratedID(job *report.Job) bool {
	return job.ID != job.Name && generatedEnd.MatchString(job.ID)
}

func newID(job *report.Job) string {
	stem := job.ID
	if hasGeneratedID(job) {
		stem = generatedEnd.ReplaceAllString(stem, "")
	}
	return stem + "-" + strings.ToLower(rand.Text()[:8])
}

// keepsID reports whether the rerun is the next run under the job's own ID. Variables, Vault's roles and other jobs'
// dependencies can hang on an ID that somebody has chosen, but nobody's job is replaced by another's rerun.
func keepsID(job *report.Job, spec *jobspec.Spec, caller remote.Caller) bool {
	return !hasGeneratedID(job) && caller.Owns(job) && !spec.Options.NeverRerun
}

func failedIndexes(past *remote.EndedJob, warnings *jobs.Warnings) ([]int, error) {
	spec, failed := past.Job.Spec, past.FailedIndexes
	if !spec.IsArray() {
		return nil, errors.New("-failed is for arrays, and this job's members run together: leave it out")
	}
	if len(failed) == 0 {
		return nil, fmt.Errorf("no member of it failed; its state is %s", past.Report.State)
	}
	if parts := past.Report.Parts; parts != nil && past.Report.State == report.Cancelled && parts.Succeeded+len(failed) < spec.Size() {
		warnings.Print(fmt.Sprintf("%d members neither succeeded nor failed before the array was cancelled, and are not run again", spec.Size()-parts.Succeeded-len(failed)))
	}
	return failed, nil
}
