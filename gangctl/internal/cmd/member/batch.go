package member

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/member/batch"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/report"
)

// batchCommand returns "gangctl member batch".
func batchCommand(slurmCommands []string) cli.Command {
	return cli.Command{
		Name: "batch", Summary: "Run a Slurm job's script on its first member, and serve its steps on all.",
		Help: "It is the command of the jobs that sbatch, salloc and srun submit, and exits as the script does.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection := connect.ControllerFlags(flags)
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				controller := &ownJob{connect: connection.Connect, messages: std.Err}
				result, err := batch.Run(ctx, batch.Options{Env: os.Environ(), Controller: controller, Commands: slurmCommands, Stdout: os.Stdout, Stderr: os.Stderr})
				if err != nil {
					return err
				}
				return endAs(result)
			}
		},
	}
}

// endAs ends this process as a command has ended that it stands in for.
func endAs(result step.Result) error {
	if result.Signal != 0 {
		step.DieOf(result.Signal)
	}
	return cli.Exit(result.Status())
}

// ownJob asks the controller about the job of this member. Most tasks of an array never do, so it connects late.
type ownJob struct {
	connect  func(io.Writer) (*remote.Client, error)
	messages io.Writer

	// mu is held during a request, since a client takes one at a time.
	mu     sync.Mutex
	client *remote.Client
}

func (j *ownJob) ask(request func(*remote.Client) error) (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.client == nil {
		if j.client, err = j.connect(j.messages); err != nil {
			return err
		}
	}
	return request(j.client)
}

func (j *ownJob) Key(ctx context.Context) (key []byte, err error) {
	err = j.ask(func(client *remote.Client) error {
		ticket, err := client.SlurmKey(ctx)
		key = ticket.Key
		return err
	})
	return key, err
}

func (j *ownJob) Status(ctx context.Context) (status batch.Status, err error) {
	err = j.ask(func(client *remote.Client) error {
		job, err := client.JobFromController(ctx, jobspec.Key{Namespace: os.Getenv("NOMAD_NAMESPACE"), ID: os.Getenv("NOMAD_JOB_ID")})
		if err != nil {
			return err
		}
		status.Displaced = job.Stopping || job.State == report.Queued
		status.Preempted = status.Displaced && strings.Contains(job.Reason, "preempted")
		if job.WalltimeSeconds > 0 && !job.Started.IsZero() {
			status.Deadline = job.Started.Add(time.Duration((job.WalltimeSeconds - job.WalltimeUsedSeconds) * float64(time.Second)))
		}
		return nil
	})
	return status, err
}

// enterCommand returns "gangctl member enter".
func enterCommand() cli.Command {
	return cli.Command{
		Name: "enter", Args: "[--] COMMAND [ARG...]", FlagsFirst: true,
		Summary: "Run COMMAND with the variables and the working folder of a Slurm job.",
		Help:    "Run it with gangctl exec on the job's first member. It waits until the job has started there.",
		Setup: func(*flag.FlagSet) cli.Action {
			return func(ctx context.Context, std cli.Streams, args []string) error {
				if len(args) == 0 {
					return errors.New("give a command")
				}
				err := batch.Enter(ctx, os.Environ(), args, std.Err)
				if errors.As(err, new(*os.PathError)) {
					fmt.Fprintln(std.Err, "gangctl member enter:", report.Printable(err.Error()))
					return cli.Exit(step.StatusOfFailedStart(err))
				}
				return err
			}
		},
	}
}
