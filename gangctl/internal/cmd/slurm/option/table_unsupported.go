package option

// unsupportedOptions returns Slurm's options that Caravan lacks. One is ignored if the job does the same work without
// it, and is otherwise refused.
func unsupportedOptions() (options []declaration) {
	ignore := func(why string, commands Commands, spellings ...string) {
		for _, spelling := range spellings {
			d := declare(commands, spelling, "", nil)
			d.Ignored = why
			options = append(options, d)
		}
	}
	ignoreUnless := func(anyway, why string, commands Commands, spelling string) {
		ignore(why, commands, spelling)
		options[len(options)-1].Anyway = anyway
	}
	refuse := func(why string, commands Commands, spellings ...string) {
		for _, spelling := range spellings {
			d := declare(commands, spelling, "", nil)
			d.Refused = why
			options = append(options, d)
		}
	}

	const noBinding = "tasks are not bound to cores, sockets or memory"
	ignore(noBinding, all, "--hint=HINT", "--threads-per-core=N", "--cores-per-socket=N", "--ntasks-per-core=N", "-B, --extra-node-info=S:C:T",
		"--mem-bind|mem_bind=WAY", "--gres-flags=FLAGS", "-S, --core-spec=N", "--thread-spec=N")
	ignore(noBinding, Srun, "--cpu-bind|cpu_bind=WAY", "--accel-bind=WAY")
	ignore("frequencies and power are left as the node has them", all, "--cpu-freq=F", "--gpu-freq=F", "--power=FLAGS")
	ignore("Caravan doesn't profile jobs", all, "--profile=WHAT", "--acctg-freq=RATE")
	ignore("the scheduler chooses the nodes", all, "--contiguous", "--switches=N", "--spread-job", "--use-min-nodes", "--prefer=FEATURES", "--delay-boot=TIME")
	ignore("the job gets all of its --time", all, "--time-min=TIME")
	ignore("jobs share nodes unless they are exclusive, and never share CPUs", all, "-s, --oversubscribe")
	ignore("jobs are billed by owner and queue", all, "--wckey=KEY", "--mcs-label=LABEL", "--extra=TEXT")
	ignore("the job has the limits of its node's Nomad client", Sbatch|Srun, "--propagate[=LIMITS]")
	ignore("the job gets the environment that --export describes", Sbatch|Salloc, "--get-user-env[=HOW]")
	ignoreUnless("1", "a job always starts on all its nodes together", Sbatch|Salloc, "--wait-all-nodes=0|1")
	ignoreUnless("yes", "a job whose dependency can never be met is always cancelled", Sbatch, "--kill-on-invalid-dep=yes|no")
	ignore("a job that loses a node is always stopped whole", all, "-k, --no-kill[=off]")
	ignore("the command always ends with its job", Salloc, "-K, --kill-command[=SIGNAL]")
	ignore("salloc rings no bell", Salloc, "--bell", "--no-bell")
	ignore("it tunes daemons that Caravan lacks", Srun, "-T, --threads=N", "--msg-timeout=SECONDS", "--slurmd-debug=LEVEL", "--resv-ports[=N]")

	refuse("Caravan has no burst buffers", all, "--bb=SPEC", "--bbf=FILE")
	refuse("Caravan doesn't count licences", all, "-L, --licenses=NAMES")
	refuse("choose the cluster with NOMAD_ADDR or NOMAD_REGION", all, "-M, --clusters|cluster=NAMES", "--cluster-constraint=FEATURES")
	refuse("use gangctl submit -image for a container", all, "--container=BUNDLE", "--container-id=ID", "--container-image=IMAGE",
		"--container-mounts=LIST", "--container-name=NAME", "--container-workdir=FOLDER")
	refuse("a job runs as its owner, or as the node's default user", all, "--uid=USER", "--gid=GROUP")
	refuse("no job is removed for being late; --time limits how long it runs", all, "--deadline=TIME")
	refuse("use --nice, or a QOS with a priority", all, "--priority=N")
	refuse("Caravan doesn't restart nodes", all, "--reboot")
	refuse("Caravan doesn't set up networks", all, "--network=TYPE")
	refuse("use --gpu-bind", all, "--tres-bind=WAY")
	refuse("use --constraint, which holds for all nodes", Sbatch, "--batch=FEATURES")
	refuse("Caravan doesn't forward X11", all, "--x11[=WHICH]")
	refuse("Caravan has no heterogeneous jobs; a jobspec with several groups does the same", Srun, "--het-group|pack-group=GROUPS")
	refuse("put the program on storage that the nodes share", Srun, "--bcast[=PATH]", "--bcast-exclude=PATHS", "--compress[=TYPE]", "--send-libs[=yes|no]")
	refuse("run it from the command itself", Srun, "--prolog=PROGRAM", "--epilog=PROGRAM", "--task-prolog=PROGRAM", "--task-epilog=PROGRAM")
	refuse("every step runs in a job", Srun, "-Z, --no-allocate")
	return options
}
