package jobstep

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// RefuseOpenMPI is a variable that makes Open MPI 5 fail in MPI_Init, with a message that shows its value. That library
// speaks only PMIx, and without a server for that each task would go on as a world of its own.
const RefuseOpenMPI = "PMIX_SECURITY_MODE=Open-MPI-needs-mpirun-here--or-srun--mpi=none-for-separate-tasks"

// DescribesTask reports whether a variable is one that only some tasks get, and that must not reach a further step or job.
func DescribesTask(entry string) bool {
	key, _, _ := strings.Cut(entry, "=")
	return entry == RefuseOpenMPI ||
		slices.Contains([]string{"SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE", "SLURM_STEP_GPUS", "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID"}, key)
}

// Variables collects SLURM_* variables, as NAME=VALUE.
type Variables []string

// Set gives a value to the variables with some names after SLURM_. A value that prints as "" sets none.
func (v *Variables) Set(value any, names ...string) {
	if text := fmt.Sprint(value); text != "" {
		for _, name := range names {
			*v = append(*v, "SLURM_"+name+"="+text)
		}
	}
}

// NodeVariables returns those that tell a script or a task who it is, and what its step has on its node.
func NodeVariables(host, user string, cpus, gpus, shards int) Variables {
	v := Variables{"SLURMD_NODENAME=" + host}
	v.Set(host, "TOPOLOGY_ADDR")
	v.Set("node", "TOPOLOGY_ADDR_PATTERN")
	v.Set(user, "JOB_USER")
	v.Set(os.Getuid(), "JOB_UID")
	v.Set(os.Getgid(), "JOB_GID")
	v.Set(0, "PRIO_PROCESS")
	v.Set(cpus, "CPUS_ON_NODE")
	if shards > 0 {
		gpus = 1
		v.Set(shards, "SHARDS_ON_NODE")
	}
	if gpus > 0 {
		v.Set(gpus, "GPUS_ON_NODE")
	}
	return v
}

// Counts writes a number for each node as Slurm does, such as 2(x3),1.
func Counts(counts []int) string {
	var items []string
	for len(counts) > 0 {
		run := 1
		for run < len(counts) && counts[run] == counts[0] {
			run++
		}
		items = append(items, strings.TrimSuffix(fmt.Sprintf("%d(x%d)", counts[0], run), "(x1)"))
		counts = counts[run:]
	}
	return strings.Join(items, ",")
}
