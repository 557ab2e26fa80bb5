package record

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"
)

// BitSet is a set of small numbers, such as ranks, with one bit for each.
type BitSet []byte

// Has reports whether n is in the set.
func (s BitSet) Has(n int) bool { return n/8 < len(s) && s[n/8]>>(n%8)&1 == 1 }

// Add puts n into the set.
func (s *BitSet) Add(n int) {
	*s = append(*s, make(BitSet, max(0, n/8+1-len(*s)))...)
	(*s)[n/8] |= 1 << (n % 8)
}

// Count returns the size of the set.
func (s BitSet) Count() int {
	count := 0
	for _, b := range s {
		count += bits.OnesCount8(b)
	}
	return count
}

// All returns the numbers in ascending order.
func (s BitSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for n := range 8 * len(s) {
			if s.Has(n) && !yield(n) {
				return
			}
		}
	}
}

// Remove takes n out of the set. An empty set has the length 0.
func (s *BitSet) Remove(n int) {
	if !s.Has(n) {
		return
	}
	(*s)[n/8] &^= 1 << (n % 8)
	*s = bytes.TrimRight(*s, "\x00")
}

// Without returns a new set of the numbers that another lacks.
func (s BitSet) Without(other BitSet) BitSet {
	rest := slices.Clone(s)
	for i := range min(len(rest), len(other)) {
		rest[i] &^= other[i]
	}
	return rest
}
