package option

import (
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/slurmjob"
)

// Commands is a set of the three commands.
type Commands int

// The commands.
const (
	Sbatch Commands = 1 << iota
	Salloc
	Srun
	all = Sbatch | Salloc | Srun
)

// declaration is one option of some commands.
type declaration struct {
	getopt.Option
	commands Commands
	read     func(text string) error
}

// declare returns a declaration. Its spelling is as in "-n, --ntasks=N", "--hold" or "--nice[=N]".
func declare(commands Commands, spelling, help string, read func(string) error) declaration {
	d := declaration{commands: commands, read: read}
	if short, long, hasShort := strings.Cut(spelling, ", "); hasShort {
		d.Short, spelling = short[1:], long
	}
	spelling, d.Optional = strings.CutSuffix(spelling, "]")
	names, value, _ := strings.Cut(spelling, "=")
	all := strings.Split(strings.TrimSuffix(names[2:], "["), "|")
	d.Name, d.Aliases, d.Value, d.Help = all[0], all[1:], value, help
	return d
}

// Declared returns the options of one command.
func Declared(command Commands) (options []getopt.Option) {
	for _, d := range new(Options).declarations(command) {
		options = append(options, d.Option)
	}
	return options
}

// declarations returns the options of one command, set up to store what they read in o.
func (o *Options) declarations(command Commands) (own []declaration) {
	for _, group := range [][]declaration{o.resourceOptions(), o.jobOptions(), o.processOptions(), o.stepOptions(), unsupportedOptions()} {
		for _, d := range group {
			if d.commands&command != 0 {
				own = append(own, d)
			}
		}
	}
	return own
}

func (o *Options) resourceOptions() []declaration {
	return []declaration{
		declare(all, "-N, --nodes=N", "number of nodes, or a range such as 2-4", o.readNodes),
		declare(all, "-n, --ntasks=N", "number of tasks", cli.Into(&o.Tasks, positive)),
		declare(all, "--ntasks-per-node|tasks-per-node=N", "tasks on each node", cli.Into(&o.TasksPerNode, positive)),
		declare(all, "--ntasks-per-gpu=N", "tasks for each GPU", cli.Into(&o.TasksPerGPU, positive)),
		declare(all, "--ntasks-per-socket=N", "tasks for each of --sockets-per-node", cli.Into(&o.TasksPerSocket, positive)),
		declare(all, "--sockets-per-node=N", "multiplies --gpus-per-socket and --ntasks-per-socket", cli.Into(&o.SocketsPerNode, positive)),
		declare(all, "-c, --cpus-per-task=N", "CPUs for each task", cli.Into(&o.CPUsPerTask, positive)),
		declare(all, "--cpus-per-gpu=N", "CPUs for each GPU", cli.Into(&o.CPUsPerGPU, positive)),
		declare(all, "--mincpus=N", "least CPUs on each node", cli.Into(&o.CPUsPerNode, positive)),
		declare(all, "--mem=SIZE", "memory on each node; 0 is all of it", o.readMemory("mem", &o.MemoryMiB)),
		declare(all, "--mem-per-cpu=SIZE", "memory for each CPU", o.readMemory("mem-per-cpu", &o.MemoryPerCPUMiB)),
		declare(all, "--mem-per-gpu=SIZE", "memory for each GPU", o.readMemory("mem-per-gpu", &o.MemoryPerGPUMiB)),
		declare(all, "--tmp=SIZE", "local disk on each node", cli.Into(&o.DiskMiB, slurmjob.ParseMemory)),
		declare(all, "--gres=LIST", "gpu, shard or mps on each node, as in gpu:a100:2", o.readGres),
		declare(all, "-G, --gpus=COUNT", "GPUs in all, as in 4 or a100:4", cli.Into(&o.GPUs, parseGPUs)),
		declare(all, "--gpus-per-node=COUNT", "GPUs on each node", cli.Into(&o.GPUsPerNode, parseGPUs)),
		declare(all, "--gpus-per-socket=COUNT", "GPUs for each of --sockets-per-node", cli.Into(&o.GPUsPerSocket, parseGPUs)),
		declare(all, "--gpus-per-task=COUNT", "GPUs for each task", cli.Into(&o.GPUsPerTask, parseGPUs)),
		declare(all, "--tres-per-task=LIST", "cpu and gres/gpu for each task, as in cpu=4,gres/gpu=1", o.readTresPerTask),
		declare(all, "--exclusive[=user]", "whole nodes; for a step, CPUs of its own", o.readExclusive),
		declare(all, "-O, --overcommit", "one task's CPUs on each node, for any number of tasks", on(&o.Overcommit)),
		declare(all, "-w, --nodelist=HOSTS", "nodes to use", cli.Into(&o.NodeList, parseHosts)),
		declare(Sbatch|Salloc, "-F, --nodefile=FILE", "a file with the nodes to use", o.readNodeFile),
		declare(all, "-x, --exclude=HOSTS", "nodes to avoid", cli.Into(&o.Exclude, parseHosts)),
		declare(all, "-C, --constraint=FEATURES", "features of the nodes, joined by & or by |", text(&o.Constraint)),
	}
}

