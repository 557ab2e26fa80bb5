package placement

import "math"

// noFit is the cost of a task on a node that can't take it.
const noFit = math.MaxFloat64

// The search of one node is exhaustive up to these limits, which only a task with many unlike
// fractions reaches. Past them it keeps the best that it has found.
const (
	maxLayouts = 64
	maxSteps   = 20000
)

// layoutGPU is a GPU in a layoutSearch.
type layoutGPU struct {
	freeGPU
	index int
	// barred has bit i%64 set if the demand's i-th largest share can't use the GPU.
	barred uint64
	// taken keeps further shares off the GPU.
	taken bool
}

// layoutSearch finds the cheapest layout: a way to put a demand's shares on the GPUs of one node.
type layoutSearch struct {
	scorer scorer
	demand *demand
	// before is the node's value without the task.
	before float64
	// gpus is in the order in which they are tried.
	gpus []layoutGPU

	// picks is the layout in the making, and best is the one of the least cost so far. Both have a
	// position in gpus for each of the demand's shares.
	picks, best    []int
	least          float64
	layouts, steps int
	after          profile
}

// reset readies the search for the caller to append to gpus.
func (s *layoutSearch) reset(sc scorer, node *state, value float64, d *demand) {
	s.scorer, s.demand, s.before = sc, d, value
	s.after.cpu, s.after.memory, s.after.size = node.cpu-d.cpu, node.memory-d.memory, node.size
	s.gpus, s.picks = s.gpus[:0], s.picks[:0]
	s.least, s.layouts, s.steps = noFit, 0, 0
}

// run returns the least cost, or noFit.
func (s *layoutSearch) run() float64 {
	s.extend()
	return s.least
}

// extend tries the next share on every GPU that differs from those before it.
func (s *layoutSearch) extend() {
	n := len(s.picks)
	if n == len(s.demand.shares) {
		s.score()
		return
	}
	milli, from := s.demand.shares[n].milli, 0
	if n > 0 && s.interchangeable(n-1, n) {
		from = s.picks[n-1]
	}
	for i := from; i < len(s.gpus) && s.layouts < maxLayouts && s.steps < maxSteps; i++ {
		gpu := &s.gpus[i]
		if gpu.free < milli || gpu.taken || !s.demand.accepts[gpu.model] || gpu.barred>>(n%64)&1 != 0 || s.triedItsLike(from, i) {
			continue
		}
		s.steps++
		gpu.free, gpu.taken = gpu.free-milli, s.demand.apart
		s.picks = append(s.picks, i)
		s.extend()
		s.picks = s.picks[:n]
		gpu.free, gpu.taken = gpu.free+milli, false
	}
}

// interchangeable reports whether two shares can trade places.
func (s *layoutSearch) interchangeable(a, b int) bool {
	for _, gpu := range s.gpus {
		if (gpu.barred>>(a%64)^gpu.barred>>(b%64))&1 != 0 {
			return false
		}
	}
	return s.demand.shares[a].milli == s.demand.shares[b].milli
}

// triedItsLike reports whether one of gpus[from:i] is as good as gpus[i] to every share.
func (s *layoutSearch) triedItsLike(from, i int) bool {
	for j := i - 1; j >= from; j-- {
		if s.gpus[j].freeGPU == s.gpus[i].freeGPU && s.gpus[j].barred == s.gpus[i].barred && !s.gpus[j].taken {
			return true
		}
	}
	return false
}

func (s *layoutSearch) score() {
	s.layouts++
	s.after.gpus = s.after.gpus[:0]
	for _, gpu := range s.gpus {
		s.after.add(gpu.freeGPU)
	}
	if cost := s.scorer.cost(s.before, s.scorer.value(&s.after)); cost < s.least {
		s.least, s.best = cost, append(s.best[:0], s.picks...)
	}
}
