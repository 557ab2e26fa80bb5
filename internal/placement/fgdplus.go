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

	// hostShortageLoss is the part of its value that a remainder loses if no task that would fit in it
	// finds its CPU and memory on the node.
	hostShortageLoss = 0.25
	// balanceSlack lets a node count on tasks that need this many times less CPU and memory than the mean.
	balanceSlack = 1.2
	// pressureDamping keeps the price of a shape finite when its room runs out.
	pressureDamping = 0.02
)

// fgdPlus is the policy fgd-plus. It values a node by what the workload can still get out of
// it, and the cost of a placement is the value that is lost.
type fgdPlus struct {
	// expected has the GPU shapes that some node can hold, smallest first. byModel has those that accept
	// each model.
	expected []expectedShape
	byModel  [][]expectedShape
	// remainder is the value of a partly booked GPU, by its free milli.
	remainder [Whole]float64
	// mean is that of the whole workload, tasks without GPUs included.
	mean milliPerHostResource
	// draining is the weight of that term, which grows with the demand for several GPUs at once.
	draining float64
}

// milliPerHostResource is how much GPU milli some tasks take for each unit of CPU, and of memory.
type milliPerHostResource struct{ perCPU, perMemory float64 }

// almostNoNeed stands in for a need of 0, so that nothing is divided by 0.
const almostNoNeed = 1e-20

func newMilliPerHostResource(milli, cpu, memory float64) milliPerHostResource {
	return milliPerHostResource{perCPU: milli / max(cpu, almostNoNeed), perMemory: milli / max(memory, almostNoNeed)}
}

// hostResources is a node's free CPU and memory. Each is a little above 0, which is plenty for a task
// with almostNoNeed.
type hostResources struct{ cpu, memory float64 }

func hostResourcesOf(r *profile) hostResources {
	const almostNoneFree = 1e8 * almostNoNeed
	return hostResources{cpu: float64(r.cpu) + almostNoneFree, memory: float64(r.memory) + almostNoneFree}
}

// limitByHost returns the part of some milli for which a node also has the CPU and memory.
func (a milliPerHostResource) limitByHost(milli float64, host hostResources) float64 {
	// The built-in min is slower, since it has to handle NaN.
	if most := a.perCPU * host.cpu; most < milli {
		milli = most
	}
	if most := a.perMemory * host.memory; most < milli {
		milli = most
	}
	return milli
}

// expectedShape is a shape of the workload, with what fgd-plus has worked out about it.
type expectedShape struct {
	// index is the position in fgdPlus.expected.
	index       int
	milli, gpus int32
	cpu, memory int64
	milliPerHostResource
	// count is the shape's weight in the workload. need is that weight per milli, and demand is that
	// weight times the milli. Each of those two adds up to 1 over all shapes.
	count, need, demand float64
	// price is the value of a milli that the shape can use.
	price float64
}

func newFGDPlus(shapes []weightedShape, inv *inventory) *fgdPlus {
	p := &fgdPlus{byModel: make([][]expectedShape, len(inv.models))}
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
		p.expected, accepts, need = append(p.expected, newExpectedShape(len(p.expected), s)), append(accepts, ok), need+s.weight/size
	}
	// several is the part of the demand that comes from tasks of several GPUs.
	several := 0.0
	for i := range p.expected {
		s := &p.expected[i]
		s.need, s.demand = s.need/need, s.demand/milli
		if s.gpus > 1 {
			several += s.demand
		}
		for model, ok := range accepts[i] {
			if ok {
				p.byModel[model] = append(p.byModel[model], *s)
			}
		}
	}
	p.mean, p.remainder = newMilliPerHostResource(balanceSlack*milli, cpu, memory), remainderValues(fractionsOf(shapes, inv))
	p.draining = leastDraining + weightDraining*several*several
	return p
}

