package submit

import (
	"flag"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/internal/timespan"
)

// options are the flags. A zero value means that one wasn't given.
type options struct {
	gangOptions gangOptions
	name        string
	count       int
	// indexes are those of -array, and array is how the user wrote them.
	indexes                     []int
	array                       string
	user                        string
	port                        bool
	gang, steps                 bool
	milli, gpuMemoryMiB         int
	allGPUs                     bool
	gpuModels                   []string
	cores, megahertz, memoryMiB int
	pool                        string
	priority                    int
	killSignal                  string
	killTimeout                 time.Duration
	env                         map[string]string
	workdir, image, imageDriver string
	noEntrypoint                bool
	output                      pattern
	script                      *file
	files                       []file
	volumes                     []volume
	unveil                      []string
}

func newOptions(flags *flag.FlagSet) *options {
	o := &options{gangOptions: gangOptions{}, env: map[string]string{}}
	o.gangOptions.addFlags(flags)
	o.shapeFlags(flags)
	o.resourceFlags(flags)
	o.stopFlags(flags)
	o.taskFlags(flags)
	return o
}

func (o *options) shapeFlags(flags *flag.FlagSet) {
	flags.Func("name", "the job's `name`, which other commands take for its newest job (default: the program's)", cli.Into(&o.name, parseLabel))
	flags.Func("n", "`number` of members (default 1)", cli.Into(&o.count, atLeast(1)))
	flags.Func("N", "the same as -n `number`", cli.Into(&o.count, atLeast(1)))
	flags.Func("array", "run an array with these `indexes`, such as 4,17,23 or 0-99 or 0-99:10, in place of -n", o.setArray)
	flags.BoolVar(&o.gang, "gang", false, "start all members together, and restart them together")
	flags.BoolVar(&o.steps, "steps", false, "a gang whose rank 0 runs the command, while all members serve its calls of gangctl parallel")
}

func (o *options) resourceFlags(flags *flag.FlagSet) {
	flags.Func("gpus", "`GPUs`: 0.001 to 1 of one, a whole number, or with -exclusive all of a node's", o.setGPUs)
	flags.Func("gpu-memory", "a share of one GPU by its `size`, such as 10GiB; with whole -gpus, the least that each has", cli.Into(&o.gpuMemoryMiB, parseSize))
	flags.Func("gpu-model", "GPU `models` that will do, such as A100,H100", parseList(&o.gpuModels))
	flags.Func("cpus", "`cores` to reserve", cli.Into(&o.cores, atLeast(1)))
	flags.Func("cpu", "share of the CPU, in `MHz` (default 100)", cli.Into(&o.megahertz, atLeast(1)))
	flags.Func("memory", "`size` of memory, such as 16GiB; a bare number is MiB (default 1GiB, or up to 16GiB for each GPU)", cli.Into(&o.memoryMiB, parseMemory))
	flags.Func("pool", "Nomad node `pool`", cli.Into(&o.pool, parseLabel))
	flags.Func("P", "the same as -pool `pool`", cli.Into(&o.pool, parseLabel))
	flags.Func("priority", "`priority`, from 1 to 100 (default 50)", cli.Into(&o.priority, between(1, 100)))
}

func (o *options) stopFlags(flags *flag.FlagSet) {
	flags.Func("kill-signal", "the `signal` that tells a member to stop (default SIGINT, and SIGTERM with -image)", cli.Into(&o.killSignal, parseKillSignal))
	flags.Func("kill-timeout", "`time` from that signal to SIGKILL (default 5s); Nomad's clients cap it at their max_kill_timeout, 30s by default",
		cli.Into(&o.killTimeout, timespan.Positive))
}

func (o *options) taskFlags(flags *flag.FlagSet) {
	flags.Func("env", "`NAME=VALUE`, or NAME for its value here; may be repeated", o.addVariable)
	flags.Func("workdir", "working `folder` (default: the current one, on nodes that have it)", cli.Into(&o.workdir, nonEmpty))
	flags.Func("user", "the Unix `user` that the command runs as (default: the node's choice, or your own where the operator says so)", cli.Into(&o.user, parseUser))
	flags.BoolVar(&o.port, "port", false, "give each member a free port, in the variable "+envPort+"; gangctl status prints its address")
	flags.Func("output", "also append output to a file named by a `pattern`: %j is the ID, %x the name, %r the rank, %A the attempt", cli.Into(&o.output, parsePattern))
	flags.Func("script", "local `file` to send along and run, in place of COMMAND", cli.Into(&o.script, readScript))
	flags.Func("file", "local `file` to send along into the working folder; may be repeated", parseAndAppend(&o.files, readFile))
	flags.Func("image", "run in this container `image`", cli.Into(&o.image, parseLabel))
	flags.Func("image-driver", "the task `driver` for -image: docker or podman (default docker)", cli.Into(&o.imageDriver, oneOf("docker", "podman")))
	flags.BoolVar(&o.noEntrypoint, "no-entrypoint", false, "run the command in place of the image's ENTRYPOINT, not as its arguments")
	flags.Func("volume", "mount a host volume, as `NAME:PATH[:ro]`; may be repeated", parseAndAppend(&o.volumes, parseVolume))
	flags.Func("unveil", "show a path to an isolated task, as `MODE:PATH`; may be repeated", parseAndAppend(&o.unveil, parseUnveil))
}

func (o *options) hasGPUs() bool { return o.milli > 0 || o.gpuMemoryMiB > 0 }

// isArray reports whether the members are independent.
func (o *options) isArray() bool { return !o.gang && (o.count > 1 || o.indexes != nil) }
