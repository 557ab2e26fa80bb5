package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/posener/complete"
)

// Completing reports whether a shell has started this process to complete a command line.
func Completing() bool { return os.Getenv("COMP_LINE") != "" }

// Complete prints the words that can follow the line in COMP_LINE. It calls jobs only where a
// job is expected.
func (c Command) Complete(out io.Writer, jobs func() []string) {
	completer := complete.New(c.Name, c.completion(jobs))
	completer.Out = out
	completer.Complete()
}

// Flags returns a leaf's flags, each with its dashes and with the name of its value, which is
// empty for a switch.
func (c Command) Flags() map[string]string {
	if c.RawFlags != nil {
		return c.RawFlags()
	}
	flags, values := flag.NewFlagSet(c.Name, flag.ContinueOnError), map[string]string{}
	c.Setup(flags)
	flags.VisitAll(func(f *flag.Flag) { values["-"+f.Name], _ = flag.UnquoteUsage(f) })
	return values
}

func (c Command) completion(jobs func() []string) complete.Command {
	tree := complete.Command{Sub: complete.Commands{}, Flags: complete.Flags{"-help": complete.PredictNothing}}
	for _, sub := range c.Sub {
		tree.Sub[sub.Name] = sub.completion(jobs)
		if sub.Name == c.Default {
			tree.Flags = tree.Sub[sub.Name].Flags
		}
	}
	if c.Setup == nil {
		return tree
	}
	for name, value := range c.Flags() {
		tree.Flags[name] = complete.PredictNothing
		if value != "" {
			tree.Flags[name] = predictor(value, jobs)
		}
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(c.Args, "[--] "), " ")
	tree.Args = predictor(strings.Trim(first, "[]."), jobs)
	return tree
}

// predictor chooses the completions for a value by its name in the usage text, such as FILE or JOB.
func predictor(value string, jobs func() []string) complete.Predictor {
	switch strings.ToLower(value) {
	case "file", "command", "pattern":
		return complete.PredictFiles("*")
	case "folder", "dir":
		return complete.PredictDirs("*")
	case "job", "jobs":
		return complete.PredictFunc(func(a complete.Args) []string {
			if strings.HasPrefix(a.Last, "-") {
				return nil
			}
			return slices.Compact(slices.Sorted(slices.Values(jobs())))
		})
	}
	if strings.Contains(value, "|") {
		return complete.PredictSet(strings.Split(value, "|")...)
	}
	return complete.PredictAnything
}

// Completion returns the command that prints what a shell needs to complete a program's
// command lines. The program must call Complete when it is Completing.
func Completion(program string) Command {
	const bash = "complete -C %[1]s %[1]s\n"
	scripts := map[string]string{
		"bash": bash,
		"zsh":  "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\nautoload -Uz bashcompinit && bashcompinit\n" + bash,
		"fish": "function __complete_%[1]s\n    set -lx COMP_LINE (commandline -cp | string collect)\n    %[1]s\nend\n" +
			"complete -f -c %[1]s -a '(__complete_%[1]s)'\n",
	}
	return Command{
		Name: "completion", Args: "bash|zsh|fish",
		Summary: "Print the lines that make a shell complete commands, flags and jobs.",
		Help: fmt.Sprintf(`Put one of these in the shell's start-up file:

  eval "$(%[1]s completion bash)"
  eval "$(%[1]s completion zsh)"
  %[1]s completion fish | source`, program),
		Setup: func(*flag.FlagSet) Action {
			return func(_ context.Context, std Streams, args []string) error {
				if len(args) != 1 || scripts[args[0]] == "" {
					return errors.New("name a shell: bash, zsh or fish")
				}
				_, err := fmt.Fprintf(std.Out, scripts[args[0]], program)
				return err
			}
		},
	}
}
