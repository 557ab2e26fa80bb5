package jobs

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/client/logs"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
)

const (
	firstRunning = -1
	// maxConcurrentExecs stays below the 100 connections that Nomad allows a client.
	maxConcurrentExecs = 32
	// statusNotRun is what ssh exits with when the command didn't run.
	statusNotRun = 255
)

// Exec returns "gangctl exec".
func Exec() cli.Command {
	return cli.Command{
		Name: "exec", Args: "JOB [--] [COMMAND [ARG...]]", FlagsFirst: true,
		Summary: "Run a command inside one member of a job, or inside all.",
		Help: `The command has the member's environment, files and GPUs. Without one it starts a shell.
It exits as the command does; with -all, as the lowest rank that failed.
` + ownJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, e := connect.ControllerFlags(flags), &execution{}
			flags.IntVar(&e.rank, "rank", firstRunning, "the member's `rank` (default: the lowest that runs)")
			flags.BoolVar(&e.all, "all", false, "run it on all running members, without input, and prefix each line with the rank")
			flags.StringVar(&e.task, "task", "", "the `task` to run it in (default: the first main one)")
			flags.BoolVar(&e.terminal, "t", true, "give the command a terminal, if this one has one")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				// Flags may follow the job too.
				job := args[:min(1, len(args))]
				if err := flags.Parse(args[len(job):]); err != nil {
					return err
				}
				if err := e.setCommand(flags.Args()); err != nil {
					return err
				}
				client, jobs, err := findAll(ctx, connection, std, ownJob, job)
				if err != nil {
					return err
				}
				e.api, e.job = client.Nomad.API(), jobs[0]
				return e.run(ctx, std)
			}
		},
	}
}

// ExecInFirst runs a command in a job's first running member, as gangctl exec does.
func ExecInFirst(ctx context.Context, client *remote.Client, job *report.Job, command []string, terminal bool, std cli.Streams) error {
	e := execution{api: client.Nomad.API(), job: job, rank: firstRunning, terminal: terminal, command: command}
	return e.run(ctx, std)
}

type execution struct {
	api           *api.Client
	job           *report.Job
	rank          int
	all, terminal bool
	task          string
	command       []string
}

func (e *execution) setCommand(command []string) error {
	e.command = command
	switch {
	case e.all && e.rank != firstRunning:
		return errors.New("give -all or -rank, not both")
	case e.all && len(command) == 0:
		return errors.New("-all needs a command")
	case slices.ContainsFunc(command, func(arg string) bool { return !utf8.ValidString(arg) }):
		return errors.New("an argument isn't UTF-8, which is all that Nomad's exec carries")
	case len(command) == 0:
		e.command = DefaultShell()
	}
	return nil
}

