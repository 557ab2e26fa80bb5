package maxmin

import (
	"iter"
	"math"
)

// masterProblem finds the weights of plans that give the highest level, where the weights sum to at
// most 1 and no model is used past 1. It is a simplex tableau that grows by a column for each
// plan and goes on from its last basis, which general solvers don't offer.
type masterProblem struct {
	rows int
	// A column holds its rows, then its reduced cost. The first columns are the slacks, and so the basis's inverse.
	columns [][]float64
	// rhs holds the basic values, then the objective.
	rhs   []float64
	basis []int
}

func newMasterProblem(models int) *masterProblem {
	m := &masterProblem{rows: models + 1, rhs: make([]float64, models+2)}
	for r := range m.rows {
		column := make([]float64, m.rows+1)
		column[r], m.rhs[r] = 1, 1
		m.columns, m.basis = append(m.columns, column), append(m.basis, r)
	}
	return m
}

func (m *masterProblem) value() float64 { return m.rhs[m.rows] }

// prices returns the dual value of each model's row.
func (m *masterProblem) prices() []float64 {
	out := make([]float64, m.rows-1)
	for j := range out {
		out[j] = max(0, m.columns[j][m.rows])
	}
	return out
}

// weights maps the plans in use, numbered in the order of add, to their weights.
func (m *masterProblem) weights() iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		for r, c := range m.basis {
			if c >= m.rows && m.rhs[r] > 0 && !yield(c-m.rows, m.rhs[r]) {
				return
			}
		}
	}
}

// add offers a plan and optimises again. It reports whether the plan was of use.
func (m *masterProblem) add(level float64, use []float64) bool {
	const mostPivots = 1000
	column := append([]float64(nil), m.columns[m.rows-1]...)
	for j, u := range use {
		for r, v := range m.columns[j] {
			column[r] += u * v
		}
	}
	column[m.rows] -= level
	m.columns = append(m.columns, column)
	pivots := 0
	for pivots < mostPivots && m.improve() {
		pivots++
	}
	return pivots > 0
}

func (m *masterProblem) improve() bool {
	const tiny = 1e-10
	enter, best := -1, -tiny*m.value()
	for c, column := range m.columns {
		if column[m.rows] < best {
			enter, best = c, column[m.rows]
		}
	}
	if enter < 0 {
		return false
	}
	leave, least := -1, math.Inf(1)
	for r, v := range m.columns[enter][:m.rows] {
		if v > tiny && m.rhs[r]/v < least {
			leave, least = r, m.rhs[r]/v
		}
	}
	if leave < 0 {
		return false
	}
	m.pivot(enter, leave)
	return true
}

func (m *masterProblem) pivot(enter, leave int) {
	by := append([]float64(nil), m.columns[enter]...)
	eliminate := func(column []float64) {
		factor := column[leave] / by[leave]
		for r, v := range by {
			column[r] -= factor * v
		}
		column[leave] = factor
	}
	for _, column := range m.columns {
		eliminate(column)
	}
	eliminate(m.rhs)
	m.basis[leave] = enter
}
