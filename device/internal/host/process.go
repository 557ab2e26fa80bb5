package host

import (
	"os"
	"regexp"
	"strconv"
	"strings"
)

// deepestAncestor ends a walk up the tree of processes. PIDs can be used again during it, which could close a loop.
const deepestAncestor = 256

// nomadCgroup matches the cgroups that Nomad makes for tasks, in v2 and v1.
var nomadCgroup = regexp.MustCompile(`(?m):/nomad(\.slice)?/`)

// Name returns the name of a process's program, or "".
func (p Proc) Name(pid int) string { return strings.TrimSpace(p.read(pid, "comm")) }

// Entitled reports whether a process is part of a task that has booked a GPU.
//
// The environment of the process or of an ancestor shows the booking. Some programs overwrite
// theirs, so where none shows a task at all, being in one of Nomad's cgroups is enough.
func (p Proc) Entitled(pid int, uuid string) bool {
	inTask := false
	for at, depth := pid, 0; at > 0 && depth < deepestAncestor; at, depth = p.parent(at), depth+1 {
		task, booked := p.environment(at, uuid)
		if booked {
			return true
		}
		inTask = inTask || task
	}
	return !inTask && nomadCgroup.MatchString(p.read(pid, "cgroup"))
}

// Booked reports whether any process on the machine has a booking of the GPU.
func (p Proc) Booked(uuid string) bool {
	entries, err := os.ReadDir(string(p))
	if err != nil {
		return true
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if _, booked := p.environment(pid, uuid); booked {
				return true
			}
		}
	}
	return false
}

// environment reports whether a process was started as part of a task, and with the GPU booked.
func (p Proc) environment(pid int, uuid string) (task, booked bool) {
	env := parseEnvironment(p.read(pid, "environ"))
	_, task = env["NOMAD_ALLOC_ID"]
	return task, env.books(uuid)
}

func (p Proc) parent(pid int) int { return int(p.statField(pid, 4)) }

// statField returns a number by its position in proc_pid_stat(5), from 3 on, or 0.
func (p Proc) statField(pid, position int) uint64 {
	stat := p.read(pid, "stat")
	// The program's name, in brackets, may hold anything.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= position-3 {
		return 0
	}
	value, _ := strconv.ParseUint(fields[position-3], 10, 64)
	return value
}
