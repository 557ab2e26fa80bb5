package input

import (
	"iter"
	"slices"
)

func single(s *Source) Rows {
	return func(yield func([]string, error) bool) {
		for value, err := range s.values() {
			if !yield([]string{value}, err) {
				return
			}
		}
	}
}

// zip pairs the sources' values. It ends with the shortest source. With wrap it ends with the longest,
// and the shorter ones start again.
func zip(sources []*Source, wrap bool) Rows {
	if len(sources) == 1 {
		return single(sources[0])
	}
	return func(yield func([]string, error) bool) {
		cursors := make([]*cursor, len(sources))
		for i, s := range sources {
			cursors[i] = &cursor{source: s}
			cursors[i].rewind()
		}
		defer func() {
			for _, c := range cursors {
				c.stop()
			}
		}()
		for {
			row, err := nextRow(cursors, wrap)
			if row == nil && err == nil || !yield(row, err) || err != nil {
				return
			}
		}
	}
}

type cursor struct {
	source  *Source
	next    func() (string, error, bool)
	stop    func()
	wrapped bool
}

func (c *cursor) rewind() { c.next, c.stop = iter.Pull2(c.source.values()) }

// nextRow returns nil at the end.
func nextRow(cursors []*cursor, wrap bool) ([]string, error) {
	row := make([]string, len(cursors))
	for i, c := range cursors {
		value, err, ok := c.next()
		if !ok && !wrap {
			return nil, nil
		}
		if !ok {
			c.wrapped = true
			c.rewind()
			value, err, _ = c.next()
		}
		if err != nil {
			return nil, err
		}
		row[i] = value
	}
	if !slices.ContainsFunc(cursors, func(c *cursor) bool { return !c.wrapped }) {
		return nil, nil
	}
	return row, nil
}
