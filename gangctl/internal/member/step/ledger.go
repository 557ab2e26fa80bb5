package step

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
)

// Ledger books a capacity to steps, never past it. It is safe for concurrent use.
type Ledger struct {
	capacity Capacity

	mu    sync.Mutex
	cpus  int
	milli []int
	freed chan struct{} // Closed and replaced whenever something is freed.
}

// NewLedger returns a ledger with nothing booked.
func NewLedger(c Capacity) *Ledger {
	l := &Ledger{capacity: c, cpus: c.CPUs, freed: make(chan struct{})}
	for _, share := range c.GPUs {
		l.milli = append(l.milli, share.Milli)
	}
	return l
}

// Capacity returns all that the ledger has, booked or not.
func (l *Ledger) Capacity() Capacity { return l.capacity }

// choose returns the least used GPUs that have room. The caller holds mu.
func (l *Ledger) choose(n Need) (gpus []int, ok bool) {
	count, each := n.split()
	for i, free := range l.milli {
		if count > 0 && free >= each {
			gpus = append(gpus, i)
		}
	}
	if len(gpus) < count || l.cpus < n.CPUs {
		return nil, false
	}
	slices.SortStableFunc(gpus, func(a, b int) int { return cmp.Compare(l.milli[b], l.milli[a]) })
	return gpus[:count], true
}

func (l *Ledger) book(n Need) (gpus []int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if gpus, ok = l.choose(n); ok {
		l.add(n, gpus, -1)
	}
	return gpus, ok
}

func (l *Ledger) free(n Need, gpus []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(n, gpus, 1)
	close(l.freed)
	l.freed = make(chan struct{})
}

func (l *Ledger) add(n Need, gpus []int, sign int) {
	_, each := n.split()
	l.cpus += sign * n.CPUs
	for _, i := range gpus {
		l.milli[i] += sign * each
	}
}

func (l *Ledger) await(ctx context.Context, n Need) error {
	for {
		l.mu.Lock()
		_, ok := l.choose(n)
		freed := l.freed
		l.mu.Unlock()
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

// describe returns the variables that show a step its booking and nothing else.
func (l *Ledger) describe(n Need, gpus []int, env Env) []string {
	var vars []string
	if n.CPUs > 0 {
		count := strconv.Itoa(n.CPUs)
		vars = append(vars, EnvHoldsCPUs+"=1", EnvCPUs+"="+count, "OMP_NUM_THREADS="+count)
	}
	if len(gpus) == 0 {
		return vars
	}
	_, each := n.split()
	shares := make([]Share, len(gpus))
	for position, i := range gpus {
		shares[position] = l.capacity.GPUs[i]
	}
	return append(vars, gpuEnv(shares, each, env)...)
}
