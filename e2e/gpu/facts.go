package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"caravan/internal/version"
)

// caveat says what the run can't show.
func (k *kit) caveat() string {
	var parts []string
	if k.standIns != "" {
		parts = append(parts, "NO REAL GPU: NVML, CUDA and MPS are stand-ins.")
	}
	if k.torchOnCPU {
		parts = append(parts, "PYTORCH RUNS ON THE CPU.")
	}
	if parts == nil {
		return ""
	}
	return strings.Join(append(parts, "That tests the checks themselves, and proves nothing of a GPU."), " ")
}

func (k *kit) facts(ctx context.Context) []fact {
	nomad, _ := exec.CommandContext(ctx, k.programs.Nomad, "version").Output() // The cluster's start reports a broken one.
	nomadVersion, _, _ := strings.Cut(strings.TrimPrefix(string(nomad), "Nomad v"), "\n")
	facts := []fact{
		{"Caravan", version.Number}, {"Nomad", cmp.Or(nomadVersion, "unknown")}, {"Kernel", kernel()}, {"Cgroups", cgroups()},
		{"User", k.describeUser()}, {"Isolation", k.describeIsolation()}, {"Driver", k.cards[0].driver},
	}
	for _, c := range k.cards {
		text := fmt.Sprintf("%s, %d MiB", c.model, c.memoryMiB)
		if c.leftOut != "" {
			text += "; not used: " + c.leftOut
		}
		facts = append(facts, fact{fmt.Sprint("GPU ", c.index), text})
	}
	return append(facts, fact{"PyTorch", k.python.describe()})
}

func kernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for a bad address.
	return unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Machine[:])
}

func cgroups() string {
	if controllers, err := os.ReadFile("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		if slices.Contains(strings.Fields(string(controllers)), "dmem") {
			return "v2, with dmem"
		}
		return "v2, without dmem"
	}
	if _, err := os.Stat("/sys/fs/cgroup/memory/tasks"); err == nil {
		return "v1"
	}
	return "none"
}

// inHostPIDNamespace goes by the fixed number that Linux gives the first namespace.
func inHostPIDNamespace() bool {
	link, _ := os.Readlink("/proc/self/ns/pid") // A kernel without the link has no others.
	return link == "" || link == "pid:[4026531836]"
}

func (k *kit) describeUser() string {
	text := "not root"
	if problem := os.Getenv(rootProblemKey); problem != "" {
		text = "not root, though started as root"
	} else if os.Geteuid() == 0 {
		text = "root"
	}
	if !inHostPIDNamespace() {
		text += ", in a container"
	}
	return text
}

func (k *kit) describeIsolation() string {
	if k.lessIsolation == "" {
		return k.level
	}
	return k.level + ": " + k.lessIsolation
}
