package record

import (
	"maps"
	"slices"
)

// maxOtherExitCodes keeps the record of the largest array within a variable.
const maxOtherExitCodes = 2000

// ExitCodes has the exit codes of an array's failed members, by rank. Most fail in the same way, so the first
// code takes one bit for each member.
type ExitCodes struct {
	First      int    `json:"first,omitempty"`
	FirstRanks BitSet `json:"first_ranks,omitempty"`
	// Others has the ranks of each other code, and at most maxOtherExitCodes in all.
	Others map[int][]int `json:"others,omitempty"`
}

// Add notes a member's exit code, unless that is 0 or there is no room for it.
func (e *ExitCodes) Add(rank, code int) {
	switch {
	case code == 0:
	case e.First == 0 || e.First == code:
		e.First = code
		e.FirstRanks.Add(rank)
	case e.countOthers() < maxOtherExitCodes:
		if e.Others == nil {
			e.Others = map[int][]int{}
		}
		e.Others[code] = append(e.Others[code], rank)
	}
}

func (e *ExitCodes) countOthers() int {
	count := 0
	for _, ranks := range e.Others {
		count += len(ranks)
	}
	return count
}

// ByRank returns the codes that are known.
func (e *ExitCodes) ByRank() map[int]int {
	codes := map[int]int{}
	for rank := range e.FirstRanks.All() {
		codes[rank] = e.First
	}
	for code, ranks := range e.Others {
		for _, rank := range ranks {
			codes[rank] = code
		}
	}
	return codes
}

func (e *ExitCodes) clone() ExitCodes {
	c := ExitCodes{First: e.First, FirstRanks: slices.Clone(e.FirstRanks), Others: maps.Clone(e.Others)}
	for code, ranks := range c.Others {
		c.Others[code] = slices.Clone(ranks)
	}
	return c
}