func (o *Options) jobOptions() []declaration {
	return []declaration{
		declare(all, "-J, --job-name=NAME", "the job's name", text(&o.Name)),
		declare(all, "--comment=TEXT", "a comment on the job", text(&o.Comment)),
		declare(all, "-p, --partition=NAME", "partition: a node pool", text(&o.Partition)),
		declare(all, "-A, --account=NAME", "account: a queue", text(&o.Account)),
		declare(all, "-q, --qos=NAME", "QOS, as the operator has defined it", text(&o.QOS)),
		declare(all, "--reservation=NAME", "run within an advance reservation", text(&o.Reservation)),
		declare(all, "-t, --time=TIME", "time limit, as in 30, 4:00:00 or 2-00:00:00", cli.Into(&o.Time, slurmjob.ParseTimeLimit)),
		declare(all, "--signal=SIGNAL", "signal before the time limit, as in USR1@90; with B: first, to the script", cli.Into(&o.Warning, parseWarning)),
		declare(Sbatch, "-a, --array=INDEXES", "job array, as in 0-99:2%10", cli.Into(&o.Array, parseArray)),
		declare(all, "-d, --dependency=LIST", "jobs to wait for, as in afterok:12:13", cli.Into(&o.Dependency, ParseDependency)),
		declare(all, "-b, --begin=TIME", "earliest start, as in 18:00 or now+1hour", cli.Into(&o.Begin, func(text string) (time.Time, error) {
			return slurmjob.ParseMoment(text, time.Now(), true)
		})),
		declare(all, "-H, --hold", "wait for scontrol release", on(&o.Hold)),
		declare(all, "--nice[=N]", "lower the priority by one step for each 100 (default 100)", cli.Into(&o.Nice, parseNice)),
		declare(Sbatch, "--requeue", "run again after a preemption or a lost node (the default)", func(string) error { o.NoRequeue = false; return nil }),
		declare(Sbatch, "--no-requeue", "never run a second time", on(&o.NoRequeue)),
		declare(all, "--mail-type=LIST", "events to tell of, passed to the job webhook", o.readMailTypes),
		declare(all, "--mail-user=ADDRESS", "whom to tell, passed to the job webhook", text(&o.MailUser)),
		declare(Sbatch, "--wrap=COMMAND", "run this shell text in place of a script", text(&o.Wrap)),
		declare(Sbatch, "-W, --wait", "wait for the job, and exit as it does", on(&o.Wait)),
		declare(Sbatch, "--parsable", "print only the job's ID", on(&o.Parsable)),
		declare(Sbatch, "--ignore-pbs", "take #PBS and #BSUB lines for comments", on(&o.IgnorePBS)),
		declare(Sbatch|Srun, "--test-only", "say when the job would start, and submit nothing", on(&o.TestOnly)),
		declare(Salloc|Srun, "-I, --immediate[=SECONDS]", "give up if there is no room by then (default 1)", cli.Into(&o.Immediate, secondsOr(1))),
		declare(Salloc, "--no-shell", "only allocate; use the job with srun --jobid, and end it with scancel", on(&o.NoShell)),
		declare(all, "-Q, --quiet", "print only errors", on(&o.Quiet)),
		declare(all, "-v, --verbose", "say what is asked of the cluster", func(string) error { o.Verbose++; return nil }),
	}
}

func (o *Options) processOptions() []declaration {
	return []declaration{
		declare(all, "-D, --chdir|workdir=FOLDER", "working folder", text(&o.Chdir)),
		declare(Sbatch|Srun, "-i, --input=PATTERN", "file for standard input", text(&o.Input)),
		declare(Sbatch|Srun, "-o, --output=PATTERN", "file for standard output, as in %x-%j.out", text(&o.Output)),
		declare(Sbatch|Srun, "-e, --error=PATTERN", "file for standard error", text(&o.Error)),
		declare(Sbatch|Srun, "--open-mode=MODE", "append or truncate", cli.Into(&o.OpenMode, parseOpenMode)),
		declare(Sbatch|Srun, "--export=LIST", "variables to pass on: ALL, NONE, NAME or NAME=VALUE", cli.Into(&o.Export, parseExport)),
		declare(Sbatch, "--export-file=FILE", "a file of NAME=VALUE entries, with a zero byte after each", text(&o.ExportFile)),
		declare(all, "-m, --distribution=WAY", "how steps spread their tasks over nodes, such as block or cyclic", text(&o.Distribution)),
		declare(all, "--gpu-bind=WAY", "which GPUs each task of a step sees", text(&o.GPUBind)),
	}
}

func (o *Options) stepOptions() []declaration {
	return []declaration{
		declare(Srun, "--jobid=ID", "run in a job that has started", cli.Into(&o.JobID, parseJobID)),
		declare(Srun, "--exact", "take only the CPUs that the tasks ask for", on(&o.Exact)),
		declare(Srun, "--overlap", "share CPUs, memory and GPUs with other steps", on(&o.Overlap)),
		declare(Srun, "-r, --relative=N", "begin at this node of the job, counted from 0", cli.Into(&o.Relative, nonNegative)),
		declare(Srun, "-l, --label", "put the task's number before each line", on(&o.Label)),
		declare(Srun, "-u, --unbuffered", "pass output on at once, and not by lines", on(&o.Unbuffered)),
		declare(Srun, "--pty", "give the first task a terminal", on(&o.PTY)),
		declare(Srun, "-K, --kill-on-bad-exit[=0|1]", "end the step when one task fails", cli.Into(&o.KillOnBadExit, parseSwitch)),
		declare(Srun, "-W, --wait=SECONDS", "end the step this long after its first task", cli.Into(&o.WaitAfterExit, secondsOr(0))),
		declare(Srun, "--multi-prog", "the command is a file that gives each task its own", on(&o.MultiProg)),
		declare(Srun, "-E, --preserve-env", "keep the job's SLURM_NNODES and SLURM_NTASKS", on(&o.PreserveEnv)),
		declare(Srun, "--mpi=TYPE", "how MPI's processes find each other", text(&o.MPI)),
		declare(Srun, "--quit-on-interrupt", "end the step at the first Ctrl-C", on(&o.QuitOnInterrupt)),
		declare(Srun, "-X, --disable-status", "pass Ctrl-C on to the tasks", on(&o.DisableStatus)),
	}
}
