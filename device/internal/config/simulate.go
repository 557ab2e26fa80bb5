package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"caravan/internal/gpu/simulated"
	"caravan/internal/names"
)

// Simulate asks for GPUs that don't exist, in place of the machine's.
type Simulate struct {
	Count       int    `hcl:"count,required"`
	Model       string `hcl:"model"`
	Memory      string `hcl:"memory"`
	Seed        string `hcl:"seed"`
	NVLinkGroup int    `hcl:"nvlink_group"`
	ComputeMode string `hcl:"compute_mode"`
}

const (
	mostSimulated = 64
	longestModel  = 96
)

func (s Simulate) resolve(check func(ok bool, key, format string, args ...any)) *simulated.Machine {
	memory, err := parseMiB(cmp.Or(s.Memory, "80GiB"))
	check(err == nil, "simulate.memory", "%v", err)
	check(s.Count >= 0 && s.Count <= mostSimulated, "simulate.count", "%d is not between 0 and %d", s.Count, mostSimulated)
	check(s.NVLinkGroup >= 0, "simulate.nvlink_group", "%d is negative", s.NVLinkGroup)
	check(len(s.Model) <= longestModel && !strings.ContainsFunc(s.Model, unicode.IsControl),
		"simulate.model", "a model is one line of at most %d bytes", longestModel)
	mode := cmp.Or(s.ComputeMode, names.ComputeDefault)
	check(slices.Contains([]string{names.ComputeDefault, names.ComputeExclusive, names.ComputeProhibited}, mode), "simulate.compute_mode",
		"%.40q is not %q, %q or %q", mode, names.ComputeDefault, names.ComputeExclusive, names.ComputeProhibited)
	return &simulated.Machine{
		Count: s.Count, Model: cmp.Or(s.Model, "H100"), MemoryMiB: memory, Seed: s.Seed, NVLinkGroup: s.NVLinkGroup, ComputeMode: mode,
	}
}

func parseMiB(size string) (int64, error) {
	bytes, err := humanize.ParseBytes(size)
	if err != nil || bytes < humanize.MiByte || bytes > humanize.PiByte {
		return 0, fmt.Errorf(`%.40q is not a size from 1MiB to 1PiB, such as "80GiB"`, size)
	}
	return int64(bytes / humanize.MiByte), nil
}
