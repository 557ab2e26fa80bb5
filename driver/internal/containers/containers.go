// Package containers finds the tasks of Nomad's docker and podman drivers on this machine. Nomad
// tells one driver nothing of another's tasks, so they are found by their processes.
package containers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"caravan/driver/internal/proc"
)

// Container is one run of a task.
type Container struct {
	// ID is the engine's name for it.
	ID string
	// Cgroup is its own cgroup, relative to the root of v2, or "" under v1.
	Cgroup string
	// Env is the environment that it was started with, which has the task's bookings.
	Env map[string]string

	procDir string
}

// Task returns the IDs by which Nomad knows the task.
func (c Container) Task() (allocID, name string) {
	return c.Env["NOMAD_ALLOC_ID"], c.Env["NOMAD_TASK_NAME"]
}

// Owns reports whether a process is in the container.
func (c Container) Owns(pid int) bool {
	id, _ := containerOf(c.procDir, strconv.Itoa(pid))
	return id == c.ID
}

// Kill sends SIGKILL to each of the container's processes, and returns the first failure.
func (c Container) Kill() (err error) {
	for _, pid := range listPIDs(c.procDir) {
		if c.Owns(pid) {
			if killErr := syscall.Kill(pid, syscall.SIGKILL); err == nil && killErr != syscall.ESRCH {
				err = killErr
			}
		}
	}
	return err
}

// containerCgroup matches a line of /proc/PID/cgroup up to the innermost container. Both engines name
// a container's cgroup after its ID, under systemd with a prefix and ".scope".
var containerCgroup = regexp.MustCompile(`(?m)^(\d+):[^:\n]*:(.*/(?:docker-|libpod-)?([0-9a-f]{64})(?:\.scope)?)(?:/.*)?$`)

// containerOf returns "" for a process that is in no container, or has ended.
func containerOf(procDir, pid string) (id, unifiedCgroup string) {
	lines, _ := os.ReadFile(filepath.Join(procDir, pid, "cgroup"))
	for _, match := range containerCgroup.FindAllStringSubmatch(string(lines), -1) {
		if id = match[3]; match[1] == "0" {
			unifiedCgroup = match[2]
		}
	}
	return id, unifiedCgroup
}

// environment returns nil unless the process shows a task's environment.
//
// The engine's description of the container is best: it is there before the command runs, and
// programs that set their title overwrite their own environment. It lies in the working folder of
// the first process's parent, which stays outside the container.
func environment(procDir string, pid int) map[string]string {
	var described struct{ Process struct{ Env []string } }
	if p, err := proc.ReadFrom(procDir, pid); err == nil {
		parent := strconv.Itoa(p.Parent)
		own, _ := containerOf(procDir, strconv.Itoa(pid))
		if parents, _ := containerOf(procDir, parent); parents != own {
			data, _ := os.ReadFile(filepath.Join(procDir, parent, "cwd", "config.json"))
			_ = json.Unmarshal(data, &described) // The process's own environment remains.
		}
	}
	if env := taskEnv(described.Process.Env); env != nil {
		return env
	}
	own, _ := os.ReadFile(filepath.Join(procDir, strconv.Itoa(pid), "environ"))
	return taskEnv(strings.Split(string(own), "\x00"))
}

func taskEnv(entries []string) map[string]string {
	env := map[string]string{}
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		env[key] = value
	}
	if env["NOMAD_ALLOC_ID"] == "" {
		return nil
	}
	return env
}

func listPIDs(procDir string) (pids []int) {
	dir, err := os.Open(procDir)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(0)
	for _, name := range entries {
		if name[0] <= '9' {
			if pid, err := strconv.Atoi(name); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
