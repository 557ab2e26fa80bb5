package placement

import (
	"iter"
	"math"
	"slices"
)

// The weights of the terms of fgd-plus, all of which are in milli. docs/placement.md has the formula.
const (
	weightPacking  = 14
	weightFeeding  = 1.9
	weightBalance  = 1.5
	weightScarcity = 0.45
	weightDraining = 4
	// leastDraining is the weight of draining where no task needs several GPUs.
	leastDraining = 0.01

	// starvedLoss is the part of its worth that a remainder loses if no task that would fit in it
	// finds its CPU and memory on the node.
	starvedLoss = 0.25
	// balanceSlack is how much leaner than the mean the tasks are that a node can count on.
	balanceSlack = 1.2
	// pressureDamping keeps the price of a shape finite when its room runs out.
	pressureDamping = 0.02
)

// plus is fgd-plus. It values a node by what the workload can still get out of it, and the cost of
// a placement is the value that is lost.
type plus struct {
	// uses has the GPU shapes that some node can hold, smallest first, and byModel those of each model.
	uses    []use
	byModel [][]use
	// remainder is the worth of what is left of a GPU.
	remainder [Whole]float64
	// mean is the appetite of the whole workload, tasks without GPUs included.
	mean     appetite
	draining float64
}

// appetite is how much GPU milli one unit of CPU, and one of memory, can feed.
type appetite struct{ perCPU, perMemory float64 }

// trace stands in for an amount of 0, so that a task that needs none is always fed.
const trace = 1e-20

func newAppetite(milli, cpu, memory float64) appetite {
	return appetite{perCPU: milli / max(cpu, trace), perMemory: milli / max(memory, trace)}
}

// larder is a node's free CPU and memory. Neither is quite 0.
type larder struct{ cpu, memory float64 }

func larderOf(r *room) larder {
	const crumb = 1e8 * trace
	return larder{cpu: float64(r.cpu) + crumb, memory: float64(r.memory) + crumb}
}

// fed returns the part of some milli that a node can feed.
func (a appetite) fed(milli float64, l larder) float64 {
	// The built-in min is slower, since it has to mind NaN.
	if most := a.perCPU * l.cpu; most < milli {
		milli = most
	}
	if most := a.perMemory * l.memory; most < milli {
		milli = most
	}
	return milli
}

// use is a shape as fgd-plus sees it.
type use struct {
	// index is the position in plus.uses.
	index       int
	milli, gpus int32
	cpu, memory int64
	appetite
	// count, need and demand are the shape's part of the tasks, of the tasks per milli, and of the milli.
	count, need, demand float64
	// price is the worth of a milli that the shape can use.
	price float64
}

func newPlus(shapes []weighted, inv *inventory) *plus {
	p := &plus{byModel: make([][]use, len(inv.models))}
	var (
		accepts                  [][]bool
		need, milli, cpu, memory float64
	)
	for _, s := range withWholeNodes(coarsen(shapes), inv) {
		ok, size := inv.accepted(s.modelList()), float64(s.milli*s.gpus)
		if !inv.holds(s.shape, ok) {
			continue
		}
		milli, cpu, memory = milli+s.weight*size, cpu+s.weight*float64(s.cpu), memory+s.weight*float64(s.memory)
		if s.gpus == 0 {
			continue
		}
		p.uses, accepts, need = append(p.uses, newUse(len(p.uses), s)), append(accepts, ok), need+s.weight/size
	}
	several := 0.0
	for i := range p.uses {
		u := &p.uses[i]
		u.need, u.demand = u.need/need, u.demand/milli
		if u.gpus > 1 {
			several += u.demand
		}
		for model, ok := range accepts[i] {
			if ok {
				p.byModel[model] = append(p.byModel[model], *u)
			}
		}
	}
	p.mean, p.remainder = newAppetite(balanceSlack*milli, cpu, memory), remainderWorth(fractionsOf(shapes, inv))
	p.draining = leastDraining + weightDraining*several*several
	return p
}

func fractionsOf(shapes []weighted, inv *inventory) *[Whole]float64 {
	var fractions [Whole]float64
	for _, s := range shapes {
		if s.gpus > 0 && s.milli < Whole && inv.holds(s.shape, inv.accepted(s.modelList())) {
			fractions[s.milli] += s.weight
		}
	}
	return &fractions
}

func newUse(index int, s weighted) use {
	size := float64(s.milli * s.gpus)
	return use{
		index: index, milli: int32(s.milli), gpus: int32(s.gpus), cpu: s.cpu, memory: s.memory,
		appetite: newAppetite(size, float64(s.cpu), float64(s.memory)),
		count:    s.weight, need: s.weight / size, demand: s.weight * size,
	}
}

func (u *use) fits(r *room) bool { return u.cpu <= r.cpu && u.memory <= r.memory }

// usable returns what the shape can use of some GPUs that are all large enough for it.
func (u *use) usable(gpus, milli int) float64 {
	if u.gpus > 1 {
		milli = (gpus - gpus%int(u.gpus)) * Whole
	}
	return float64(milli)
}

// repriced returns a copy in which the price of each shape reflects how little of the cluster's free
// room it can use.
func (p *plus) repriced(rooms iter.Seq[*room]) *plus {
	supply := make([]float64, len(p.uses))
	for r := range rooms {
		for gpus := range r.byModel() {
			milli, uses := freeMilli(gpus), p.byModel[gpus[0].model]
			for i := range uses {
				u := &uses[i]
				for len(gpus) > 0 && gpus[0].free < u.milli {
					gpus, milli = gpus[1:], milli-int(gpus[0].free)
				}
				if len(gpus) == 0 {
					break
				}
				if u.fits(r) {
					supply[u.index] += u.usable(len(gpus), milli)
				}
			}
		}
	}
	mean := 1.0
	for i, u := range p.uses {
		mean += u.demand * supply[i]
	}
	priced := *p
	priced.byModel = make([][]use, len(p.byModel))
	for model := range p.byModel {
		uses := slices.Clone(p.byModel[model])
		priced.byModel[model] = uses
		for i := range uses {
			u := &uses[i]
			pressure := mean / (supply[u.index] + pressureDamping*mean)
			u.price = weightFeeding*u.need + weightScarcity*u.demand*(pressure*pressure-1)
		}
	}
	return &priced
}

func (p *plus) value(r *room) float64 {
	value := 0.0
	for gpus := range r.byModel() {
		value += p.valueOfModel(r, gpus)
	}
	return value
}

func (p *plus) valueOfModel(r *room, gpus []slot) float64 {
	uses, l, milli, wholes := p.byModel[gpus[0].model], larderOf(r), freeMilli(gpus), float64(untouched(gpus))
	value := weightBalance*p.mean.fed(float64(milli), l) + Whole*wholes*(weightPacking+p.draining*wholes/float64(r.size))
	// small counts the tasks that are small enough for the GPU at hand, and fit those of them that fit.
	var small, fit float64
	for at, gpu := range gpus {
		for ; len(uses) > 0 && uses[0].milli <= gpu.free; uses = uses[1:] {
			u := &uses[0]
			small += u.count
			if u.fits(r) {
				fit += u.count
				value += u.price * u.fed(u.usable(len(gpus)-at, milli), l)
			}
		}
		if gpu.free == Whole {
			break
		}
		if small > 0 {
			value += weightPacking * p.remainder[gpu.free] * (1 - starvedLoss*(1-fit/small))
		}
		milli -= int(gpu.free)
	}
	return value
}

// cost is rounded, so that ties are left to the caller and not to rounding error.
func (*plus) cost(before, after float64) float64 { return math.Round((before-after)*1024) / 1024 }
