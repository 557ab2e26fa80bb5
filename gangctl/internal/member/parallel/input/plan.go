package input

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Rows yields lists of values, and ends after its first error.
type Rows = iter.Seq2[[]string, error]

// Plan says how sources combine into steps.
type Plan struct {
	Sources []*Source
	// Link pairs all sources, and starts the shorter ones again until the longest ends.
	Link bool
	// Columns, if not nil, splits each value into several.
	Columns *regexp.Regexp
	// SkipEmpty drops rows that are blank.
	SkipEmpty bool
	// RowsPerStep is how many rows one step takes, and at least 1.
	RowsPerStep int
}

// Count returns the number of steps. It reads every source to its end, and keeps them for Steps.
func (p Plan) Count() (int64, error) {
	if err := storeAll(p.Sources); err != nil {
		return 0, err
	}
	var n int64
	for _, err := range p.Steps() {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// Steps yields each step's arguments. The last source varies fastest.
func (p Plan) Steps() Rows {
	return func(yield func([]string, error) bool) {
		var args []string
		taken := 0
		for row, err := range p.rows() {
			if err != nil {
				yield(nil, err)
				return
			}
			if p.SkipEmpty && strings.TrimSpace(strings.Join(row, "")) == "" {
				continue
			}
			args = append(args, p.split(row)...)
			taken++
			if taken < p.RowsPerStep {
				continue
			}
			if !yield(args, nil) {
				return
			}
			args, taken = nil, 0
		}
		if taken > 0 {
			yield(args, nil)
		}
	}
}

func (p Plan) split(row []string) []string {
	if p.Columns == nil {
		return row
	}
	var columns []string
	for _, value := range row {
		for _, column := range p.Columns.Split(value, -1) {
			columns = append(columns, strings.TrimSpace(column))
		}
	}
	return columns
}

func (p Plan) rows() Rows {
	if len(p.Sources) == 1 {
		return single(p.Sources[0])
	}
	repeated := p.Sources[1:]
	if p.Link {
		repeated = p.Sources
	}
	if err := storeAll(repeated); err != nil {
		return func(yield func([]string, error) bool) { yield(nil, err) }
	}
	var factors []Rows
	for sources := p.Sources; len(sources) > 0; {
		n := 1
		for n < len(sources) && (p.Link || sources[n].Linked) {
			n++
		}
		factors, sources = append(factors, zip(sources[:n], p.Link)), sources[n:]
	}
	return func(yield func([]string, error) bool) { product(factors, nil, yield, true) }
}

func storeAll(sources []*Source) error {
	for _, s := range sources {
		if err := s.store(); err != nil {
			return err
		}
	}
	return nil
}

// product yields prefix followed by every combination of factors. An empty factor counts as one
// empty value, unless all are empty.
func product(factors []Rows, prefix []string, yield func([]string, error) bool, allEmpty bool) bool {
	if len(factors) == 0 {
		return allEmpty || yield(prefix, nil)
	}
	empty := true
	for row, err := range factors[0] {
		if err != nil {
			yield(nil, err)
			return false
		}
		empty = false
		if !product(factors[1:], slices.Concat(prefix, row), yield, false) {
			return false
		}
	}
	return !empty || product(factors[1:], slices.Concat(prefix, []string{""}), yield, allEmpty)
}
