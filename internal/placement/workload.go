package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	// maxShapes bounds a workload. Past it, the rarest shape is merged into its nearest.
	maxShapes = 512
	// halfLife is the number of arrivals after which a task counts half.
	halfLife = 4096
	// modelSeparator joins the models of a shape.
	modelSeparator = "\n"
)

// shape is a task whose shares are all alike: no GPU, one fraction, or whole GPUs.
type shape struct {
	cpu, memory int64
	milli, gpus int
	// models is sorted and joined, or "" for any.
	models string
}

func (s shape) modelList() []string {
	if s.models == "" {
		return nil
	}
	return strings.Split(s.models, modelSeparator)
}

func compareShapes(a, b shape) int {
	return cmp.Or(cmp.Compare(a.milli, b.milli), cmp.Compare(a.gpus, b.gpus),
		cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory), cmp.Compare(a.models, b.models))
}

type weightedShape struct {
	shape
	weight float64
}

func heaviestFirst(a, b weightedShape) int {
	return cmp.Or(cmp.Compare(b.weight, a.weight), compareShapes(a.shape, b.shape))
}

// Workload is how often each shape of task arrives. Its size is bounded, and its zero value is
// empty. It is stored as JSON.
type Workload struct {
	shapes []weightedShape
	index  map[shape]int
	// arrivals counts all tasks ever added, and sinceDecay those since the weights last decayed.
	arrivals, sinceDecay int
}

// Clone returns a copy, which is empty for nil.
func (w *Workload) Clone() *Workload {
	if w == nil {
		return &Workload{}
	}
	return &Workload{shapes: slices.Clone(w.shapes), index: maps.Clone(w.index), arrivals: w.arrivals, sinceDecay: w.sinceDecay}
}

// Add counts tasks. One with unlike shares counts as one task for its whole GPUs and one for each
// fraction, which divide its CPU and memory as they do its milli.
func (w *Workload) Add(task Task, count int) {
	if count <= 0 {
		return
	}
	w.arrivals += count
	cpu, memory := max(task.CPU, 0), max(task.Memory, 0)
	if len(task.Shares) == 0 {
		w.add(shape{cpu: cpu, memory: memory}, float64(count))
		return
	}
	models := strings.Join(slices.Compact(slices.Sorted(slices.Values(task.Models))), modelSeparator)
	add := func(milli, gpus int) {
		part := min(float64(milli*gpus)/float64(max(task.Milli(), 1)), 1)
		w.add(shape{cpu: int64(part * float64(cpu)), memory: int64(part * float64(memory)), milli: milli, gpus: gpus, models: models}, float64(count))
	}
	wholes := 0
	for _, milli := range task.Shares {
		if milli >= Whole {
			wholes++
		} else {
			add(max(milli, 1), 1)
		}
	}
	if wholes > 0 && wholes <= MaxGPUs {
		add(Whole, wholes)
	}
}

func (w *Workload) add(s shape, weight float64) {
	if at, known := w.index[s]; known {
		w.shapes[at].weight += weight
		return
	}
	if w.index == nil {
		w.index = map[shape]int{}
	}
	at := len(w.shapes)
	if at < maxShapes {
		w.shapes = append(w.shapes, weightedShape{})
	} else {
		at = w.mergeRarest()
	}
	w.shapes[at], w.index[s] = weightedShape{s, weight}, at
}

// mergeRarest adds the weight of the rarest shape to the one most like it, and returns the position
// that this frees.
func (w *Workload) mergeRarest() int {
	rarest := 0
	for i, s := range w.shapes {
		if s.weight < w.shapes[rarest].weight {
			rarest = i
		}
	}
	gone, nearest, least := w.shapes[rarest], 0, math.Inf(1)
	for i, s := range w.shapes {
		if d := distance(gone.shape, s.shape); i != rarest && d < least {
			nearest, least = i, d
		}
	}
	w.shapes[nearest].weight += gone.weight
	delete(w.index, gone.shape)
	return rarest
}

// distance says how unlike two shapes are. GPU demand and models count for more than CPU and memory.
func distance(a, b shape) float64 {
	apart := func(x, y int64) float64 { return math.Abs(float64(x)-float64(y)) / (float64(x) + float64(y) + 1) }
	d := 16*apart(int64(a.milli*a.gpus), int64(b.milli*b.gpus)) + apart(a.cpu, b.cpu) + apart(a.memory, b.memory)
	if a.models != b.models {
		d++
	}
	return d
}

// decay ages the workload by some arrivals, in steps, so that most arrivals cost nothing.
func (w *Workload) decay(arrivals int) {
	w.sinceDecay += arrivals
	if w.sinceDecay < halfLife/16 {
		return
	}
	factor := math.Exp2(-float64(w.sinceDecay) / halfLife)
	w.sinceDecay = 0
	old := w.shapes
	w.shapes, w.index = nil, nil
	for _, s := range old {
		// A shape that came once is forgotten after five half-lives.
		if weight := s.weight * factor; weight > 1.0/32 {
			w.add(s.shape, weight)
		}
	}
}

// distribution returns the shapes in the order of compareShapes.
func (w *Workload) distribution() []weightedShape {
	return slices.SortedFunc(slices.Values(w.shapes), func(a, b weightedShape) int { return compareShapes(a.shape, b.shape) })
}
