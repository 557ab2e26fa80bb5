// Package submit is gangctl submit and gangctl shell, which write a jobspec from a command line.
package submit

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Command returns "gangctl submit".
func Command() cli.Command {
	return cli.Command{
		Name: "submit", Args: "[--] COMMAND [ARG...]", FlagsFirst: true,
		Summary: "Run a command as a job, without a jobspec.",
		Help: `It prints the new job's ID, and nothing else, on standard output. With -gang the members start
together. Without it they are an array: each starts when it fits, finds its index in GANG_RANK,
and is retried alone. Resources are for each member. No shell sees the command.

  gangctl submit -n 4 -gang -gpus 1 -name train -- python train.py
  gangctl submit -n 2 -gang -exclusive -gpus all -framework pytorch -- torchrun train.py
  gangctl submit -array 4,17,23 -script evaluate.sh
  gangctl submit -n 100 -max-parallel 10 -after-success train -script evaluate.sh`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, o := connect.ControllerFlags(flags), newOptions(flags)
			printOnly := flags.Bool("print", false, "print the jobspec, and submit nothing")
			wait := flags.Bool("wait", false, "wait for the job, and exit as gangctl wait does")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				r, err := newRequest(ctx, client, o, args)
				if err != nil {
					return err
				}
				warnings := jobs.NewWarnings(std.Err)
				warnings.Print(r.warnings()...)
				if !*printOnly {
					err = r.checkPool(ctx, client)
				}
				if err == nil {
					err = r.resolveSize(ctx, client, *printOnly, warnings)
				}
				if err != nil {
					return err
				}
				if *printOnly {
					_, err := fmt.Fprint(std.Out, r.hcl())
					return err
				}
				key, err := r.register(ctx, client, warnings)
				if err != nil {
					return err
				}
				if _, err = fmt.Fprintln(std.Out, key.ID); err != nil || !*wait {
					return err
				}
				return jobs.Await(ctx, client, key, std.Err, warnings)
			}
		},
	}
}

// request is a submission whose options have been checked.
type request struct {
	options
	id, namespace string
	command       []string
	// watchdog, if set, is the task's command. The user's then runs beside it, through Nomad's exec.
	watchdog []string
	// connection has the variables with which reused members find a controller.
	connection map[string]string
	// submitDir is the folder that it was submitted from.
	submitDir string
	// memoryByDefault says that memoryMiB is not from -memory.
	memoryByDefault bool
}

func newRequest(ctx context.Context, client *remote.Client, o *options, command []string) (*request, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("find the current folder: %w", err)
	}
	r := &request{options: *o, command: command, submitDir: here}
	if client.Namespace != "" {
		r.namespace = client.HomeNamespace()
	}
	if err := r.fillInAndCheck(); err != nil {
		return nil, err
	}
	if err := r.findControllers(ctx, client); err != nil {
		return nil, err
	}
	return r, r.resolveDependencies(ctx, client)
}

var notInID = regexp.MustCompile(`[^a-zA-Z0-9_]+`)

// newID returns as much of a name as an ID can hold, and 40 random bits.
func newID(name string) string {
	const longestStem = 32
	stem := notInID.ReplaceAllString(name, "-")
	stem = strings.Trim(stem[:min(len(stem), longestStem)], "-")
	if stem == "" {
		stem = "job"
	}
	return stem + "-" + strings.ToLower(rand.Text()[:8])
}

func (r *request) register(ctx context.Context, client *remote.Client, warnings *jobs.Warnings) (jobspec.Key, error) {
	source := &api.JobSubmission{Source: r.hcl(), Format: "hcl2"}
	job, err := parse(ctx, client, source.Source)
	if err == nil {
		err = r.checkWithController(ctx, client, job, warnings)
	}
	if err != nil {
		return jobspec.Key{}, err
	}
	return job.Key, jobs.Register(ctx, client, nomad.Submission{Job: job, Source: source, OnlyNew: true}, warnings)
}

func parse(ctx context.Context, client *remote.Client, source string) (*jobspec.Job, error) {
	raw, err := client.Nomad.Parse(ctx, client.HomeNamespace(), source, "")
	if err != nil {
		return nil, err
	}
	job, err := jobspec.WithHold(raw, client.HomeNamespace())
	if err == nil && job.Spec.Problem != nil {
		err = fmt.Errorf("the job is invalid: %w", job.Spec.Problem)
	}
	return job, err
}
