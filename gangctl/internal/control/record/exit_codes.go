package record

import "slices"

// exitCodeBits is the room that a record has for the exit codes of all members of an array.
const exitCodeBits = 200_000

// ExitCodes has the exit codes of an array's failed members, by rank. Each member has the number of its code in
// Codes, counted from 1, in as few bits as the highest number needs. So an array that fails in one way takes one
// bit for each member.
type ExitCodes struct {
	Codes []int `json:"codes,omitempty"`
	// Bits has a set for each bit of that number, the lowest first, with the ranks that have the bit set.
	Bits []BitSet `json:"bits,omitempty"`
}

// Add notes the exit code of one member of an array of some size, unless that is 0 or there is no room for it. There
// is room for 255 different codes up to 25,000 members, and for 15 in the largest array.
func (e *ExitCodes) Add(rank, code, size int) {
	number := slices.Index(e.Codes, code) + 1
	if number == 0 {
		if mostCodes := 1<<min(8, exitCodeBits/size) - 1; code == 0 || len(e.Codes) >= mostCodes {
			return
		}
		e.Codes = append(e.Codes, code)
		number = len(e.Codes)
	}
	for bit := 0; number>>bit > 0; bit++ {
		if bit == len(e.Bits) {
			e.Bits = append(e.Bits, nil)
		}
		if number>>bit&1 == 1 {
			e.Bits[bit].Add(rank)
		}
	}
}

// Of returns a member's exit code, or 0 if it isn't known.
func (e *ExitCodes) Of(rank int) int {
	number := 0
	for bit, ranks := range e.Bits {
		if ranks.Has(rank) {
			number |= 1 << bit
		}
	}
	if number < 1 || number > len(e.Codes) {
		return 0
	}
	return e.Codes[number-1]
}

func (e *ExitCodes) clone() ExitCodes {
	c := ExitCodes{Codes: slices.Clone(e.Codes), Bits: slices.Clone(e.Bits)}
	for bit, ranks := range c.Bits {
		c.Bits[bit] = slices.Clone(ranks)
	}
	return c
}
