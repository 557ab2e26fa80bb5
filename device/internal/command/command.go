// Package command is what the plugin's program does when an operator runs it.
package command

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"caravan/device/internal/store"
	"caravan/internal/names"
	"caravan/internal/suggest"
	"caravan/internal/version"
)

const usage = `Usage: nomad-device-caravan COMMAND [FLAGS] [GPU]

Nomad starts this plugin from its plugin_dir. Run on a node, as the agent's user, it
shows and changes the faults that it has recorded. A running plugin follows within seconds.

  list  -dir DIR                    List the GPUs, their recorded faults and their XIDs
  clear -dir DIR GPU                Let a GPU take work again
  fail  -dir DIR [-cause TEXT] GPU  Make a GPU unhealthy until it is cleared; its gangs move
  probe                             Print the GPUs that NVML finds, as JSON
  version                           Print the version

DIR is the agent's data_dir, or the plugin's state_dir. GPU is a UUID or an index.
`

// Run runs a command line, and returns its exit code.
func Run(args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return 1
	}
	err := run(strings.TrimLeft(args[0], "-"), args[1:], stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage)
	case err != nil:
		fmt.Fprintf(stderr, "%s: %v\n", names.DevicePlugin, err)
		return 1
	}
	return 0
}

func run(name string, args []string, out io.Writer) error {
	switch known := []string{"list", "clear", "fail", "probe", "version"}; {
	case name == "help" || name == "h":
		return flag.ErrHelp
	case name == "version":
		fmt.Fprintln(out, names.DevicePlugin, version.Number)
		return nil
	case name == "probe":
		return probe(args, out)
	case !slices.Contains(known, name):
		return fmt.Errorf("%q is not a command; did you mean %q?", name, suggest.Nearest(name, known))
	}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	path, cause := flags.String("dir", "", ""), "failed by an operator"
	if name == "fail" {
		flags.StringVar(&cause, "cause", cause, "")
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch dir := store.Find(*path); {
	case name == "list" && flags.NArg() != 0:
		return errors.New("list takes no GPU")
	case name != "list" && flags.NArg() != 1:
		return fmt.Errorf("%s takes one GPU, after the flags", name)
	case *path == "":
		return errors.New("give -dir: the agent's data_dir, or the plugin's state_dir")
	case name == "list":
		return list(dir, out)
	case name == "clear":
		return clearFault(dir, flags.Arg(0), out)
	default:
		return fail(dir, flags.Arg(0), cause, out)
	}
}
