package option

// variable sets an option.
type variable struct{ name, option string }

// sharedVariables are read by all three commands, each after its own prefix.
var sharedVariables = []variable{
	{"ACCOUNT", "account"}, {"CONSTRAINT", "constraint"}, {"CPUS_PER_GPU", "cpus-per-gpu"}, {"DISTRIBUTION", "distribution"},
	{"EXCLUSIVE", "exclusive"}, {"GPUS", "gpus"}, {"GPUS_PER_NODE", "gpus-per-node"}, {"GPUS_PER_SOCKET", "gpus-per-socket"},
	{"GPUS_PER_TASK", "gpus-per-task"}, {"GPU_BIND", "gpu-bind"}, {"GRES", "gres"}, {"MEM_PER_CPU", "mem-per-cpu"},
	{"MEM_PER_GPU", "mem-per-gpu"}, {"MEM_PER_NODE", "mem"}, {"OVERCOMMIT", "overcommit"}, {"PARTITION", "partition"}, {"QOS", "qos"},
	{"RESERVATION", "reservation"}, {"SIGNAL", "signal"}, {"TIMELIMIT", "time"}, {"CLUSTERS", "clusters"}, {"CONTAINER", "container"},
	{"BURST_BUFFER", "bb"}, {"NETWORK", "network"},
}

// variablesOf returns the variables that a command reads, of which a later one overrides an earlier.
func variablesOf(command Commands) (all []variable) {
	add := func(prefix string, variables ...variable) {
		for _, v := range variables {
			all = append(all, variable{prefix + v.name, v.option})
		}
	}
	switch command {
	case Sbatch:
		add("SBATCH_", sharedVariables...)
		add("SBATCH_", []variable{
			{"ARRAY_INX", "array"}, {"ERROR", "error"}, {"EXPORT", "export"}, {"IGNORE_PBS", "ignore-pbs"}, {"INPUT", "input"},
			{"JOB_NAME", "job-name"}, {"NO_REQUEUE", "no-requeue"}, {"OPEN_MODE", "open-mode"}, {"OUTPUT", "output"}, {"REQUEUE", "requeue"},
			{"TRES_PER_TASK", "tres-per-task"}, {"WAIT", "wait"},
		}...)
	case Salloc:
		add("SALLOC_", sharedVariables...)
		add("SALLOC_", variable{"IMMEDIATE", "immediate"}, variable{"TRES_PER_TASK", "tres-per-task"})
	default:
		// A job has many of these, and so its steps take over the options that it was submitted with.
		add("SLURM_", sharedVariables...)
		add("SLURM_", []variable{
			{"DEPENDENCY", "dependency"}, {"DISABLE_STATUS", "disable-status"}, {"EXACT", "exact"}, {"EXPORT_ENV", "export"},
			{"IMMEDIATE", "immediate"}, {"JOB_NAME", "job-name"}, {"KILL_BAD_EXIT", "kill-on-bad-exit"}, {"LABELIO", "label"},
			{"MPI_TYPE", "mpi"}, {"NNODES", "nodes"}, {"JOB_NUM_NODES", "nodes"}, {"NPROCS", "ntasks"}, {"NTASKS", "ntasks"},
			{"NTASKS_PER_GPU", "ntasks-per-gpu"}, {"NTASKS_PER_NODE", "ntasks-per-node"}, {"OPEN_MODE", "open-mode"}, {"OVERLAP", "overlap"},
			{"REMOTE_CWD", "chdir"}, {"UNBUFFEREDIO", "unbuffered"}, {"WAIT", "wait"},
		}...)
		add("SRUN_", []variable{
			{"CPUS_PER_TASK", "cpus-per-task"}, {"ERROR", "error"}, {"EXPORT_ENV", "export"}, {"INPUT", "input"}, {"OUTPUT", "output"},
			{"TRES_PER_TASK", "tres-per-task"},
		}...)
	}
	return all
}
