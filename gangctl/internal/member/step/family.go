package step

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// Process is a process as /proc shows it.
type Process struct{ PID, Group int }

// Children returns the processes that this one can see, by the ID of their parent. Without /proc there are none.
func Children() map[int][]Process {
	children := map[int][]Process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The state, the parent and the group follow the program's name, which may have any character.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // The process may just have ended.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 2 {
			parent, _ := strconv.Atoi(string(fields[1])) // The kernel writes numbers.
			group, _ := strconv.Atoi(string(fields[2]))
			children[parent] = append(children[parent], Process{pid, group})
		}
	}
	return children
}

// SignalFamilies sends signals to the process groups of some leaders, and to those of their descendants that have left
// the group, as torchrun's workers do. Each process gets each signal once.
func SignalFamilies(leaders []int, signals ...syscall.Signal) {
	if len(leaders) == 0 {
		return
	}
	children := Children()
	var targets []int
	for _, leader := range leaders {
		targets = append(targets, -leader)
		for family := []Process{{leader, leader}}; len(family) > 0; family = family[1:] {
			if family[0].Group != leader {
				targets = append(targets, family[0].PID)
			}
			family = append(family, children[family[0].PID]...)
			delete(children, family[0].PID)
		}
	}
	for _, signal := range signals {
		for _, target := range targets {
			_ = syscall.Kill(target, signal) // It fails only if they have ended.
		}
	}
}
