// Package dev is `gangctl dev`: a whole cluster on this machine.
package dev

import (
	"context"
	"flag"

	"caravan/gangctl/internal/cmd/cli"
)

const help = `
Runs a Nomad server, Nomad clients with both plugins, and the controller, all on
free loopback ports, until it is interrupted. By default the GPUs are simulated,
and tasks run as you, without isolation. Nomad is NOMAD_BIN, or else the nomad on
PATH or beside gangctl.

Once every GPU is visible and the controller leads, it writes DIR/env. In another shell:

  source DIR/env
  gangctl gpus

With -proxy, NOMAD_ADDR in that file is the proxy, and CARAVAN_NOMAD_ADDR is Nomad itself.

For this machine's GPUs, and isolated tasks that see your Python and this folder:

  sudo gangctl dev -real-gpus -isolation required -unveil "rx:$CONDA_PREFIX" -unveil rw:.`

type options struct {
	nodes, gpus       int
	model, memory     string
	features          string
	dir, config       string
	acl, noController bool
	proxy             bool
	realGPUs          bool
	foreignMemory     string
	isolation, user   string
	unveil            []string
	// given has the names of the flags on the command line.
	given map[string]bool
}

// Command returns `gangctl dev`.
func Command() cli.Command {
	return cli.Command{
		Name:    "dev",
		Summary: "Run a local cluster on simulated GPUs or this machine's own.",
		Help:    help,
		Setup: func(flags *flag.FlagSet) cli.Action {
			o := options{given: map[string]bool{}}
			flags.IntVar(&o.nodes, "nodes", 2, "`number` of Nomad clients")
			flags.IntVar(&o.gpus, "gpus", 4, "`number` of simulated GPUs on each client")
			flags.StringVar(&o.model, "gpu-model", "H100", "`model` of the GPUs")
			flags.StringVar(&o.memory, "gpu-memory", "80GiB", "memory `size` of each GPU")
			flags.StringVar(&o.features, "features", "", "`words`, with commas between, that the nodes have for sbatch --constraint")
			flags.StringVar(&o.dir, "dir", "", "`folder` for env, logs/ and state/, which each start replaces (default: a temporary one)")
			flags.StringVar(&o.config, "config", "", "the controller's config `file`")
			flags.BoolVar(&o.acl, "acl", false, "turn ACLs on; the controller gets the least policy, and DIR/env a management token")
			flags.BoolVar(&o.proxy, "proxy", false, "put the controller's proxy in front of Nomad, so that jobs need no hold")
			flags.BoolVar(&o.noController, "no-controller", false, "don't run the controller")
			flags.BoolVar(&o.realGPUs, "real-gpus", false, "run one client with this machine's GPUs and memory")
			flags.StringVar(&o.foreignMemory, "foreign-memory", "1GiB", "`size` of GPU memory that other programs may hold before a real GPU is busy, or off")
			flags.StringVar(&o.isolation, "isolation", "none", "the driver's `level` of isolation: none, or as root, required or partial")
			flags.StringVar(&o.user, "user", "", "the `user` of isolated tasks (default: the one who ran sudo, or else nobody)")
			flags.Func("unveil", "show `MODE:PATH` to isolated tasks, such as rx:/opt/conda or rw:.; may be repeated", func(entry string) error {
				o.unveil = append(o.unveil, entry)
				return nil
			})
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				flags.Visit(func(f *flag.Flag) { o.given[f.Name] = true })
				return run(ctx, std, o)
			}
		},
	}
}
