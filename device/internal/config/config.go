// Package config reads the config block of the agent's plugin block.
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"caravan/internal/gpu/simulated"
	"caravan/internal/names"
	"caravan/plugin/schema"
	"caravan/plugin/sharedpb"
)

// Config is the plugin's settings. docs/device-plugin.md describes each.
type Config struct {
	SliceMilli       int           `hcl:"slice_milli"`
	SliceChangeDelay time.Duration `hcl:"slice_change_delay"`
	IgnoredGPUs      []string      `hcl:"ignored_gpu_ids"`
	IgnoredXIDs      []int         `hcl:"ignored_xids"`
	IgnoreFabric     bool          `hcl:"ignore_fabric"`
	ForeignMemory    string        `hcl:"foreign_memory_limit"`
	PollInterval     time.Duration `hcl:"poll_interval"`
	StateDir         string        `hcl:"state_dir"`
	Library          string        `hcl:"nvml_library"`
	DevRoot          string        `hcl:"dev_root"`
	Simulate         *Simulate     `hcl:"simulate"`

	// ForeignLimitMiB is ForeignMemory as a number, and 0 for "off".
	ForeignLimitMiB int64
	// Machine is Simulate with its defaults, or nil. An empty seed is the caller's to fill.
	Machine *simulated.Machine
}

// Schema describes Config to Nomad.
func Schema() *sharedpb.Spec { return schema.Of[Config]() }

// Parse reads a config block as Nomad encodes it. The error names every problem.
func Parse(data []byte) (Config, error) {
	c := Config{
		SliceMilli: 1, SliceChangeDelay: time.Minute, ForeignMemory: "1GiB", PollInterval: 2 * time.Second, DevRoot: "/dev",
	}
	err := schema.Decode(data, &c)
	return c, errors.Join(err, c.resolve())
}

func (c *Config) resolve() error {
	var errs []error
	check := func(ok bool, key, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("config.%s: %s", key, fmt.Sprintf(format, args...)))
		}
	}
	check(names.DeviceType(c.SliceMilli) != "", "slice_milli", "%d is not 1, 10 or 50", c.SliceMilli)
	check(c.SliceChangeDelay >= 0, "slice_change_delay", "%s is negative", c.SliceChangeDelay)
	check(c.PollInterval >= 50*time.Millisecond && c.PollInterval <= time.Minute,
		"poll_interval", "%s is not between 50ms and 1m", c.PollInterval)
	check(c.StateDir == "" || filepath.IsAbs(c.StateDir), "state_dir", "%q is not an absolute path", c.StateDir)
	check(filepath.IsAbs(c.DevRoot), "dev_root", "%q is not an absolute path", c.DevRoot)
	for _, id := range c.IgnoredGPUs {
		check(strings.HasPrefix(strings.ToUpper(id), "GPU-"), "ignored_gpu_ids", `%q is not a GPU's UUID; "nvidia-smi -L" lists them`, id)
	}
	for _, code := range c.IgnoredXIDs {
		check(code > 0, "ignored_xids", "%d is not an XID", code)
	}
	if c.ForeignMemory != "off" {
		var err error
		c.ForeignLimitMiB, err = parseMiB(c.ForeignMemory)
		check(err == nil, "foreign_memory_limit", `%v, nor "off"`, err)
	}
	if c.Simulate != nil {
		check(c.Library == "", "nvml_library", "simulated GPUs use no library; remove one of the two settings")
		c.Machine = c.Simulate.resolve(check)
	}
	return errors.Join(errs...)
}
