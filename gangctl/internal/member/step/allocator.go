package step

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
)

// Allocator books a member's cores and GPU shares to steps, and never books more than there is. It is
// safe for concurrent use.
type Allocator struct {
	capacity Capacity

	mu        sync.Mutex
	freeCPUs  int
	freeMilli []int
	freed     chan struct{} // Closed and replaced whenever something is freed.
}

// NewAllocator returns an allocator with nothing booked.
func NewAllocator(c Capacity) *Allocator {
	a := &Allocator{capacity: c, freeCPUs: c.CPUs, freed: make(chan struct{})}
	for _, share := range c.GPUs {
		a.freeMilli = append(a.freeMilli, share.Milli)
	}
	return a
}

// Capacity returns all that the allocator has, booked or not.
func (a *Allocator) Capacity() Capacity { return a.capacity }

// choose returns the least used GPUs that have room. The caller holds mu.
func (a *Allocator) choose(n Need) (gpus []int, ok bool) {
	count, milliPerGPU := n.split()
	for i, free := range a.freeMilli {
		if count > 0 && free >= milliPerGPU {
			gpus = append(gpus, i)
		}
	}
	if len(gpus) < count || a.freeCPUs < n.CPUs {
		return nil, false
	}
	slices.SortStableFunc(gpus, func(i, j int) int { return cmp.Compare(a.freeMilli[j], a.freeMilli[i]) })
	return gpus[:count], true
}

func (a *Allocator) book(n Need) (gpus []int, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	gpus, ok = a.choose(n)
	if ok {
		a.add(n, gpus, -1)
	}
	return gpus, ok
}

func (a *Allocator) free(n Need, gpus []int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(n, gpus, 1)
	close(a.freed)
	a.freed = make(chan struct{})
}

func (a *Allocator) add(n Need, gpus []int, sign int) {
	_, milliPerGPU := n.split()
	a.freeCPUs += sign * n.CPUs
	for _, i := range gpus {
		a.freeMilli[i] += sign * milliPerGPU
	}
}

func (a *Allocator) awaitRoom(ctx context.Context, n Need) error {
	for {
		a.mu.Lock()
		_, ok := a.choose(n)
		freed := a.freed
		a.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// bookingEnv returns the environment variables that show a step what it has booked, and nothing else.
func (a *Allocator) bookingEnv(n Need, gpus []int, env Env) []string {
	var vars []string
	if n.CPUs > 0 {
		count := strconv.Itoa(n.CPUs)
		vars = append(vars, EnvHoldsCPUs+"=1", EnvCPUs+"="+count, "OMP_NUM_THREADS="+count)
	}
	if len(gpus) == 0 {
		return vars
	}
	_, milliPerGPU := n.split()
	shares := make([]Share, len(gpus))
	for position, i := range gpus {
		shares[position] = a.capacity.GPUs[i]
	}
	return append(vars, GPUEnv(shares, milliPerGPU, env)...)
}
