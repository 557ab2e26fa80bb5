package plot

import (
	"math"
	"strconv"
)

// axis maps values to positions. Its ends are multiples of a round step.
type axis struct {
	// low, high and step are values. from and to are the positions of low and high.
	low, high, step float64
	from, to        float64
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func newAxis(values []float64, from, to float64) axis {
	low, high := math.Inf(1), math.Inf(-1)
	for _, v := range values {
		if finite(v) {
			low, high = min(low, v), max(high, v)
		}
	}
	if low > high {
		low, high = 0, 1
	}
	if high-low <= math.Abs(high)*1e-9 {
		high = low + max(math.Abs(low)/10, 1)
	}
	const mostSteps = 7
	power := math.Pow(10, math.Floor(math.Log10((high-low)/mostSteps)))
	step := power
	for _, factor := range []float64{2, 5, 10} {
		if step*mostSteps < high-low {
			step = power * factor
		}
	}
	return axis{low: math.Floor(low/step) * step, high: math.Ceil(high/step) * step, step: step, from: from, to: to}
}

func (a axis) at(v float64) float64 { return a.from + (v-a.low)/(a.high-a.low)*(a.to-a.from) }

func (a axis) ticks() []float64 {
	var ticks []float64
	for i := range int(math.Round((a.high-a.low)/a.step)) + 1 {
		ticks = append(ticks, a.low+float64(i)*a.step)
	}
	return ticks
}

func (a axis) label(v float64) string {
	if a.step >= 1e5 {
		return strconv.FormatFloat(v, 'g', 4, 64)
	}
	return strconv.FormatFloat(v, 'f', max(0, -int(math.Floor(math.Log10(a.step)+1e-9))), 64)
}
