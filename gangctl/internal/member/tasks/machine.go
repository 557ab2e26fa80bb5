package tasks

import (
	"os"
	"strconv"
	"strings"
)

// machineIsCrowded reports whether far more processes want to run than the machine has CPUs.
func machineIsCrowded() bool {
	stat, _ := os.ReadFile("/proc/stat") // Without it no machine is.
	return isCrowded(string(stat))
}

// isCrowded reads /proc/stat, which counts all CPUs, and not only those that the member may use.
func isCrowded(stat string) bool {
	cpus, runnable := 0, 0
	for line := range strings.Lines(stat) {
		switch name, value, _ := strings.Cut(line, " "); {
		case name == "procs_running":
			runnable, _ = strconv.Atoi(strings.TrimSpace(value)) // The kernel writes a number.
		case name != "cpu" && strings.HasPrefix(name, "cpu"):
			cpus++
		}
	}
	return runnable > 2*cpus
}

// memoryKills returns a text that changes whenever the kernel kills a process of this machine for memory. An isolated
// member can't read the count of its own cgroup.
func memoryKills() string {
	stat, _ := os.ReadFile("/proc/vmstat") // Without it none is noticed.
	return memoryKillsIn(string(stat))
}

func memoryKillsIn(stat string) string {
	_, rest, _ := strings.Cut(stat, "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
