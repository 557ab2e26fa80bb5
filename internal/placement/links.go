package placement

import (
	"math"
	"math/bits"
	"slices"
)

// maxExhaustive is the most GPUs among which every set is compared.
const maxExhaustive = 10

// preferCloseGPUs moves the whole GPUs of the best layout to the best-connected set of equal GPUs,
// which leaves the cost as it is.
func (s *layoutSearch) preferCloseGPUs(specs []GPU) {
	wholes := 0
	for wholes < len(s.demand.shares) && s.demand.shares[wholes].milli == Whole {
		wholes++
	}
	if wholes < 2 || !slices.ContainsFunc(specs, func(gpu GPU) bool { return gpu.Links != nil }) {
		return
	}
	first, all := s.gpus[s.best[0]], uint64(1)<<wholes-1
	var positions []int
	for at, gpu := range s.gpus {
		if gpu.freeGPU == first.freeGPU && gpu.barred&all == 0 && !slices.Contains(s.best[wholes:], at) {
			positions = append(positions, at)
		}
	}
	if len(positions) <= wholes || slices.ContainsFunc(s.best[:wholes], func(at int) bool { return !slices.Contains(positions, at) }) {
		return
	}
	links := make(linkMatrix, len(positions))
	for i, from := range positions {
		links[i] = make([]int, len(positions))
		for j, to := range positions {
			if row, index := specs[s.gpus[from].index].Links, s.gpus[to].index; index < len(row) {
				links[i][j] = row[index]
			}
		}
	}
	for i, set := 0, links.closest(wholes); set != 0; i, set = i+1, set&(set-1) {
		s.best[i] = positions[bits.TrailingZeros64(set)]
	}
}

// linkMatrix is the closeness of each pair of some GPUs. Sets of them are bit masks.
type linkMatrix [][]int

// closest returns the set of n whose weakest link is strongest, since that one sets the speed of a ring. Ties
// go to the greater sum of links, and then to the set that leaves the closest GPUs for others.
func (m linkMatrix) closest(n int) uint64 {
	all := uint64(1)<<len(m) - 1
	var best uint64
	var top [3]int
	consider := func(set uint64) {
		weakest, sum := m.strength(set)
		_, rest := m.strength(all &^ set)
		if score := [3]int{weakest, sum, rest}; best == 0 || slices.Compare(score[:], top[:]) > 0 {
			best, top = set, score
		}
	}
	if len(m) > maxExhaustive {
		for seed := range m {
			consider(m.grow(seed, n))
		}
		return best
	}
	for set := range all {
		if bits.OnesCount64(set) == n {
			consider(set)
		}
	}
	return best
}

// grow starts from one GPU, and keeps adding the one that is closest to the set.
func (m linkMatrix) grow(seed, n int) uint64 {
	set, closeness := uint64(1)<<seed, slices.Clone(m[seed])
	for range n - 1 {
		next := -1
		for i := range m {
			if set>>i&1 == 0 && (next < 0 || closeness[i] > closeness[next]) {
				next = i
			}
		}
		set |= 1 << next
		for i, link := range m[next] {
			closeness[i] += link
		}
	}
	return set
}

func (m linkMatrix) strength(set uint64) (weakest, sum int) {
	weakest = math.MaxInt
	for ; set != 0; set &= set - 1 {
		row := m[bits.TrailingZeros64(set)]
		for others := set & (set - 1); others != 0; others &= others - 1 {
			link := row[bits.TrailingZeros64(others)]
			weakest, sum = min(weakest, link), sum+link
		}
	}
	return weakest, sum
}
