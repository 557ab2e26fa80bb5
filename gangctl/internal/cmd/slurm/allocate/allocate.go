// Package allocate is salloc, and srun outside a job. Both submit a job whose script only keeps it alive, and run
// their command on its first node through Nomad's exec.
package allocate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"unicode/utf8"

	"caravan/gangctl/internal/client/lease"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/cmd/slurm/request"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const (
	// disconnectTimeout is how long a job outlives the connection to its user.
	disconnectTimeout = 30 * time.Second
	// usualStart is longer than a job takes to be admitted where there is room.
	usualStart = 2 * time.Second
)

// Salloc returns "gangctl slurm salloc".
func Salloc() cli.Command {
	return getopt.Program{
		Name: "salloc", Args: "[COMMAND [ARG...]]", Summary: "Wait for nodes, and run a shell or a command on the first.",
		Options: option.Declared(option.Salloc), OptionsFirst: true, UsageStatus: option.UsageStatus, Main: salloc,
	}.Command()
}

func salloc(ctx context.Context, r *getopt.Run) error {
	o, err := option.Read(r, option.Salloc, nil)
	if err != nil {
		return err
	}
	s := session{run: r, options: o, name: "interactive", command: r.Words, terminal: true, isSalloc: true}
	switch {
	case o.NoShell && len(r.Words) > 0:
		return o.Errorf("no-shell", "it doesn't go with a command")
	case o.NoShell:
		s.name = "no-shell"
	case len(r.Words) > 0:
		s.name = filepath.Base(r.Words[0])
	case os.Getenv("SHELL") != "":
		s.command = []string{os.Getenv("SHELL")}
	default:
		s.command = jobs.DefaultShell()
	}
	return s.start(ctx)
}

// session is one call of salloc or srun with its job.
type session struct {
	run     *getopt.Run
	options *option.Options
	name    string
	command []string
	// terminal gives the command one if the user has one.
	terminal, isSalloc bool
}

func (s *session) start(ctx context.Context) error {
	// Closing the terminal's window is a way of leaving too.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	command, err := inJob(s.command)
	if err != nil {
		return err
	}
	work := request.Work{Name: s.name, Command: s.name, Interactive: true}
	if work.Script, work.Args = lease.WatchdogFile(disconnectTimeout); s.options.NoShell {
		work.Script, work.Args = "#!/bin/sh\nwhile sleep 3600; do :; done\n", nil
	}
	job, err := request.New(ctx, s.run, s.options, work)
	switch {
	case err != nil:
		return err
	case s.options.TestOnly:
		return job.Test(ctx)
	case !s.options.NoShell && job.Client.LacksAllocExec(ctx, job.Client.HomeNamespace()):
		return fmt.Errorf("permission denied: %s needs a Nomad token with alloc-exec in the namespace %q", s.run.Name(), job.Client.HomeNamespace())
	}
	key, err := job.Submit(ctx)
	shell := jobs.Shell{
		Client: job.Client, Job: key, Std: s.run.Streams, Warnings: job.Warnings(), Command: command, Timeout: disconnectTimeout,
		Program: s.run.Name(), NoTerminal: !s.terminal,
	}
	var started *report.Job
	if err == nil {
		started, err = s.awaitStart(ctx, job, key)
	} else if ctx.Err() == nil || key.ID == "" {
		return err
	}
	if err != nil {
		shell.Cancel(context.WithoutCancel(ctx), "")
		return err
	}
	if s.announce("Granted job allocation %s", key.ID); s.options.NoShell {
		return nil
	}
	if s.isSalloc {
		defer s.announce("Relinquishing job allocation %s", key.ID)
		return shell.Run(ctx)
	}
	return runRelayed(ctx, job.Client, started, command, shell.Std, func(ctx context.Context, command []string, std cli.Streams) error {
		shell.Command, shell.Std = command, std
		return shell.Run(ctx)
	})
}

// inJob returns the command line that runs a command with a job's variables.
func inJob(command []string) ([]string, error) {
	if slices.ContainsFunc(command, func(word string) bool { return !utf8.ValidString(word) }) {
		return nil, errors.New("an argument isn't UTF-8, which is all that Nomad's exec carries: put the command in a script")
	}
	return append([]string{"gangctl", "member", "enter", "--"}, command...), nil
}

// announce prints one of salloc's lines about the allocation.
func (s *session) announce(format string, args ...any) {
	if s.isSalloc {
		s.tell(format, args...)
	}
}

func (s *session) tell(format string, args ...any) {
	if !s.options.Quiet {
		s.run.Say(format, args...)
	}
}

// awaitStart returns once the job runs.
func (s *session) awaitStart(ctx context.Context, job *request.Request, key jobspec.Key) (*report.Job, error) {
	submitted, queued, busy := time.Now(), false, false
	last, err := job.Client.Follow(ctx, key, func(j *report.Job) bool {
		waited := time.Since(submitted)
		waits := j.State == report.Queued && waited > usualStart
		if busy = waits && s.options.Has("immediate") && waited > s.options.Immediate; waits && !busy && !queued {
			queued = true
			s.announce("Pending job allocation %s", key.ID)
			s.tell("job %s queued and waiting for resources", key.ID)
		}
		return busy || j.RunsOn() || j.State.Ended()
	})
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("Job allocation %s has been revoked", key.ID) //nolint:staticcheck // These are Slurm's words.
	case err != nil:
		return nil, err
	case busy:
		return nil, fmt.Errorf("%s\nUnable to allocate resources: Requested nodes are busy", last.Reason)
	case last.State != report.Running:
		return nil, fmt.Errorf("%s\nJob allocation %s has been revoked", last.Reason, key.ID)
	case queued:
		s.tell("job %s has been allocated resources", key.ID)
	}
	return last, nil
}
