package batch

import (
	"cmp"
	"os"
	"os/user"
	"slices"
	"strconv"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob/hostlist"
	"caravan/internal/gate"
)

// allocationVariables returns those that describe the job to its script, its steps and salloc's shell.
func (s *supervisor) allocationVariables(hosts []string) []string {
	job, list := s.job, hostlist.Compress(hosts)
	var tasks, cpus []int
	for _, node := range job.Nodes {
		tasks, cpus = append(tasks, node.Tasks), append(cpus, node.CPUs)
	}
	var v jobstep.Variables
	v.Set(s.facts.JobID, "JOB_ID", "JOBID")
	v.Set(list, "JOB_NODELIST", "NODELIST")
	v.Set(len(hosts), "JOB_NUM_NODES", "NNODES")
	v.Set(jobstep.Counts(tasks), "TASKS_PER_NODE")
	v.Set(jobstep.Counts(cpus), "JOB_CPUS_PER_NODE")
	v.Set("(null)", "NODE_ALIASES")
	v.Set(s.facts.Name, "JOB_NAME")
	v.Set(job.Cluster, "CLUSTER_NAME")
	v.Set(job.Partition, "JOB_PARTITION")
	v.Set(job.Account, "JOB_ACCOUNT")
	v.Set(job.QOS, "JOB_QOS")
	v.Set(job.Reservation, "JOB_RESERVATION")
	v.Set(job.Constraint, "JOB_CONSTRAINTS")
	v.Set(job.SubmitDir, "SUBMIT_DIR")
	v.Set(job.SubmitHost, "SUBMIT_HOST")
	v.Set(s.began.Unix(), "JOB_START_TIME")
	if deadline := s.submittedDeadline(); !deadline.IsZero() {
		v.Set(deadline.Unix(), "JOB_END_TIME")
	}
	if attempt, _ := strconv.Atoi(s.Env.Get(gate.EnvAttempt)); attempt > 1 { // Without it this is the first.
		v.Set(attempt-1, "RESTART_COUNT")
	}
	if job.Array != nil {
		v.Set(job.ID, "ARRAY_JOB_ID")
		v.Set(s.facts.Index, "ARRAY_TASK_ID")
		v.Set(len(s.indexes), "ARRAY_TASK_COUNT")
		v.Set(slices.Min(s.indexes), "ARRAY_TASK_MIN")
		v.Set(slices.Max(s.indexes), "ARRAY_TASK_MAX")
		v.Set(job.Array.Step, "ARRAY_TASK_STEP")
	}
	return v
}

// scriptVariables returns those that the script has beyond the job's, as the one task of its own step.
func (s *supervisor) scriptVariables() []string {
	node := s.job.Nodes[0]
	v := jobstep.NodeVariables(s.facts.Node, s.facts.User, node.CPUs, node.GPUs, node.Shards)
	v.Set(0, "PROCID", "LOCALID", "NODEID", "GTIDS")
	v.Set(s.member.GPUNumbers(nil), "JOB_GPUS")
	return append(v, "ENVIRONMENT=BATCH", "HOSTNAME="+s.facts.Node)
}

// jobEnv returns the environment of the job's commands on the first member.
func (s *supervisor) jobEnv(submitted step.Env, allocation jobstep.Allocation) step.Env {
	// Nomad decides which cores a member has. Open MPI would bind the processes of every job to the machine's first.
	defaults := step.Env{"OMPI_MCA_hwloc_base_binding_policy=none", "PRTE_MCA_hwloc_default_binding_policy=none", "PATH=" + s.Env.Get("PATH")}
	if s.gang != nil && isLoopback(s.gang.Self.Address) {
		defaults = append(defaults, "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_btl_tcp_if_include=lo")
	}
	// With --export=NONE, Slurm gives a job what a login would.
	if submitted.Get("SLURM_EXPORT_ENV") != "" {
		defaults = append(defaults, "USER="+s.facts.User, "LOGNAME="+s.facts.User, "HOME="+cmp.Or(s.Env.Get("HOME"), "/"), "SHELL=/bin/bash")
	}
	submitted = slices.DeleteFunc(slices.Clone(submitted), jobstep.DescribesTask)
	return s.member.Localize(defaults.With(submitted...).With(allocation.Variables...))
}

// userName returns the name of the user that the job runs as.
func userName(submitted step.Env) string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return cmp.Or(submitted.Get("USER"), strconv.Itoa(os.Getuid()))
}
