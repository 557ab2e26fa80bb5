// Package srun is Slurm's srun. Inside a job it runs a step on the job's members, and outside it has package allocate
// find a job to do so in.
package srun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/allocate"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
)

// Command returns "gangctl slurm srun".
func Command() cli.Command {
	options := option.Declared(option.Srun)
	for i := range options {
		if options[i].Name == cpuBind {
			options[i].Ignored, options[i].Help = "", "none; any other way is ignored, with a warning"
		}
	}
	return getopt.Program{
		Name: "srun", Args: "COMMAND [ARG...]", Summary: "Run a command's tasks as a step of the surrounding job, or of a new one.",
		Options: options, OptionsFirst: true, UsageStatus: option.UsageStatus, Main: run,
	}.Command()
}

const cpuBind = "cpu-bind"

// dropCPUBind warns of --cpu-bind only where it asks for a binding, since mpirun and Snakemake always give it.
func dropCPUBind(r *getopt.Run) {
	text, _ := r.Last(cpuBind)
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		if !slices.Contains([]string{"", "q", "quiet", "no", "none"}, word) {
			r.Warn("--%s is ignored: tasks are not bound to cores, sockets or memory", cpuBind)
			break
		}
	}
	r.Given = slices.DeleteFunc(r.Given, func(g getopt.Given) bool { return g.Name == cpuBind })
}

func run(ctx context.Context, r *getopt.Run) error {
	dropCPUBind(r)
	o, err := option.Read(r, option.Srun, nil)
	if err != nil {
		return err
	}
	if strings.EqualFold(o.MPI, "list") {
		fmt.Fprintln(r.Out, "MPI plugin types are...\n\tnone\n\tpmi2")
		return nil
	}
	choices, err := o.StepChoices()
	if err != nil {
		return r.UsageError(err)
	}
	env := step.Env(os.Environ())
	// A program that wants a new job from within one removes SLURM_JOB_ID, and one that wants a certain job sets it.
	if o.JobID == 0 {
		o.JobID, _ = strconv.ParseInt(cmp.Or(env.Get("SLURM_JOB_ID"), env.Get("SLURM_JOBID")), 10, 64) // Outside a job it is 0.
	}
	if strconv.FormatInt(o.JobID, 10) != env.Get(jobstep.EnvJob) {
		return allocate.Srun(ctx, r, o)
	}
	if len(r.Words) == 0 {
		return errors.New("No command given to execute.") //nolint:staticcheck // These are Slurm's words.
	}
	job, err := jobstep.Connect(ctx, env)
	if err != nil {
		return err
	}
	defer job.Close()
	return (&call{Run: r, options: o, choices: choices, env: env, job: job}).runStep(ctx)
}

// call is one srun inside its job.
type call struct {
	*getopt.Run
	options *option.Options
	choices option.StepChoices
	env     step.Env
	job     *jobstep.Client
}

// tell prints what --quiet leaves out.
func (c *call) tell(format string, args ...any) {
	if !c.options.Quiet {
		c.Say(format, args...)
	}
}

// stepID returns an ID such as 12.0.
func (c *call) stepID() string { return fmt.Sprintf("%d.%d", c.job.Facts.JobID, c.job.Step) }

// warnOfJobOptions names the options that only a new job can follow. As in Slurm, a step runs without them.
func (c *call) warnOfJobOptions() {
	const names = "partition account qos reservation constraint comment dependency begin hold nice mail-type mail-user signal tmp mincpus ntasks-per-socket"
	for name := range strings.FieldsSeq(names) {
		if c.options.Typed(name) && c.options.Origins[name].Text != cmp.Or(c.env.Get("SLURM_JOB_"+strings.ToUpper(name)), "\x00") {
			c.Warn("--%s is ignored: this is a step of job %d, which has started", name, c.job.Facts.JobID)
		}
	}
}
