package history

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/lease"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// Rerun returns "gangctl rerun".
func Rerun() cli.Command {
	return cli.Command{
		Name: "rerun", Args: "JOB | -run RUN",
		Summary: "Submit a job that has ended again, or only an array's failed members.",
		Help: `It prints the ID, and nothing else, on standard output. The rerun is your job, whoever ran it before.
It has the same name and a new ID, except that your own job from a jobspec keeps its ID.
A dependency that can no longer be met goes over to your newer job of the same name.
JOB is an ID, or a name for your own newest job of that name. Nomad may have collected it.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			c := &rerunCommand{connection: connect.ControllerFlags(flags)}
			flags.BoolVar(&c.OnlyFailed, "failed", false, "run only the members of an array that failed, with the indexes that they had")
			flags.BoolVar(&c.NoDependencies, "no-dependencies", false, "don't wait for the jobs that it depended on")
			flags.Func("run", "in place of JOB, the `ID` of a run, as gangctl history -json and -csv give it", cli.SetOnce(&c.Run))
			flags.BoolVar(&c.wait, "wait", false, "wait for the job, and exit as gangctl wait does")
			return c.execute
		},
	}
}

type rerunCommand struct {
	RerunChoice
	connection *connect.Controller
	wait       bool
}

// RerunChoice says what to run again: the Run if that is set, and otherwise the newest run of Job, which is a name or an ID.
type RerunChoice struct {
	Job, Run                   string
	OnlyFailed, NoDependencies bool
}

func (c *rerunCommand) execute(ctx context.Context, std cli.Streams, args []string) error {
	if len(args) > 1 || (len(args) == 1) == (c.Run != "") {
		return errors.New("name one job, or one run with -run")
	}
	client, err := c.connection.Connect(std.Err)
	if err != nil {
		return err
	}
	if len(args) == 1 {
		c.Job = args[0]
	}
	warnings := jobs.NewWarnings(std.Err)
	key, err := c.Submit(ctx, client, warnings)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(std.Out, report.Printable(key.ID)); err != nil || !c.wait {
		return err
	}
	return jobs.Await(ctx, client, key, std.Err, warnings)
}

// Submit submits the rerun in the name of the client's user.
func (c *RerunChoice) Submit(ctx context.Context, client *remote.Client, warnings *jobs.Warnings) (none jobspec.Key, err error) {
	past, err := c.find(ctx, client)
	if err != nil {
		return none, err
	}
	submission, err := c.prepare(ctx, client, past, warnings)
	if err != nil {
		return none, fmt.Errorf("%s: %w", past.Report.ID, err)
	}
	notes := droppedUpdates(past.Report)
	if c.OnlyFailed && submission.Job.ID == past.Report.ID {
		notes = append(notes, c.wayBack(ctx, client, past.Report))
	}
	if err := jobs.Register(ctx, client, submission, warnings); err != nil {
		return none, err
	}
	warnings.Print(notes...)
	return submission.Job.Key, nil
}

// find returns the chosen run. It refuses one that hasn't ended.
func (c *RerunChoice) find(ctx context.Context, client *remote.Client) (past *remote.EndedJob, err error) {
	var job *report.Job
	var run *report.Run
	if c.Run != "" {
		if run, err = client.HistoryRunByID(ctx, c.Run); err != nil {
			return nil, err
		}
		job = &run.Job
	} else if job, err = client.FindOwn(ctx, c.Job); err != nil {
		return nil, err
	}
	switch {
	case job.Parent != "":
		err = fmt.Errorf("it is a part of the job %s: rerun that, for an array with -failed", job.Parent)
	case !job.State.Ended():
		err = notEnded(ctx, client, job)
	case run != nil:
		past, err = client.EndedRun(ctx, run)
	default:
		past, err = client.EndedJob(ctx, job)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", job.ID, err)
	}
	return past, nil
}

// howToLaunch ends the refusals of jobs that Nomad launches.
const howToLaunch = `use "nomad job dispatch" or "nomad job periodic force"`

func notEnded(ctx context.Context, client *remote.Client, job *report.Job) error {
	if client.IsLauncher(ctx, remote.KeyOf(job)) {
		return errors.New("it is periodic or parameterized, so only its launches run: for another, " + howToLaunch)
	}
	return fmt.Errorf("it is %s: wait for its end, or start a running job afresh with gangctl requeue", job.State)
}

// droppedUpdates returns a warning for each "gangctl update" of a run.
func droppedUpdates(job *report.Job) (warnings []string) {
	for _, change := range job.Changes {
		if change.Action == record.ActionUpdate {
			warnings = append(warnings, fmt.Sprintf("the rerun has the jobspec's settings, and not what gangctl update had changed: %s", change.Detail))
		}
	}
	return warnings
}

// wayBack says how to run all of an array again, once its ID stands for its failed members. Call it before that.
func (c *RerunChoice) wayBack(ctx context.Context, client *remote.Client, job *report.Job) string {
	run := c.Run
	if run == "" {
		// The history may lag, and then has an earlier run.
		if newest, err := client.HistoryRun(ctx, remote.KeyOf(job)); err == nil && !newest.Submitted.Before(job.Submitted.Add(-time.Second)) {
			run = newest.Run
		}
	}
	how := "submit its jobspec again"
	if run != "" {
		how = "use gangctl rerun -run " + run
	}
	return fmt.Sprintf("%s now stands for only the members that failed; to run all that it had, %s", job.ID, how)
}

func isShell(spec *jobspec.Spec) bool {
	for _, group := range spec.Groups {
		for _, task := range group.Source.Tasks {
			if lease.IsWatchdog(fmt.Sprint(task.Config["args"])) {
				return true
			}
		}
	}
	return false
}

func (c *RerunChoice) prepare(ctx context.Context, client *remote.Client, past *remote.EndedJob, warnings *jobs.Warnings) (none nomad.Submission, err error) {
	job, spec := past.Report, past.Job.Spec
	switch {
	case spec.Problem != nil:
		return none, fmt.Errorf("the job is invalid: %w", spec.Problem)
	case past.Job.ParentID != "":
		return none, fmt.Errorf("it was launched from the job %s: %s on that", past.Job.ParentID, howToLaunch)
	case spec.Slurm != nil:
		return none, errors.New("it came from Slurm's commands, and its script is sealed for one submission: submit it again with sbatch")
	case isShell(spec):
		return none, errors.New("it was a shell, and its rerun would have no terminal: use gangctl shell")
	}
	again := jobspec.Rerun{ID: job.ID, IDInArgs: hasGeneratedID(job), WithoutDependencies: c.NoDependencies}
	if c.OnlyFailed {
		if again.Indexes, err = failedIndexes(past, warnings); err != nil {
			return none, err
		}
		again.Succeeded = succeededIndexes(past)
	}
	caller, err := client.Caller(ctx)
	if err != nil && !errors.Is(err, remote.ErrOldController) {
		return none, err
	}
	keep, replaces := keepsID(job, spec, caller), past.InNomad
	if keep && c.Run != "" && !client.Collected(ctx, remote.KeyOf(job)) {
		// The ID may have had other runs since.
		latest, err := client.JobIfAny(ctx, remote.KeyOf(job))
		if err != nil {
			return none, err
		}
		if keep, replaces = latest != nil && caller.Owns(latest), true; keep && !latest.State.Ended() {
			return none, fmt.Errorf("a later run of it is %s: wait for its end, or cancel it", latest.State)
		}
	}
	if !keep {
		again.ID = newID(job)
	}
	if !c.NoDependencies {
		if again.Successors, err = findSuccessors(ctx, client, caller, past.Job, again.Indexes, warnings); err != nil {
			return none, err
		}
	}
	next, err := spec.Again(again)
	if err != nil {
		return none, err
	}
	submission := nomad.Submission{Job: next, OnlyNew: !keep || !replaces}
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
	if parts := past.Report.Parts; parts != nil && (past.Report.State == report.Cancelled || parts.Cancelled > 0) && parts.Succeeded+len(failed) < spec.Size() {
		warnings.Print(fmt.Sprintf("the array was cancelled with %d of its %d members unfinished, and -failed leaves those out", spec.Size()-parts.Succeeded-len(failed), spec.Size()))
	}
	return failed, nil
}

// succeededIndexes returns nil for an array with unfinished members, since no report tells those from the succeeded.
func succeededIndexes(past *remote.EndedJob) []int {
	spec, failed := past.Job.Spec, slices.Sorted(slices.Values(past.FailedIndexes))
	finished := past.Report.State == report.Failed
	if parts := past.Report.Parts; parts != nil {
		finished = parts.Succeeded+len(failed) == spec.Size()
	}
	if !finished {
		return nil
	}
	return slices.DeleteFunc(allIndexes(spec), func(index int) bool {
		_, found := slices.BinarySearch(failed, index)
		return found
	})
}

func allIndexes(spec *jobspec.Spec) []int {
	indexes := make([]int, spec.Size())
	for rank := range indexes {
		indexes[rank] = spec.ArrayIndex(rank)
	}
	return indexes
}
