package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"caravan/driver/internal/config"
	"caravan/driver/internal/guard"
	"caravan/driver/internal/share"
	"caravan/internal/admission"
	"caravan/internal/booking"
	"caravan/internal/names"
)

// sharer is a task, of this driver or in a container, that is to be kept to its shares of GPU memory.
type sharer struct {
	id        string
	fractions []booking.Booking
	owns      func(pid int) bool
	// tell adds to the task's events, and kill ends it for a reason. Without kill it is only warned.
	tell func(message string)
	kill func(reason string) error
}

// realFractions returns the shares that need limits.
func realFractions(gpus []booking.Booking) []booking.Booking {
	return slices.DeleteFunc(slices.Clone(gpus), func(b booking.Booking) bool { return b.Simulated || b.Milli >= names.WholeGPU })
}

// hardLimitAvailable returns why NVIDIA's driver won't be asked to limit tasks.
func (d *Driver) hardLimitAvailable() error {
	if !d.config.WantsHardLimit() {
		return errors.New("the driver's config turns it off")
	}
	return d.limiter.Available()
}

// setHardLimit reports whether a task's fractions are now limited in its v2 cgroup.
func (d *Driver) setHardLimit(shares share.Set, cgroupDir string, tell func(string)) bool {
	fractions := realFractions(shares.GPUs)
	if len(fractions) == 0 || d.hardLimitAvailable() != nil {
		return false
	}
	err := errors.New("the task has no cgroup")
	if cgroupDir != "" {
		err = d.limiter.Apply(cgroupDir, fractions)
	}
	if err != nil {
		tell(fmt.Sprintf("Running without a hard limit on GPU memory, with memory_guard = %q: %v", d.config.MemoryGuard, err))
	}
	return err == nil
}

// startGuard watches each of a task's fractions until ctx ends. Under a hard limit it still catches
// what was allocated before that was set, or around it.
func (d *Driver) startGuard(ctx context.Context, s sharer, hardLimited bool) {
	if d.config.MemoryGuard == config.GuardOff {
		return
	}
	var slackMiB int64
	if hardLimited {
		slackMiB = guard.HardLimitSlackMiB
	}
	for _, fraction := range s.fractions {
		go d.guardShare(ctx, s, fraction, slackMiB)
	}
}

// guardShare warns only once, as Nomad keeps just a task's last few events.
func (d *Driver) guardShare(ctx context.Context, s sharer, fraction booking.Booking, slackMiB int64) {
	watcher := guard.Guard{Source: d.gpus, Interval: d.config.GuardInterval, Log: d.log}
	for {
		breach := watcher.Watch(ctx, fraction, slackMiB, s.owns)
		if breach == "" {
			return
		}
		d.log.Warn("a task passed its share of GPU memory", "task", s.id, "action", d.config.MemoryGuard, "figures", breach)
		if d.config.MemoryGuard == config.GuardWarn || s.kill == nil {
			s.tell("Warning from the memory guard: " + breach)
			return
		}
		reason := admission.GuardKilled + breach
		s.tell(reason)
		if s.kill(reason) == nil {
			return
		}
	}
}
