package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"caravan/internal/gpu/simulated"
	"caravan/internal/names"
)

// Simulate asks for GPUs that don't exist, in place of the machine's.
type Simulate struct {
	Count             int    `hcl:"count,required"`
	Model             string `hcl:"model"`
	Memory            string `hcl:"memory"`
	Seed              string `hcl:"seed"`
	NVLinkGroup       int    `hcl:"nvlink_group"`
	ComputeMode       string `hcl:"compute_mode"`
	ReservedMemory    string `hcl:"reserved_memory"`
	NVLinkDomain      string `hcl:"nvlink_domain"`
	ComputeCapability string `hcl:"compute_capability"`
	DriverVersion     string `hcl:"driver_version"`
}

const (
	mostSimulated = 64
	longestName   = 96
)

var dottedNumbers = regexp.MustCompile(`^[0-9]{1,4}(\.[0-9]{1,4}){1,2}$`)

func (s Simulate) resolve(check func(ok bool, key, format string, args ...any)) *simulated.Machine {
	memory, err := parseMiB(cmp.Or(s.Memory, "80GiB"))
	check(err == nil, "simulate.memory", "%v", err)
	check(s.Count >= 0 && s.Count <= mostSimulated, "simulate.count", "%d is not between 0 and %d", s.Count, mostSimulated)
	check(s.NVLinkGroup >= 0, "simulate.nvlink_group", "%d is negative", s.NVLinkGroup)
	check(isName(s.Model), "simulate.model", "a model is one line of at most %d bytes", longestName)
	check(isName(s.NVLinkDomain), "simulate.nvlink_domain", "a domain is one line of at most %d bytes", longestName)
	check(s.ComputeCapability == "" || dottedNumbers.MatchString(s.ComputeCapability),
		"simulate.compute_capability", `%.40q is not a version such as "8.9"`, s.ComputeCapability)
	check(s.DriverVersion == "" || dottedNumbers.MatchString(s.DriverVersion),
		"simulate.driver_version", `%.40q is not a version such as "535.104.05"`, s.DriverVersion)
	var reserved int64
	if s.ReservedMemory != "" {
		reserved, err = parseMiB(s.ReservedMemory)
		check(err == nil, "simulate.reserved_memory", "%v", err)
		check(memory == 0 || reserved < memory, "simulate.reserved_memory", "%d MiB leave nothing of the GPU's %d", reserved, memory)
	}
	mode := cmp.Or(s.ComputeMode, names.ComputeDefault)
	check(slices.Contains([]string{names.ComputeDefault, names.ComputeExclusive, names.ComputeProhibited}, mode), "simulate.compute_mode",
		"%.40q is not %q, %q or %q", mode, names.ComputeDefault, names.ComputeExclusive, names.ComputeProhibited)
	return &simulated.Machine{
		Count: s.Count, Model: cmp.Or(s.Model, "H100"), MemoryMiB: memory, Seed: s.Seed, NVLinkGroup: s.NVLinkGroup,
		ComputeMode: mode, ReservedMiB: reserved, NVLinkDomain: s.NVLinkDomain,
		ComputeCapability: s.ComputeCapability, DriverVersion: s.DriverVersion,
	}
}

func isName(text string) bool {
	return len(text) <= longestName && !strings.ContainsFunc(text, unicode.IsControl)
}

func parseMiB(size string) (int64, error) {
	bytes, err := humanize.ParseBytes(size)
	if err != nil || bytes < humanize.MiByte || bytes > humanize.PiByte {
		return 0, fmt.Errorf(`%.40q is not a size from 1MiB to 1PiB, such as "80GiB"`, size)
	}
	return int64(bytes / humanize.MiByte), nil
}
