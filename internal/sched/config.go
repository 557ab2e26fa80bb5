package sched

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"caravan/internal/placement"
	"caravan/internal/suggest"
)

// HostLevel is the narrowest level of a cluster's topology: one node.
const HostLevel = "host"

// Config is how a Scheduler decides. Start from DefaultConfig.
type Config struct {
	// Policy names the placement policy, and Seed seeds the policy "random".
	Policy string
	Seed   int64
	// Levels names the levels of the topology, widest first.
	Levels []string
	// Queues lists parents before their children. None means one queue, DefaultQueue.
	Queues []Queue

	// Backfill lets a gang pass those that wait before it. Without it the order is strict.
	Backfill bool
	// ReservationWait is how long a gang waits before its room is kept from gangs that may
	// delay it, where walltimes don't tell when it will start.
	ReservationWait Seconds

	// Preemption lets gangs be stopped for those of higher priority, and to reclaim lent quota.
	Preemption bool
	// MinRunTime is how long a gang runs before it may be preempted.
	MinRunTime Seconds

	Moves MoveConfig

	// HalfLife is the time in which past use of GPUs loses half of its weight.
	HalfLife Seconds
}

// DefaultConfig returns the settings that hold where there is no config file.
func DefaultConfig() Config {
	return Config{
		Policy:          placement.Default,
		Levels:          []string{HostLevel},
		Backfill:        true,
		ReservationWait: 600,
		Preemption:      true,
		MinRunTime:      60,
		Moves:           MoveConfig{MaxPerGang: 5, RestartCost: 60},
		HalfLife:        24 * 3600,
	}
}

// CheckLevel refuses a name that is not a level of the topology.
func (c Config) CheckLevel(name string) error {
	switch {
	case slices.Contains(c.Levels, name):
		return nil
	case len(c.Levels) == 0:
		return fmt.Errorf("unknown topology level %q: no levels are configured", name)
	}
	return fmt.Errorf("unknown topology level %q (the nearest is %q; the controller's config has %s)",
		name, suggest.Nearest(name, c.Levels), strings.Join(c.Levels, ", "))
}

// Validate reports every problem of the config, except an unknown policy, which New reports.
func (c Config) Validate() error {
	var errs []error
	if !finiteAndNotNegative(c.ReservationWait) || !finiteAndNotNegative(c.MinRunTime) {
		errs = append(errs, errors.New("the reservation wait and the least run time must be 0 or more"))
	}
	if c.Moves.MaxPerGang < 0 || !finiteAndNotNegative(c.Moves.RestartCost) {
		errs = append(errs, errors.New("the most moves of a gang and the restart cost must be 0 or more"))
	}
	if !finiteAndNotNegative(c.HalfLife) || c.HalfLife == 0 {
		errs = append(errs, errors.New("the half-life must be more than 0"))
	}
	for i, level := range c.Levels {
		if level == "" || slices.Contains(c.Levels[:i], level) {
			errs = append(errs, fmt.Errorf("topology level %q needs a name of its own", level))
		}
	}
	for _, problem := range c.CheckQueues() {
		errs = append(errs, problem)
	}
	return errors.Join(errs...)
}

func finiteAndNotNegative(x float64) bool { return x >= 0 && !math.IsInf(x, 1) }