// DefaultShell returns a command that starts bash where there is one, and else sh.
func DefaultShell() []string {
	return []string{"/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}
}

func (e *execution) run(ctx context.Context, std cli.Streams) error {
	members := slices.DeleteFunc(slices.Clone(e.job.Members), func(m report.Member) bool {
		live := m.Status == api.AllocClientStatusRunning || m.Status == api.AllocClientStatusPending
		return !live || e.rank != firstRunning && m.Rank != e.rank
	})
	slices.SortFunc(members, func(a, b report.Member) int { return a.Rank - b.Rank })
	chosen := slices.IndexFunc(e.job.Members, func(m report.Member) bool { return m.Rank == e.rank && e.rank != firstRunning })
	switch {
	case len(members) == 0 && chosen >= 0:
		return fmt.Errorf("rank %d of %s isn't running: its status is %s", e.rank, e.job.ID, e.job.Members[chosen].Status)
	case len(members) == 0 && e.rank != firstRunning && e.job.State == report.Running:
		return fmt.Errorf("%s has no running member with the rank %d; its ranks are 0 to %d", e.job.ID, e.rank, e.job.Size-1)
	case len(members) == 0:
		return fmt.Errorf("no member is running: %s", statusLine(e.job))
	case e.job.State == report.Starting && e.task == "":
		return fmt.Errorf("no main task is running yet, so name another with -task: %s", statusLine(e.job))
	case e.all:
		return e.runOnAll(ctx, members, std)
	case e.terminal && cli.IsTerminal(std.In) && cli.IsTerminal(std.Out):
		return withRawTerminal(ctx, std, func(sizes <-chan api.TerminalSize) error { return e.runOn(ctx, members[0], std, sizes) })
	}
	return e.runOn(ctx, members[0], std, nil)
}

// runOn runs the command on one member, with a terminal if sizes is not nil. It returns a cli.Exit if
// the command ran.
func (e *execution) runOn(ctx context.Context, m report.Member, std cli.Streams, sizes <-chan api.TerminalSize) error {
	query := func() *api.QueryOptions { return (&api.QueryOptions{Namespace: e.job.Namespace}).WithContext(ctx) }
	alloc, _, err := e.api.Allocations().Info(m.AllocID, query())
	if err != nil {
		return fmt.Errorf("find rank %d: %w", m.Rank, err)
	}
	task := cmp.Or(append([]string{e.task}, m.Tasks...)...)
	if !slices.ContainsFunc(alloc.GetTaskGroup().Tasks, func(t *api.Task) bool { return t.Name == task }) {
		return fmt.Errorf("rank %d has no task %q; its main tasks are %s", m.Rank, task, strings.Join(m.Tasks, ", "))
	}
	if err := awaitStart(ctx, e.api, alloc, task); err != nil {
		return fmt.Errorf("rank %d: %w", m.Rank, err)
	}
	status, err := e.api.Allocations().Exec(ctx, alloc, task, sizes != nil, e.command, std.In, std.Out, std.Err, sizes, query())
	if err != nil {
		return fmt.Errorf("run the command on rank %d: %w", m.Rank, err)
	}
	return cli.Exit(status)
}

// awaitStart waits for a pending task to start, which takes a moment after its job has begun to run.
// It gives up on a task that waits for longer, as for a download or for the end of the main tasks.
func awaitStart(ctx context.Context, client *api.Client, alloc *api.Allocation, task string) (err error) {
	const timeout, interval = 30 * time.Second, 100 * time.Millisecond
	for began := time.Now(); err == nil && isPending(alloc, task); {
		if time.Since(began) > timeout {
			return fmt.Errorf("the task %q hasn't started within %s", task, timeout)
		}
		if !backoff.Sleep(ctx, interval) {
			return ctx.Err()
		}
		query := &api.QueryOptions{Namespace: alloc.Namespace, WaitIndex: alloc.ModifyIndex, WaitTime: timeout / 6}
		alloc, _, err = client.Allocations().Info(alloc.ID, query.WithContext(ctx))
	}
	return err
}

func isPending(alloc *api.Allocation, task string) bool {
	return (alloc.TaskStates[task] == nil || alloc.TaskStates[task].State == "pending") && !alloc.ClientTerminalStatus()
}

func (e *execution) runOnAll(ctx context.Context, members []report.Member, std cli.Streams) error {
	var outputLock sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxConcurrentExecs)
	statuses := make([]cli.Exit, len(members))
	for i, m := range members {
		group.Go(func() error {
			out, errOut := logs.NewLines(std.Out, logs.Prefix(m.Rank), &outputLock), logs.NewLines(std.Err, logs.Prefix(m.Rank), &outputLock)
			if err := e.runOn(ctx, m, cli.Streams{In: strings.NewReader(""), Out: out, Err: errOut}, nil); !errors.As(err, &statuses[i]) {
				statuses[i] = statusNotRun
				fmt.Fprintln(logs.NewLines(std.Err, "gangctl exec: ", &outputLock), err)
				return nil
			}
			return errors.Join(out.Flush(), errOut.Flush())
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return cmp.Or(statuses...)
}
