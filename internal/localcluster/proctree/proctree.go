// Package proctree finds and kills the processes of a local cluster, through Linux's /proc.
package proctree

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// OwnerKey marks every process that the cluster starts with its folder. Plugins, executors and
// tasks inherit it, so they can be found after their parent has ended.
const OwnerKey = "CARAVAN_LOCAL_CLUSTER"

const killTimeout = 30 * time.Second

// Process is an entry of /proc.
type Process struct{ PID, Parent int }

// List returns the machine's processes, without zombies.
func List() []Process {
	var list []Process
	entries, _ := os.ReadDir("/proc") // Whatever could be read is all there is to go by.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat := Process{PID: pid}.read("stat")
		// The state and the parent follow the name, which may itself hold a parenthesis.
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 || fields[0] == "Z" {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		list = append(list, Process{PID: pid, Parent: parent})
	}
	return list
}

// read returns "" for a process that has ended or is another user's.
func (p Process) read(file string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID, file))
	return string(data)
}

// Args returns the process's command line.
func (p Process) Args() []string {
	return strings.Split(strings.TrimSuffix(p.read("cmdline"), "\x00"), "\x00")
}

// BelongsTo reports whether the process was started by an agent whose folder is dir or lies below it.
func (p Process) BelongsTo(dir string) bool {
	for entry := range strings.SplitSeq(p.read("environ"), "\x00") {
		// An isolated task doesn't inherit the agent's environment, but Nomad tells it its folder.
		if key, value, _ := strings.Cut(entry, "="); (key == OwnerKey || key == "NOMAD_ALLOC_DIR") && IsWithin(value, dir) {
			return true
		}
	}
	return false
}

// IsWithin reports whether path is dir or lies below it.
func IsWithin(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// ownedBy returns the processes that belong to the agents under dir or are in known, and
// their descendants.
func ownedBy(dir string, known []int) []int {
	children := map[int][]int{}
	var owned []int
	for _, process := range List() {
		if slices.Contains(known, process.PID) || process.BelongsTo(dir) {
			owned = append(owned, process.PID)
		} else {
			children[process.Parent] = append(children[process.Parent], process.PID)
		}
	}
	for i := 0; i < len(owned); i++ {
		owned = append(owned, children[owned[i]]...)
	}
	return owned
}

// KillAll ends the processes of the agents under dir, and waits until they are gone.
func KillAll(dir string) error {
	// Freezing them first keeps the family tree whole, and keeps them from starting others.
	var pids []int
	for {
		found := ownedBy(dir, pids)
		SignalAll(found, syscall.SIGSTOP)
		settled := len(found) <= len(pids)
		pids = found
		if settled {
			break
		}
	}
	deadline := time.Now().Add(killTimeout)
	for len(pids) > 0 {
		if time.Now().After(deadline) {
			return fmt.Errorf("the processes %v outlive SIGKILL", pids)
		}
		SignalAll(childrenFirst(pids), syscall.SIGKILL)
		time.Sleep(50 * time.Millisecond)
		pids = ownedBy(dir, pids)
	}
	return nil
}

// childrenFirst orders processes so that each comes before its ancestors. When a stopped process loses its
// parent, the kernel may wake it with SIGHUP, and it would run on until its own SIGKILL.
func childrenFirst(pids []int) []int {
	parents := map[int]int{}
	for _, process := range List() {
		parents[process.PID] = process.Parent
	}
	depth := func(pid int) (ancestors int) {
		// The list isn't taken at one instant, so the bound guards against a loop.
		for ; pid != 0 && ancestors <= len(parents); pid = parents[pid] {
			ancestors++
		}
		return ancestors
	}
	return slices.SortedFunc(slices.Values(pids), func(a, b int) int { return depth(b) - depth(a) })
}

// SignalAll sends a signal to each process, and ignores those that have ended.
func SignalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // The caller looks at what is left.
	}
}
