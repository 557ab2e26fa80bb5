// Package sbatch is Slurm's sbatch.
package sbatch

import (
	"cmp"
	"context"
	"fmt"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/request"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Command returns "gangctl slurm sbatch".
func Command() cli.Command {
	return getopt.Program{
		Name: "sbatch", Args: "[SCRIPT [ARG...]]", Summary: "Submit a script, with its #SBATCH lines.",
		Options: option.Declared(option.Sbatch), OptionsFirst: true, UsageStatus: option.UsageStatus, Main: run,
	}.Command()
}

func run(ctx context.Context, r *getopt.Run) error {
	work, o, err := readScriptAndOptions(r)
	if err != nil {
		return err
	}
	job, err := request.New(ctx, r, o, work)
	if err != nil {
		return err
	}
	if o.TestOnly {
		return job.Test(ctx)
	}
	key, err := job.Submit(ctx)
	switch {
	case err != nil:
	case o.Parsable:
		_, err = fmt.Fprintln(r.Out, key.ID)
	case !o.Quiet:
		_, err = fmt.Fprintln(r.Out, "Submitted batch job", key.ID)
	}
	if err != nil || !o.Wait {
		return err
	}
	return wait(ctx, job, key)
}

func readScriptAndOptions(r *getopt.Run) (request.Work, *option.Options, error) {
	if len(r.Words) > 0 && r.Words[0] == ":" {
		// It names the cause, which is not a missing file.
		_, err := option.Read(r, option.Sbatch, nil)
		return request.Work{}, nil, err
	}
	work, name, err := readWork(r)
	if err != nil {
		return work, nil, err
	}
	var found directives
	if !r.Has("wrap") {
		if found, err = readDirectives(name, work.Script); err != nil {
			return work, nil, err
		}
	}
	for _, warning := range found.warnings {
		r.Warn("%s", warning)
	}
	o, err := option.Read(r, option.Sbatch, found.lines)
	switch {
	case err != nil:
	case o.Has("wrap") && !o.Typed("wrap"):
		err = o.Errorf("wrap", "it takes the place of a script, so it belongs on the command line")
	case found.foreign == "" || o.IgnorePBS:
	case len(found.lines) == 0:
		err = fmt.Errorf("%s: the lines of PBS and LSF are not supported: write #SBATCH lines, or give --ignore-pbs", found.foreign)
	default:
		r.Warn("%s: the lines of PBS and LSF are ignored; --ignore-pbs says that they may be", found.foreign)
	}
	return work, o, err
}

// wait returns the exit status of the job's script, or the highest of an array's.
func wait(ctx context.Context, job *request.Request, key jobspec.Key) error {
	ended, err := job.Client.Follow(ctx, key, func(j *report.Job) bool { return j.State.Ended() })
	if err != nil || ended.State == report.Succeeded {
		return err
	}
	if ended.State == report.Invalid {
		return fmt.Errorf("job %s is invalid: %s", key.ID, ended.Reason)
	}
	status := ended.ExitCode
	for _, failed := range ended.FailedMembers {
		status = max(status, failed.ExitCode)
	}
	return cli.Exit(cmp.Or(status&0xff, 1))
}
