// Package slurm is "gangctl slurm": Slurm's commands, as a thin layer over Caravan's jobs, steps and history.
package slurm

import (
	"path/filepath"
	"slices"
	"sync"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/allocate"
	"caravan/gangctl/internal/cmd/slurm/sacct"
	"caravan/gangctl/internal/cmd/slurm/sbatch"
	"caravan/gangctl/internal/cmd/slurm/scancel"
	"caravan/gangctl/internal/cmd/slurm/scontrol"
	"caravan/gangctl/internal/cmd/slurm/sinfo"
	"caravan/gangctl/internal/cmd/slurm/squeue"
	"caravan/gangctl/internal/cmd/slurm/srun"
)

// programs returns the commands that have the names of Slurm's.
var programs = sync.OnceValue(func() []cli.Command {
	return []cli.Command{
		sbatch.Command(),
		srun.Command(),
		allocate.Salloc(),
		squeue.Command(),
		sacct.Command(),
		sinfo.Command(),
		scancel.Command(),
		scontrol.Command(),
		sacct.Manager(),
	}
})

// Names returns those of Slurm's commands that gangctl has.
func Names() (names []string) {
	for _, program := range programs() {
		names = append(names, program.Name)
	}
	return names
}

// Command returns "gangctl slurm".
func Command() cli.Command {
	return cli.Command{
		Name:    "slurm",
		Summary: "Slurm's commands: sbatch, srun, squeue and the rest.",
		Help:    "They find the cluster by NOMAD_ADDR, NOMAD_TOKEN, NOMAD_NAMESPACE and CARAVAN_ADDR.",
		Sub:     append(programs(), linkCommand()),
	}
}

// Arguments returns gangctl's arguments for a command line, whose first word may be a link such as sbatch.
func Arguments(commandLine []string) []string {
	name := filepath.Base(commandLine[0])
	if slices.ContainsFunc(programs(), func(c cli.Command) bool { return c.Name == name }) {
		return append([]string{"slurm", name}, commandLine[1:]...)
	}
	return commandLine[1:]
}
