// Package parallel is the command "gangctl parallel". It reads a command line as GNU parallel does,
// and hands it to member/parallel.
package parallel

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/parallel"
)

// statusError is GNU parallel's exit status for anything but failed steps.
const statusError = 255

const usage = `Usage: gangctl parallel [options] [COMMAND] [::: VALUES | :::: FILES]...

Runs COMMAND once for each value, as GNU parallel does. Without ::: or ::::, the values are
the lines of standard input. Several sources are multiplied; :::+ and ::::+ pair them.
Inside a gang, rank 0 spreads the steps over all members, and the other ranks serve it.

In COMMAND, {} is the value, {.} the value without its extension, {/} its base name, {//} its
folder, {/.} its base name without the extension, {1} the first source's value, {#} the step's
number and {%} its slot. The exit status is the number of failed steps, 101 for more than 100,
and 255 for any other error.

`

// Command returns gangctl parallel.
func Command() cli.Command {
	return cli.Command{
		Name:     "parallel",
		Args:     "[COMMAND] [::: VALUES]...",
		Summary:  "Run many small steps, here or across a gang.",
		Raw:      true,
		RawFlags: flagNames,
		Setup:    func(*flag.FlagSet) cli.Action { return action },
	}
}

func action(ctx context.Context, std cli.Streams, args []string) error {
	// Steps have their own process groups. This process must survive a broken pipe or a signal for
	// long enough to end them.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	endings := []os.Signal{syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, endings...)
	defer stop()
	return cli.Exit(invoke(ctx, std, args, os.Environ()))
}

// invoke parses args, runs the steps, prints any error, and returns the exit status.
func invoke(ctx context.Context, std cli.Streams, args, env []string) int {
	o, err := parse(args)
	status := 0
	switch {
	case err != nil:
	case o.help:
		err = printUsage(std.Out, o)
	default:
		status, err = parallel.Run(ctx, o.Options, env, std.In, std.Out, std.Err)
	}
	if err == nil {
		return status
	}
	if !errors.Is(err, syscall.EPIPE) {
		fmt.Fprintf(std.Err, "gangctl parallel: %v\n", err)
	}
	return statusError
}

func printUsage(w io.Writer, o *commandLine) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(table, usage) // Flush returns the same error.
	for _, opt := range o.table() {
		names := strings.Fields(opt.names)
		for i, name := range names {
			names[i] = "--"[:min(len(name), 2)] + name
		}
		fmt.Fprintf(table, "  %s %s\t%s\n", strings.Join(names, ", "), opt.valueName, opt.help)
	}
	return table.Flush()
}

func flagNames() map[string]string {
	flags := map[string]string{}
	for _, opt := range new(commandLine).table() {
		for name := range strings.FieldsSeq(opt.names) {
			flags["--"[:min(len(name), 2)]+name] = opt.valueName
		}
	}
	return flags
}
