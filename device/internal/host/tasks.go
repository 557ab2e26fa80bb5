package host

import (
	"os"
	"strconv"
	"strings"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// Task returns the names.TaskKey of the task that a process is part of, or "" unless that task has booked the GPU.
// The environment of the process or of an ancestor shows it, under whichever driver the task runs.
func (p Proc) Task(pid int, uuid string) string {
	for at, depth := pid, 0; at > 0 && depth < deepestAncestor; at, depth = p.parent(at), depth+1 {
		if env := parseEnvironment(p.read(at, "environ")); env.task() != "" && env.books(uuid) {
			return env.task()
		}
	}
	return ""
}

// Claim is what a process says of its use of simulated GPUs.
type Claim struct {
	// Task is a names.TaskKey, and Value is that of names.EnvSimulatedUse.
	Task, Value string
	// Started orders the processes of one boot.
	Started [2]uint64
	env     environment
}

// Books reports whether the process's task has booked a GPU.
func (c Claim) Books(uuid string) bool { return c.env.books(uuid) }

// Claims returns those of all processes that are part of a task.
func (p Proc) Claims() (claims []Claim) {
	entries, _ := os.ReadDir(string(p))
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		text := p.read(pid, "environ")
		if !strings.Contains(text, names.EnvSimulatedUse) {
			continue
		}
		env := parseEnvironment(text)
		if value, says := env[names.EnvSimulatedUse]; says && env.task() != "" {
			const startTime = 22
			claims = append(claims, Claim{Task: env.task(), Value: value, Started: [2]uint64{p.statField(pid, startTime), uint64(pid)}, env: env})
		}
	}
	return claims
}

// environment is the one that a process was started with.
type environment map[string]string

func parseEnvironment(text string) environment {
	env := environment{}
	for variable := range strings.SplitSeq(text, "\x00") {
		key, value, _ := strings.Cut(variable, "=")
		env[key] = value
	}
	return env
}

// task returns a names.TaskKey, or "".
func (e environment) task() string {
	if e["NOMAD_ALLOC_ID"] == "" || e["NOMAD_TASK_NAME"] == "" {
		return ""
	}
	return names.TaskKey(e["NOMAD_ALLOC_ID"], e["NOMAD_TASK_NAME"])
}

func (e environment) books(uuid string) bool {
	if _, share := e[names.EnvGPUMilli]; !share {
		return false
	}
	for key, value := range e {
		if (key == names.EnvNvidiaDevices || key == names.EnvCUDADevices || strings.HasPrefix(key, booking.KeyPrefix)) && strings.Contains(value, uuid) {
			return true
		}
	}
	return false
}
