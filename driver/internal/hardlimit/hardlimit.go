// Package hardlimit has NVIDIA's driver refuse a cgroup GPU memory past its shares.
package hardlimit

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"caravan/driver/internal/cgroup"
	"caravan/internal/booking"
	"caravan/internal/gpu/nvml"
)

const (
	// controller is the kernel's for device memory, from Linux 6.14. Without it NVIDIA's driver counts by itself.
	controller = "dmem"
	// retryAfter is how long a failed trial stands.
	retryAfter = time.Minute
	trialMiB   = 1024
)

// GPUs is the machine's.
type GPUs interface {
	nvml.MemoryLimiter
	Usable() (uuids []string, err error)
}

// Limiter sets the limits of one node.
type Limiter struct {
	GPUs GPUs
	// Root is where cgroup v2 is mounted.
	Root string

	mu      sync.Mutex
	triedAt time.Time
	trial   error
}

// Available returns why limits can't be set here, by trying to. The error's text is the same for
// as long as its cause is.
func (l *Limiter) Available() error {
	if err := l.GPUs.CanLimitMemory(); err != nil {
		return err
	}
	if cgroup.Version(l.Root) != 2 {
		return errors.New("it needs cgroup v2, and an agent that runs as root")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.triedAt.IsZero() || l.trial != nil && time.Since(l.triedAt) > retryAfter {
		l.trial, l.triedAt = l.try(), time.Now()
	}
	return l.trial
}

// try limits an empty cgroup on each GPU.
func (l *Limiter) try() error {
	uuids, err := l.GPUs.Usable()
	if err != nil {
		return err
	}
	if len(uuids) == 0 {
		return errors.New("no GPU can be shared")
	}
	dir, err := os.MkdirTemp(l.Root, "caravan-probe-")
	if err != nil {
		return fmt.Errorf("make a cgroup: %w", errors.Unwrap(err))
	}
	defer os.Remove(dir)
	var shares []booking.Booking
	for _, uuid := range uuids {
		shares = append(shares, booking.Booking{UUID: uuid, Milli: 1000, GPUMemoryMiB: trialMiB})
	}
	return l.Apply(dir, shares)
}

// Apply limits the cgroup at dir to each of the shares. Removing the cgroup ends the limits.
func (l *Limiter) Apply(dir string, shares []booking.Booking) error {
	// Neither Nomad nor systemd turns the controller on.
	if err := cgroup.Enable(l.Root, dir, controller); err != nil {
		return err
	}
	for _, share := range shares {
		if err := l.GPUs.LimitMemory(share.UUID, dir, share.MemoryMiB()); err != nil {
			return fmt.Errorf("%s: %w", share.UUID, err)
		}
	}
	return nil
}