// fractionsOf returns the weight of each size of fraction, among the shapes that some node can hold.
func fractionsOf(shapes []weightedShape, inv *inventory) *[Whole]float64 {
	var fractions [Whole]float64
	for _, s := range shapes {
		if s.gpus > 0 && s.milli < Whole && inv.holds(s.shape, inv.accepted(s.modelList())) {
			fractions[s.milli] += s.weight
		}
	}
	return &fractions
}

func newExpectedShape(index int, s weightedShape) expectedShape {
	size := float64(s.milli * s.gpus)
	return expectedShape{
		index: index, milli: int32(s.milli), gpus: int32(s.gpus), cpu: s.cpu, memory: s.memory,
		milliPerHostResource: newMilliPerHostResource(size, float64(s.cpu), float64(s.memory)),
		count:                s.weight, need: s.weight / size, demand: s.weight * size,
	}
}

func (s *expectedShape) fits(r *profile) bool { return s.cpu <= r.cpu && s.memory <= r.memory }

// usable returns the milli that the shape can use of some GPUs, each of which has enough free for it.
func (s *expectedShape) usable(gpus, milli int) float64 {
	if s.gpus > 1 {
		milli = (gpus - gpus%int(s.gpus)) * Whole
	}
	return float64(milli)
}

// repriced returns a copy in which the price of each shape reflects how little of the cluster's free
// room it can use.
func (p *fgdPlus) repriced(rooms iter.Seq[*profile]) *fgdPlus {
	supply := make([]float64, len(p.expected))
	for r := range rooms {
		for gpus := range r.byModel() {
			milli, expected := freeMilli(gpus), p.byModel[gpus[0].model]
			for i := range expected {
				s := &expected[i]
				for len(gpus) > 0 && gpus[0].free < s.milli {
					gpus, milli = gpus[1:], milli-int(gpus[0].free)
				}
				if len(gpus) == 0 {
					break
				}
				if s.fits(r) {
					supply[s.index] += s.usable(len(gpus), milli)
				}
			}
		}
	}
	mean := 1.0
	for i, s := range p.expected {
		mean += s.demand * supply[i]
	}
	priced := *p
	priced.byModel = make([][]expectedShape, len(p.byModel))
	for model := range p.byModel {
		expected := slices.Clone(p.byModel[model])
		priced.byModel[model] = expected
		for i := range expected {
			s := &expected[i]
			pressure := mean / (supply[s.index] + pressureDamping*mean)
			s.price = weightFeeding*s.need + weightScarcity*s.demand*(pressure*pressure-1)
		}
	}
	return &priced
}

func (p *fgdPlus) value(r *profile) float64 {
	value := 0.0
	for gpus := range r.byModel() {
		value += p.valueOfModel(r, gpus)
	}
	return value
}

func (p *fgdPlus) valueOfModel(r *profile, gpus []freeGPU) float64 {
	expected, host, milli, wholes := p.byModel[gpus[0].model], hostResourcesOf(r), freeMilli(gpus), float64(untouched(gpus))
	value := weightBalance*p.mean.limitByHost(float64(milli), host) + Whole*wholes*(weightPacking+p.draining*wholes/float64(r.size))
	// small counts the tasks that are small enough for the GPU at hand, and fit those of them for which
	// the node also has the CPU and memory.
	var small, fit float64
	for at, gpu := range gpus {
		for ; len(expected) > 0 && expected[0].milli <= gpu.free; expected = expected[1:] {
			s := &expected[0]
			small += s.count
			if s.fits(r) {
				fit += s.count
				value += s.price * s.limitByHost(s.usable(len(gpus)-at, milli), host)
			}
		}
		if gpu.free == Whole {
			break
		}
		if small > 0 {
			value += weightPacking * p.remainder[gpu.free] * (1 - hostShortageLoss*(1-fit/small))
		}
		milli -= int(gpu.free)
	}
	return value
}

// cost is rounded, so that ties are left to the caller and not to rounding error.
func (*fgdPlus) cost(before, after float64) float64 { return math.Round((before-after)*1024) / 1024 }
