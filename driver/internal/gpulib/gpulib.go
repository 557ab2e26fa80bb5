// Package gpulib is the driver's connection to NVML. The library may be missing at first, and any
// call on a broken GPU may hang, so callers that others wait for are given up on after a while.
package gpulib

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"caravan/internal/gpu"
	"caravan/internal/gpu/nvml"
)

var (
	errNotOpen = errors.New("NVIDIA's library has not started yet")
	errSlow    = errors.New("NVIDIA's library doesn't answer")
)

// Connection fails every call until Connect has succeeded.
type Connection struct {
	open func() (gpu.Library, error)
	// patience is how long a call may take.
	patience time.Duration

	connecting sync.Mutex
	library    atomic.Pointer[gpu.Library]
}

// New returns a connection that is not yet open.
func New(open func() (gpu.Library, error), patience time.Duration) *Connection {
	return &Connection{open: open, patience: patience}
}

// Connect opens the library unless it is open. An attempt that takes too long goes on by itself.
func (c *Connection) Connect() error {
	if c.IsOpen() {
		return nil
	}
	if !c.connecting.TryLock() {
		return errNotOpen
	}
	_, err := within(c.patience, func() (bool, error) {
		defer c.connecting.Unlock()
		library, err := c.open()
		if err == nil {
			c.library.Store(&library)
		}
		return true, err
	})
	if errors.Is(err, errSlow) {
		return errNotOpen
	}
	return err
}

// IsOpen reports whether Connect has succeeded.
func (c *Connection) IsOpen() bool { return c.library.Load() != nil }

// Processes lists a GPU's users, or none while the library is not open. It blocks while the GPU hangs.
func (c *Connection) Processes(uuid string) ([]gpu.Process, error) {
	if !c.IsOpen() {
		return nil, nil
	}
	return (*c.library.Load()).Processes(uuid)
}

// ByBus returns the UUIDs of the machine's GPUs in the order in which CUDA numbers them under
// names.CUDAOrderByBus. It fails where that can't be known.
func (c *Connection) ByBus() ([]string, error) {
	return call(c, func(library gpu.Library) ([]string, error) {
		count, err := library.Count()
		if err != nil {
			return nil, err
		}
		gpus := make([]gpu.Info, count)
		for i := range gpus {
			if gpus[i], err = describe(library, i); err != nil {
				return nil, fmt.Errorf("GPU %d: %w", i, err)
			}
		}
		slices.SortStableFunc(gpus, func(a, b gpu.Info) int {
			return cmp.Or(cmp.Compare(len(a.PCIBusID), len(b.PCIBusID)), cmp.Compare(a.PCIBusID, b.PCIBusID))
		})
		var uuids []string
		for _, info := range gpus {
			uuids = append(uuids, info.UUID)
		}
		return uuids, nil
	})
}

// Usable returns the UUIDs of the GPUs that work and are not in MIG mode.
func (c *Connection) Usable() ([]string, error) {
	return call(c, func(library gpu.Library) (uuids []string, err error) {
		count, err := library.Count()
		for i := range count {
			if info, err := describe(library, i); err == nil {
				uuids = append(uuids, info.UUID)
			}
		}
		return uuids, err
	})
}

func describe(library gpu.Library, index int) (gpu.Info, error) {
	info, err := library.Describe(index)
	if err != nil {
		return info, err
	}
	status, err := library.Status(info.UUID)
	if status.MIG {
		return info, errors.New("it is in MIG mode")
	}
	return info, err
}

// CanLimitMemory is that of nvml.MemoryLimiter.
func (c *Connection) CanLimitMemory() error {
	return c.withLimiter(nvml.MemoryLimiter.CanLimitMemory)
}

// LimitMemory is that of nvml.MemoryLimiter.
func (c *Connection) LimitMemory(uuid, cgroupDir string, limitMiB int64) error {
	return c.withLimiter(func(l nvml.MemoryLimiter) error { return l.LimitMemory(uuid, cgroupDir, limitMiB) })
}

func (c *Connection) withLimiter(work func(nvml.MemoryLimiter) error) error {
	_, err := call(c, func(library gpu.Library) (bool, error) {
		limiter, ok := library.(nvml.MemoryLimiter)
		if !ok {
			return false, errors.ErrUnsupported
		}
		return true, work(limiter)
	})
	return err
}

func call[T any](c *Connection, work func(gpu.Library) (T, error)) (T, error) {
	if err := c.Connect(); err != nil {
		var zero T
		return zero, err
	}
	return within(c.patience, func() (T, error) { return work(*c.library.Load()) })
}

// within returns errSlow after patience, and lets work go on.
func within[T any](patience time.Duration, work func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := work()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(patience):
		var zero T
		return zero, errSlow
	}
}
