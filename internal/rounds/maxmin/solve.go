package maxmin

import (
	"cmp"
	"math"
	"slices"
)

// solution lifts every claim to level. It holds the shares claim by claim.
type solution struct {
	level  float64
	shares []float64
	// prices says how much of the level is due to each model's room. It is 0 for one with room to spare.
	prices []float64
}

// solve finds the highest level that all claims reach together within room. It gives up early
// once it has proved that the level stays below need.
//
// The linear program has two rows for each claim, but only the models' rows tie the claims
// together. So it is decomposed (Dantzig and Wolfe, 1960): at given prices for the models, the
// most profitable plan takes one sort to find, and a small master problem mixes the plans found so far
// and sets new prices. Each plan also bounds the optimum from above, which tells when to stop.
func solve(claims []claim, room []float64, need float64) solution {
	const gap, mostPlans = 1e-8, 5000
	m := pricingProblem{claims: claims, room: room, lowestCeiling: math.Inf(1)}
	for _, c := range claims {
		m.lowestCeiling = min(m.lowestCeiling, c.ceiling(room))
	}
	master := newMasterProblem(len(room))
	var plans []solution
	for bound := m.lowestCeiling; len(plans) < mostPlans; {
		prices := master.prices()
		plan, use := m.bestPlan(prices)
		upperBound := plan.level
		for j, p := range prices {
			upperBound += p * (1 - use[j])
		}
		bound = min(bound, upperBound)
		if bound < need || bound-master.value() <= gap*bound || !master.add(plan.level, use) {
			break
		}
		plans = append(plans, plan)
	}
	out := solution{shares: make([]float64, len(claims)*len(room)), prices: master.prices()}
	for p, weight := range master.weights() {
		out.level += weight * plans[p].level
		for i, x := range plans[p].shares {
			out.shares[i] += weight * x
		}
	}
	return out
}

// pricingProblem finds the best plan at given prices. A price is that of all of a model's room.
type pricingProblem struct {
	claims []claim
	room   []float64
	// lowestCeiling is the lowest ceiling of any claim.
	lowestCeiling float64

	segments    []segment
	breakpoints []breakpoint
}

// segment is one piece of a claim's cost as a function of its level. Between the levels low and high, its
// time moves from one model to another. from is -1 for idle time.
type segment struct {
	claim, from, to int
	low, high       float64
}

// breakpoint is a level above which the cost of raising all claims grows faster, by the slope extra.
type breakpoint struct{ level, extra float64 }

// bestPlan maximises level minus cost. It also returns the part of each model's room in use.
func (m *pricingProblem) bestPlan(prices []float64) (solution, []float64) {
	m.segments, m.breakpoints = m.segments[:0], append(m.breakpoints[:0], breakpoint{})
	for i := range m.claims {
		m.addConvexHull(i, prices)
	}
	slices.SortFunc(m.breakpoints, func(a, b breakpoint) int { return cmp.Compare(a.level, b.level) })
	level, slope := m.lowestCeiling, 0.0
	for _, k := range m.breakpoints {
		slope += k.extra
		if slope > 1 {
			level = k.level
			break
		}
	}
	models := len(m.room)
	shares, use := make([]float64, len(m.claims)*models), make([]float64, models)
	spend := func(claim, model int, time float64) {
		if model >= 0 {
			shares[claim*models+model] = time
			use[model] += time * m.claims[claim].gpus / m.room[model]
		}
	}
	for _, l := range m.segments {
		if l.low < level && level <= l.high {
			along := (level - l.low) / (l.high - l.low)
			spend(l.claim, l.from, 1-along)
			spend(l.claim, l.to, along)
		}
	}
	return solution{level: level, shares: shares}, use
}

// addConvexHull records the lower convex hull of a claim's (level, cost) points, from the origin up to lowestCeiling.
func (m *pricingProblem) addConvexHull(i int, prices []float64) {
	c := m.claims[i]
	at, level, cost, slope := -1, 0.0, 0.0, 0.0
	for level < m.lowestCeiling {
		next, least := -1, math.Inf(1)
		for j, y := range c.levelByModel {
			if y <= level || m.room[j] <= negligibleGPUs {
				continue
			}
			if s := (c.gpus*prices[j]/m.room[j] - cost) / (y - level); s < least {
				next, least = j, s
			}
		}
		m.segments = append(m.segments, segment{i, at, next, level, c.levelByModel[next]})
		if at < 0 {
			m.breakpoints[0].extra += least
		} else {
			m.breakpoints = append(m.breakpoints, breakpoint{level, least - slope})
		}
		at, level, cost, slope = next, c.levelByModel[next], c.gpus*prices[next]/m.room[next], least
	}
}
