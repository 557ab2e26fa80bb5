package containers

import (
	"strconv"
	"time"
)

const (
	// settleTime is how long a new process may take to enter a container and to run its command.
	settleTime = 5 * time.Second
	// rereadInterval bounds how long a slower one, or a process ID that is used again, is misjudged.
	rereadInterval = 30 * time.Second
)

// Finder reads only what is new in the process table, so that it can be asked several times a second.
type Finder struct {
	// ProcDir is where the process table is mounted.
	ProcDir string

	processes map[int]sighting
	found     map[string]Container
	rereadAt  time.Time
}

type sighting struct {
	first     time.Time
	container string
}

// Find returns the containers that run a task of Nomad's, by ID. The caller must not change the result.
func (f *Finder) Find(now time.Time) map[string]Container {
	reread := now.Sub(f.rereadAt) >= rereadInterval
	if reread {
		f.rereadAt = now
	}
	// An agent that runs in a container has its other drivers' tasks in it too.
	agents, _ := containerOf(f.ProcDir, "self")
	processes, found := make(map[int]sighting, len(f.processes)), map[string]Container{}
	for _, pid := range listPIDs(f.ProcDir) {
		seen, known := f.processes[pid]
		if !known {
			seen.first = now
		}
		unsettled, cgroup := reread || now.Sub(seen.first) < settleTime, ""
		if unsettled {
			seen.container, cgroup = containerOf(f.ProcDir, strconv.Itoa(pid))
		}
		processes[pid] = seen
		id := seen.container
		if _, done := found[id]; done || id == "" || id == agents {
			continue
		}
		if earlier, known := f.found[id]; known {
			found[id] = earlier
		} else if unsettled {
			if env := environment(f.ProcDir, pid); env != nil {
				found[id] = Container{ID: id, Cgroup: cgroup, Env: env, procDir: f.ProcDir}
			}
		}
	}
	f.processes, f.found = processes, found
	return found
}
