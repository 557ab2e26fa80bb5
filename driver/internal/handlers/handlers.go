// Package handlers picks the processes of a task that are to hear a signal which asks for some
// action, such as saving a checkpoint. Most others would die of it.
package handlers

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"caravan/driver/internal/proc"
)

// launchers catch signals only to pass them on, or to end their children. Those children are
// asked directly, so that one which handles the signal gets it once, and one which doesn't lives.
var launchers = []string{
	"gangctl", "srun", "salloc", "sbatch", "tini", "dumb-init", "timeout", "sudo", "uv",
	"mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "prterun", "prted", "orterun", "orted",
	"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed", "deepspeed.launcher.launch",
}

// stance is what a process would do with the signal.
type stance int

const (
	// unwilling processes would die of it, ignore it, or only pass it on.
	unwilling stance = iota
	// handles is for a program that has asked for this signal.
	handles
	// catchesAll is for a program whose runtime catches every signal, as Go's does. It may or may
	// not act on this one.
	catchesAll
	// traps is for a shell script that has a trap for it.
	traps
	// lastResort is for a script that the signal could harm, so it gets it only if no process below
	// it handles it. Its trap may pass the signal on with kill, or may be that of a shell it starts.
	lastResort
)

// Find returns the IDs of those among a task's processes that should be sent a signal.
func Find(processes []proc.Process, signal syscall.Signal) []int {
	stances, parents := map[int]stance{}, map[int]int{}
	for _, p := range processes {
		if !p.Zombie {
			stances[p.PID], parents[p.PID] = stanceOf(p.PID, signal), p.Parent
		}
	}
	handledBelow := map[int]bool{}
	for pid, its := range stances {
		if its == unwilling || its == catchesAll {
			continue
		}
		for above := parents[pid]; above != 0 && !handledBelow[above]; above = parents[above] {
			handledBelow[above] = true
		}
	}
	var pids []int
	for _, p := range processes {
		switch its := stances[p.PID]; {
		case its == unwilling, its == lastResort && handledBelow[p.PID]:
		case its == handles && p.Forked && stances[p.Parent] == handles:
			// It has its parent's handler, as a data loader's worker does, and would save stale state.
		default:
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// RunSteps reports whether one of the processes is gangctl parallel.
func RunSteps(processes []proc.Process) bool {
	return slices.ContainsFunc(processes, func(p proc.Process) bool {
		argv := proc.Argv(p.PID)
		return len(argv) > 1 && programOf(argv) == "gangctl" && argv[1] == "parallel"
	})
}

func stanceOf(pid int, signal syscall.Signal) stance {
	argv, signals := proc.Argv(pid), proc.ReadSignals(pid)
	switch program := programOf(argv); {
	case slices.Contains(launchers, program):
		return unwilling
	case slices.Contains(shells, program):
		return shellStance(pid, argv, signals.Caught, signal)
	case signals.Caught.Has(signal) && hasAll(signals.Caught):
		return catchesAll
	case signals.Caught.Has(signal):
		return handles
	case signals.Blocked.Has(signal) && (signals.Awaited.Has(signal) || !hasAll(signals.Blocked)):
		// Any program blocks all signals for a moment, as it starts a thread or a child.
		return handles
	}
	return unwilling
}

// hasAll goes by two signals that no program singles out together.
func hasAll(set proc.SignalSet) bool { return set.Has(syscall.SIGVTALRM) && set.Has(syscall.SIGSYS) }

// programOf returns the name of what a command line runs. For Python that is the script or module.
func programOf(argv []string) string {
	if len(argv) == 0 {
		return ""
	}
	program := strings.TrimPrefix(path.Base(argv[0]), "-") // A login shell has the dash.
	if strings.HasPrefix(program, "python") {
		if i := slices.IndexFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
			if script := path.Base(argv[1+i]); slices.Contains(launchers, script) {
				return script
			}
		}
	}
	return program
}
