package allocate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/request"
	"caravan/gangctl/internal/report"
)

// stepOptions are those of srun that a new job passes to its step. The step takes the others over from the job.
const stepOptions = "input output error open-mode export distribution gpu-bind label unbuffered pty kill-on-bad-exit wait multi-prog " +
	"mpi quiet overlap exact cpus-per-task job-name relative preserve-env quit-on-interrupt disable-status"

// Srun is srun outside a job. It runs its step in the job of --jobid, or else in a new one.
func Srun(ctx context.Context, r *getopt.Run, o *option.Options) error {
	if len(r.Words) == 0 && !o.TestOnly {
		return errors.New("No command given to execute.") //nolint:staticcheck // These are Slurm's words.
	}
	if o.JobID != 0 {
		return srunInRunningJob(ctx, r, o)
	}
	command := srunCommand(r, func(name string) bool { return slices.Contains(strings.Fields(stepOptions), name) })
	s := session{run: r, options: o, name: "srun", command: command, terminal: o.PTY}
	if len(r.Words) > 0 {
		s.name = filepath.Base(r.Words[0])
	}
	return s.start(ctx)
}

// srunCommand returns the call's own command line, with only some of its options, and further ones before those.
func srunCommand(r *getopt.Run, keep func(name string) bool, further ...string) []string {
	command := append([]string{"gangctl", "slurm", "srun"}, further...)
	for _, given := range r.Given {
		switch {
		case !keep(given.Name):
		case given.Text == "" && (given.Value == "" || given.Optional):
			command = append(command, "--"+given.Name)
		default:
			command = append(command, "--"+given.Name+"="+given.Text)
		}
	}
	return slices.Concat(command, []string{"--"}, r.Words)
}

func srunInRunningJob(ctx context.Context, r *getopt.Run, o *option.Options) error {
	here, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("find the current folder: %w", err)
	}
	command, err := inJob(srunCommand(r, func(name string) bool { return name != "jobid" }, "--chdir="+here))
	if err != nil {
		return err
	}
	client, err := r.Connect()
	if err != nil {
		return err
	}
	job, index, err := request.Find(ctx, client, o.JobID)
	switch {
	case err != nil:
		return o.Errorf("jobid", "%w", err)
	case index >= 0:
		job.Members = slices.DeleteFunc(job.Members, func(m report.Member) bool { return m.Rank != index })
	case job.Parts != nil:
		return o.Errorf("jobid", "that is an array: give the number of one of its tasks, which squeue -r -o %%A prints")
	case job.Stopping:
		return o.Errorf("jobid", "the job is stopping")
	case job.State != report.Running:
		return o.Errorf("jobid", "the job is %s, and not running", job.State)
	}
	return runRelayed(ctx, client, job, command, r.Streams, func(ctx context.Context, command []string, std cli.Streams) error {
		return jobs.ExecInFirst(ctx, client, job, command, o.PTY, std)
	})
}
