package placement

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

// maxDemands bounds the distinct tasks whose costs are remembered.
const maxDemands = 1024

// scoreCache scores tasks on node states, and remembers the results for all clusters of an inventory.
type scoreCache struct {
	placer    *Placer
	inventory *inventory
	order     order
	// refits is that of the placer when scorer was made.
	refits  int
	scorer  scorer
	pricing pricing
	// fragmentation is nil until a report needs it.
	fragmentation *fgd

	// epoch changes when all remembered scores become invalid.
	epoch   int
	states  map[string]*state
	demands map[string]*demand

	// key and search are buffers.
	key    []byte
	search layoutSearch
}

// state is a profile that one or more nodes have, with its scores.
type state struct {
	profile
	milli int

	// epoch is the one that the scores are from.
	epoch int
	// value and fragmented are NaN until they are needed, as is each of the costs, by demand.id.
	value, fragmented float64
	costs             []float64
}

// demand is a task in the form that the search needs.
type demand struct {
	id          int
	cpu, memory int64
	milli       int
	largest     int32
	// shares has the largest first.
	shares []share
	apart  bool
	// accepts is by index into inventory.models.
	accepts []bool
}

// share is an entry of Task.Shares, and its index there.
type share struct {
	index int
	milli int32
}

func newScoreCache(p *Placer, inv *inventory) *scoreCache {
	return &scoreCache{placer: p, inventory: inv, order: gpuOrderOf(p.Policy()), states: map[string]*state{}, demands: map[string]*demand{}}
}

// refresh catches up with what the placer has learned.
func (cache *scoreCache) refresh() {
	if cache.scorer == nil || cache.refits != cache.placer.refits {
		cache.refits, cache.pricing = cache.placer.refits, pricing{}
		cache.scorer, cache.fragmentation = cache.placer.newScorer(cache.inventory), nil
		cache.invalidateScores()
	}
}

func (cache *scoreCache) invalidateScores() {
	cache.epoch++
	clear(cache.demands)
}

// stateOf returns the one state of a profile. The caller may reuse the profile.
func (cache *scoreCache) stateOf(r *profile) *state {
	cache.key = r.appendKey(cache.key[:0])
	if s, ok := cache.states[string(cache.key)]; ok {
		return s
	}
	if len(cache.states) > 2*len(cache.inventory.nodes)+2048 {
		clear(cache.states)
	}
	s := &state{profile: profile{cpu: r.cpu, memory: r.memory, size: r.size, gpus: slices.Clone(r.gpus)}, milli: freeMilli(r.gpus)}
	cache.states[string(cache.key)] = s
	return s
}

func (cache *scoreCache) demand(t Task) *demand {
	cache.refresh()
	cache.key = t.appendKey(cache.key[:0])
	if d, ok := cache.demands[string(cache.key)]; ok {
		return d
	}
	if len(cache.demands) == maxDemands {
		cache.invalidateScores()
	}
	d := &demand{id: len(cache.demands), cpu: t.CPU, memory: t.Memory, milli: t.Milli(), apart: t.Apart, accepts: cache.inventory.accepted(t.Models)}
	for i, milli := range t.Shares {
		d.shares = append(d.shares, share{index: i, milli: int32(min(max(milli, 1), Whole+1))})
		d.largest = max(d.largest, d.shares[i].milli)
	}
	slices.SortStableFunc(d.shares, func(a, b share) int { return cmp.Compare(b.milli, a.milli) })
	cache.demands[string(cache.key)] = d
	return d
}

func (t Task) appendKey(key []byte) []byte {
	key = binary.AppendVarint(key, t.CPU)
	key = binary.AppendVarint(key, t.Memory)
	key = strconv.AppendBool(key, t.Apart)
	key = binary.AppendVarint(key, int64(len(t.Shares)))
	for _, milli := range t.Shares {
		key = binary.AppendVarint(key, int64(milli))
	}
	for _, model := range t.Models {
		key = append(binary.AppendVarint(key, int64(len(model))), model...)
	}
	return key
}

// dropStaleScores drops the scores of an earlier epoch.
func (cache *scoreCache) dropStaleScores(s *state) {
	if s.epoch != cache.epoch {
		s.epoch, s.value, s.fragmented, s.costs = cache.epoch, math.NaN(), math.NaN(), s.costs[:0]
	}
}

func (cache *scoreCache) valueOf(s *state) float64 {
	cache.dropStaleScores(s)
	if math.IsNaN(s.value) {
		s.value = cache.scorer.value(&s.profile)
	}
	return s.value
}

// cost is the least cost of a demand on a node in this state, or noFit.
func (cache *scoreCache) cost(s *state, d *demand) float64 {
	if !s.mayHold(d) {
		return noFit
	}
	cache.dropStaleScores(s)
	for len(s.costs) <= d.id {
		s.costs = append(s.costs, math.NaN())
	}
	if math.IsNaN(s.costs[d.id]) {
		cache.search.reset(cache.scorer, s, cache.valueOf(s), d)
		for _, gpu := range s.gpus {
			cache.search.gpus = append(cache.search.gpus, layoutGPU{freeGPU: gpu})
		}
		s.costs[d.id] = cache.search.run()
	}
	return s.costs[d.id]
}

// mayHold is a quick check that is exact for a task with at most one share.
func (s *state) mayHold(d *demand) bool {
	if d.cpu > s.cpu || d.memory > s.memory || d.milli > s.milli {
		return false
	}
	for i := len(s.gpus) - 1; i >= 0 && len(d.shares) > 0; i-- {
		if gpu := s.gpus[i]; gpu.free >= d.largest && d.accepts[gpu.model] {
			return true
		}
	}
	return len(d.shares) == 0
}
