// Package cli runs a tree of commands whose flags are written as Nomad's are.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"caravan/internal/suggest"
)

// Streams are a command's standard input and outputs.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Action does a command's work. Its context ends on SIGINT or SIGTERM. It may return
// flag.ErrHelp to have the usage printed.
type Action func(ctx context.Context, std Streams, args []string) error

// Command is either a leaf, with Setup, or a branch, with Sub.
type Command struct {
	Name string
	// Args is what follows the flags in the usage line, such as "[JOB]".
	Args    string
	Summary string
	// Help is printed between the usage line and the flags.
	Help string
	// Setup declares the flags, and returns the action that reads them.
	Setup func(*flag.FlagSet) Action
	Sub   []Command
	// Default is the entry of Sub that runs when none is named.
	Default string
	// FlagsFirst ends the flags at the first argument, for commands that take a command line.
	// Otherwise flags may follow arguments, up to a "--".
	FlagsFirst bool
	// Raw hands all arguments to the action, which parses them itself.
	Raw bool
	// RawFlags stands in for Flags in a Raw command.
	RawFlags func() map[string]string
}

// Exit is an error that sets the exit status and prints nothing.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Run runs the command that args name, and returns the exit status.
func (c Command) Run(ctx context.Context, std Streams, args []string) int {
	path := c.Name
	for c.Setup == nil {
		name := c.Default
		switch {
		case len(args) > 0 && slices.Contains([]string{"-h", "-help", "--help", "help"}, args[0]):
			c.printUsage(std.Out, path, nil)
			return 0
		case len(args) > 0 && (name == "" || !strings.HasPrefix(args[0], "-")):
			name, args = args[0], args[1:]
		case name == "":
			c.printUsage(std.Err, path, nil)
			return 1
		}
		sub, err := c.find(name)
		if err != nil {
			fmt.Fprintf(std.Err, "%s: %v\n", path, err)
			return 1
		}
		c, path = sub, path+" "+name
	}
	err := c.runLeaf(ctx, std, path, args)
	var exit Exit
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return int(exit)
	}
	fmt.Fprintf(std.Err, "%s: %s\n", path, printableLines(err.Error()))
	return 1
}

func (c Command) find(name string) (Command, error) {
	known := make([]string, len(c.Sub))
	for i, sub := range c.Sub {
		if sub.Name == name {
			return sub, nil
		}
		known[i] = sub.Name
	}
	return Command{}, fmt.Errorf("unknown command %q; the nearest is %q", name, suggest.Nearest(name, known))
}

func (c Command) runLeaf(ctx context.Context, std Streams, path string, args []string) error {
	flags := flag.NewFlagSet(path, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	action := c.Setup(flags)
	if c.Raw {
		return action(ctx, std, args)
	}
	args, err := parse(flags, args, c.FlagsFirst)
	switch {
	case err != nil:
		err = fmt.Errorf("%w; see %s -help", err, path)
	case c.Args == "" && len(args) > 0:
		err = fmt.Errorf("unexpected argument %q; see %s -help", args[0], path)
	default:
		err = action(ctx, std, args)
	}
	if errors.Is(err, flag.ErrHelp) {
		c.printUsage(std.Out, path, flags)
		return nil
	}
	return err
}

func parse(flags *flag.FlagSet, args []string, flagsFirst bool) ([]string, error) {
	var positional []string
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		rest := flags.Args()
		used := len(args) - len(rest)
		if flagsFirst || len(rest) == 0 || used > 0 && args[used-1] == "--" {
			return append(positional, rest...), nil
		}
		positional, args = append(positional, rest[0]), rest[1:]
	}
}

func (c Command) printUsage(w io.Writer, path string, flags *flag.FlagSet) {
	text := strings.TrimSpace(c.Summary + "\n\n" + strings.TrimSpace(c.Help))
	if flags != nil {
		fmt.Fprintf(w, "Usage: %s\n\n%s\n\n", strings.TrimSpace(path+" [flags] "+c.Args), text)
		flags.SetOutput(w)
		flags.PrintDefaults()
		return
	}
	fmt.Fprintf(w, "Usage: %s COMMAND\n\n%s\n\n", path, text)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, sub := range c.Sub {
		fmt.Fprintf(table, "  %s\t%s\n", sub.Name, sub.Summary)
	}
	_ = table.Flush() // There is nowhere to report that usage can't be printed.
}
