// Package maxmin computes Gavel's max-min fair shares of time on several GPU models
// (Narayanan et al., OSDI 2020). It is pure.
package maxmin

import (
	"slices"
	"sort"
)

// Class is a number of jobs that are alike, and so get the same shares.
type Class struct {
	Jobs int
	// GPUs is what one job holds while it runs.
	GPUs   int
	Weight float64
	// Speed is a job's throughput on each model, and 0 where it can't run.
	// It must be positive on some model that has GPUs.
	Speed []float64
}

const (
	// tolerance is the relative error below which two levels count as equal.
	tolerance = 1e-6
	// negligibleGPUs is a number of GPUs too small to hand out.
	negligibleGPUs = 1e-5
)

// Shares returns, for each class and model, the share of time that a job spends on that model.
// A job's shares sum to at most 1, and no model is booked past its GPUs.
//
// The shares maximise the lowest level, a job's level being its GPUs × its throughput ÷
// (its weight × its throughput when its time is split as the cluster's GPUs are). What that
// leaves over then lifts the lowest of the jobs that can still gain, and so on. A job that
// has stopped rising keeps its models, even where another would be as fast for it.
func Shares(classes []Class, gpus []float64) [][]float64 {
	shares := make([][]float64, len(classes))
	f := waterFilling{room: slices.Clone(gpus)}
	for i, c := range classes {
		shares[i] = make([]float64, len(gpus))
		f.rising = append(f.rising, claim{float64(c.Jobs * c.GPUs), levels(c, gpus), shares[i]})
	}
	// A pass ends when one more model is full.
	for range len(gpus) + 1 {
		if len(f.rising) == 0 {
			break
		}
		f.raise()
		if f.level >= ceilings(f.rising, f.room)[0]*(1-tolerance) {
			f.settleAtCeilings()
			f.raise()
		}
		f.settleBlocked()
	}
	return shares
}

// levels gives the level that a job reaches with all of its time on each model.
func levels(c Class, gpus []float64) []float64 {
	var total, proportional float64
	for j, n := range gpus {
		total += n
		proportional += n * c.Speed[j]
	}
	out := make([]float64, len(gpus))
	for j, speed := range c.Speed {
		out[j] = float64(c.GPUs) * speed * total / (c.Weight * proportional)
	}
	return out
}

// claim is a class as the solver sees it.
type claim struct {
	// gpus is what all jobs of the class hold while they run.
	gpus float64
	// levelByModel is the level that a job reaches with all of its time on each model.
	levelByModel []float64
	// share is the class's row of the result of Shares.
	share []float64
}

// ceiling is the highest level that the claim can reach on the models that have room.
func (c claim) ceiling(room []float64) float64 {
	best := 0.0
	for j, y := range c.levelByModel {
		if room[j] > negligibleGPUs {
			best = max(best, y)
		}
	}
	return best
}

func ceilings(claims []claim, room []float64) []float64 {
	out := make([]float64, len(claims))
	for i, c := range claims {
		out[i] = c.ceiling(room)
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// waterFilling raises the level of all claims together, and settles those that can rise no further.
// Every rising claim has reached level, and room is the GPUs of each model that the settled ones leave.
type waterFilling struct {
	rising []claim
	room   []float64
	level  float64
	// prices are those of the last raise.
	prices []float64
}

func (f *waterFilling) raise() {
	if len(f.rising) == 0 {
		return
	}
	s := solve(f.rising, f.room, 0)
	f.prices = s.prices
	if s.level > f.level*(1-tolerance) {
		f.adopt(s, s.level)
	}
}

func (f *waterFilling) adopt(s solution, level float64) {
	f.level = level
	for i, c := range f.rising {
		copy(c.share, s.shares[i*len(f.room):])
	}
}

// settleAtCeilings lifts the level past as many ceilings as it can, and settles the claims that stop at theirs.
func (f *waterFilling) settleAtCeilings() {
	allCeilings, room := ceilings(f.rising, f.room), slices.Clone(f.room)
	sort.Search(len(allCeilings)-1, func(i int) bool {
		s := solve(f.scaledTo(allCeilings[i+1]), room, 1-tolerance)
		if s.level < 1-tolerance {
			return true
		}
		f.adopt(s, allCeilings[i+1]*s.level)
		return false
	})
	f.settle(func(c claim) bool { return c.ceiling(room)*(1-2*tolerance) <= f.level })
}

// scaledTo rescales the claims so that 1 stands for the level, or for a claim's ceiling if that is lower.
func (f *waterFilling) scaledTo(level float64) []claim {
	out := make([]claim, len(f.rising))
	for i, c := range f.rising {
		aim := min(level, c.ceiling(f.room))
		out[i] = claim{gpus: c.gpus, levelByModel: slices.Clone(c.levelByModel)}
		for j := range c.levelByModel {
			out[i].levelByModel[j] /= aim
		}
	}
	return out
}

// settleBlocked settles the claims that can't rise without a model that holds the level down.
func (f *waterFilling) settleBlocked() {
	spareRoom := slices.Clone(f.room)
	for j, price := range f.prices {
		if price > f.level*tolerance {
			spareRoom[j] = 0
		}
	}
	f.settle(func(c claim) bool { return c.ceiling(spareRoom)*(1-tolerance) <= f.level })
}

func (f *waterFilling) settle(done func(claim) bool) {
	f.rising = slices.DeleteFunc(f.rising, func(c claim) bool {
		if !done(c) {
			return false
		}
		c.takeFrom(f.room)
		return true
	})
}

func (c claim) takeFrom(room []float64) {
	for j, x := range c.share {
		room[j] -= c.gpus * x
	}
}
