package submit

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"caravan/gangctl/internal/client/lease"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/timespan"
)

const (
	defaultDisconnectTimeout = 30 * time.Second
	// leastDisconnectTimeout leaves gangctl the time to notice that the job has started.
	leastDisconnectTimeout = 5 * time.Second
)

// shellFlags are the flags of gangctl submit that make sense for one member with a user at its terminal.
var shellFlags = []string{
	"name", "gpus", "gpu-memory", "gpu-model", "gpu-ids", "cpus", "cpu", "memory", "exclusive", "pool", "P", "queue", "priority", "walltime",
	"env", "workdir", "user", "port", "file", "volume", "unveil", "image", "image-driver",
}

// Shell returns "gangctl shell".
func Shell() cli.Command {
	return cli.Command{
		Name: "shell", Args: "[--] [COMMAND [ARG...]]", FlagsFirst: true,
		Summary: "Wait for a GPU, and open a terminal on it.",
		Help: `It submits a job, says why that waits, and runs a shell or COMMAND in its working folder. It exits
as that does. Leaving, Ctrl-C while it waits, and a lost connection all end the job.

  gangctl shell -gpus 0.5 -walltime 2h`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, all := connect.ControllerFlags(flags), flag.NewFlagSet("", flag.ContinueOnError)
			o := newOptions(all)
			for _, name := range shellFlags {
				flags.Var(all.Lookup(name).Value, name, all.Lookup(name).Usage)
			}
			o.name = "shell"
			flags.Lookup("name").Usage = "the job's `name` (default shell)"
			timeout := defaultDisconnectTimeout
			flags.Func("disconnect-timeout", "`time` without a connection after which the job ends by itself (default 30s)", cli.Into(&timeout, parseDisconnectTimeout))
			return func(ctx context.Context, std cli.Streams, args []string) error {
				// Closing the terminal's window is a way of leaving too.
				ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
				defer stop()
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				r, err := newShellRequest(ctx, client, o, args, timeout)
				if err != nil {
					return err
				}
				return r.runShell(ctx, client, std, timeout)
			}
		},
	}
}

func parseDisconnectTimeout(text string) (time.Duration, error) {
	timeout, err := timespan.Positive(text)
	if err == nil && timeout < leastDisconnectTimeout {
		err = fmt.Errorf("write %s or more", leastDisconnectTimeout)
	}
	return timeout, err
}

func newShellRequest(ctx context.Context, client *remote.Client, o *options, command []string, timeout time.Duration) (*request, error) {
	if len(command) == 0 {
		command = jobs.DefaultShell()
	} else if command[0] == "" {
		return nil, errors.New("the command is empty")
	}
	if _, given := o.env["TERM"]; !given && os.Getenv("TERM") != "" {
		o.env["TERM"] = os.Getenv("TERM")
	}
	o.gangOptions["gang_max_restarts"], o.noEntrypoint = "0", o.image != ""
	// A queue's default would end the user's session.
	o.gangOptions[jobspec.MovableKey] = "false"
	r, err := newRequest(ctx, client, o, command)
	if err != nil {
		return nil, err
	}
	r.watchdog = lease.Watchdog(timeout)
	return r, nil
}

func (r *request) runShell(ctx context.Context, client *remote.Client, std cli.Streams, timeout time.Duration) error {
	if client.LacksAllocExec(ctx, client.HomeNamespace()) {
		return fmt.Errorf("permission denied: a shell needs a Nomad token with alloc-exec in the namespace %q", client.HomeNamespace())
	}
	warnings := jobs.NewWarnings(std.Err)
	if err := r.checkPool(ctx, client); err != nil {
		return err
	}
	if err := r.resolveSize(ctx, client, false, warnings); err != nil {
		return err
	}
	key, err := r.register(ctx, client, warnings)
	session := jobs.Shell{Client: client, Job: key, Std: std, Warnings: warnings, Command: r.commandLine(), Timeout: timeout}
	if err == nil {
		return session.Run(ctx)
	}
	if ctx.Err() != nil && key.ID != "" {
		// Nomad may have taken the job just before the interrupt.
		session.Cancel(context.WithoutCancel(ctx), "")
	}
	return err
}
