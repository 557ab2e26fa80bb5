package fit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// class is the GPUs on which a group's shares come to the same device blocks. A group has one
// set of blocks, so all its members stay within a class.
type class struct {
	SliceMilli int
	// MemoryMiB is 0 unless a share is sized by memory. UsableMiB is then the least that tasks can
	// have of any of the GPUs, which may differ with the version of NVIDIA's driver.
	MemoryMiB, UsableMiB int
}

// gpuNeeds is what one device block asks for.
type gpuNeeds struct {
	// Count is its number of shares. Each has either Milli or MemoryMiB.
	Count, Milli, MemoryMiB int
	Name                    string
	Constraints             []*api.Constraint
	Converted               bool
	// OurDriver says that our driver runs the block's task.
	OurDriver bool
	// Affinities has only those that come before the placement policy.
	Affinities []*api.Affinity
	// Members is the least that the group can start with. It is set only for a oneModel block.
	Members int
}

func gpuNeedsOf(group *jobspec.Group) []gpuNeeds {
	var blocks []gpuNeeds
	for i, share := range group.Shares {
		if share.Block == i {
			block := gpuNeeds{
				Milli: share.Milli, MemoryMiB: share.MemoryMiB, Name: share.Name, Constraints: share.Constraints, Converted: share.Converted,
				OurDriver: slices.ContainsFunc(group.Source.Tasks, func(t *api.Task) bool { return t.Name == share.Task && t.Driver == names.Driver }),
			}
			if group.FollowsAffinities(share) {
				block.Affinities = share.Affinities
			}
			blocks = append(blocks, block)
		}
		block := &blocks[len(blocks)-1]
		block.Count++
		if block.oneModel() {
			block.Members = cmp.Or(group.Min, group.Count)
		}
	}
	return blocks
}

// oneModel reports whether a block's GPUs must be of one model, as Nomad fills it from one group.
func (n gpuNeeds) oneModel() bool { return n.Converted && n.Count > 1 }

// choice is what a variant keeps a block to.
type choice struct {
	Class class
	// LeastMemoryMiB is the largest share of the group that is sized by memory.
	LeastMemoryMiB int
	// LeastLiking, unless it is nil, is what the affinities that a GPU meets must add up to.
	LeastLiking *float64
	// Model says which of a node's models a oneModel block takes, of those that it has enough of,
	// or is anyModel.
	Model int
	// Fraction says that the block's shares are less than whole GPUs.
	Fraction bool
}

// anyModel is for a group that needs several models of a node to fit at all. Its members share their
// pins, so one of them may then get GPUs of two models.
const anyModel = -1

type variants struct {
	list       []sched.Variant
	sliceMilli []int
}

// variants returns the ways to meet a member's demand for GPUs, and the slice size of each. Those
// on the GPUs that its affinities prefer come first, which is the order of trial.
func (c *Cluster) variants(blocks []gpuNeeds) ([]sched.Variant, []int) {
	if len(blocks) == 0 {
		return nil, nil
	}
	v := remember(c, func() variants {
		var v variants
		largest := slices.MaxFunc(blocks, func(a, b gpuNeeds) int { return a.MemoryMiB - b.MemoryMiB }).MemoryMiB
		for _, likings := range c.likingSteps(blocks) {
			for _, class := range remember(c, func() []class { return c.classesFrom(largest) }, "classes", largest) {
				for _, models := range c.modelChoices(blocks) {
					var variant sched.Variant
					for i, block := range blocks {
						milli := class.milli(block)
						share := sched.Share{Milli: milli, GPUs: c.gpuFilter(block, choice{class, largest, likings[i], models[i], milli < names.WholeGPU})}
						variant.Shares = append(variant.Shares, slices.Repeat([]sched.Share{share}, block.Count)...)
					}
					v.list, v.sliceMilli = append(v.list, variant), append(v.sliceMilli, class.SliceMilli)
				}
			}
		}
		return v
	}, "variants", blocks)
	return v.list, v.sliceMilli
}

// likingSteps returns a LeastLiking for each block, step by step from the best GPUs to any.
func (c *Cluster) likingSteps(blocks []gpuNeeds) [][]*float64 {
	const mostSteps = 3
	var steps [][]*float64
	for i, block := range blocks {
		if len(block.Affinities) == 0 {
			continue
		}
		found := map[float64]bool{}
		for _, node := range c.Nodes {
			suitable, _ := c.suitable(block, 0, node)
			for _, d := range suitable {
				found[c.liking(block.Affinities, d)] = true
			}
		}
		likings := slices.Sorted(maps.Keys(found))
		slices.Reverse(likings)
		for step := range min(len(likings)-1, mostSteps) {
			if step == len(steps) {
				steps = append(steps, make([]*float64, len(blocks)))
			}
			steps[step][i] = &likings[step]
		}
	}
	return append(steps, make([]*float64, len(blocks)))
}

// modelChoices returns the combinations of a Model for each block. There are several only where a
// node has several models.
func (c *Cluster) modelChoices(blocks []gpuNeeds) [][]int {
	const mostChoices = 16
	choices := [][]int{make([]int, len(blocks))}
	for i, block := range blocks {
		if !block.oneModel() {
			continue
		}
		further := c.furtherModels(block)
		for _, earlier := range slices.Clone(choices) {
			for _, model := range further[:min(len(further), mostChoices-len(choices))] {
				next := slices.Clone(earlier)
				next[i] = model
				choices = append(choices, next)
			}
		}
	}
	return choices
}

// furtherModels returns the choices of a Model, other than 0, that a oneModel block has.
func (c *Cluster) furtherModels(block gpuNeeds) []int {
	models := 1
	for _, node := range c.Nodes {
		suitable, _ := c.suitable(block, 0, node)
		models = max(models, len(plentifulModels(suitable, block.Count)))
	}
	if models == 1 {
		return nil
	}
	var further []int
	most := 0
	for model := range models {
		members := 0
		for _, node := range c.Nodes {
			suitable, _ := c.suitable(block, 0, node)
			members += len(ofModel(suitable, block.Count, model)) / block.Count
		}
		most, further = max(most, members), append(further, model)
	}
	if most < block.Members {
		return []int{anyModel}
	}
	return further[1:]
}

// classesFrom returns those of the GPUs that are large enough, and always at least one.
func (c *Cluster) classesFrom(largest int) []class {
	var found []class
	for _, node := range c.Nodes {
		for _, gpu := range node.GPUs {
			if gpu.MemoryMiB < largest {
				continue
			}
			switch i := slices.IndexFunc(found, func(k class) bool { return k.has(&gpu) }); {
			case i >= 0:
				found[i].UsableMiB = min(found[i].UsableMiB, gpu.UsableMiB)
			case largest > 0:
				found = append(found, class{gpu.SliceMilli, gpu.MemoryMiB, gpu.UsableMiB})
			default:
				found = append(found, class{SliceMilli: gpu.SliceMilli})
			}
		}
	}
	if len(found) == 0 {
		return []class{{1, largest, largest}}
	}
	return slices.SortedFunc(slices.Values(found), func(a, b class) int {
		return cmp.Or(a.SliceMilli-b.SliceMilli, a.MemoryMiB-b.MemoryMiB)
	})
}

func (k class) has(gpu *nomad.GPU) bool {
	return gpu.SliceMilli == k.SliceMilli && (k.MemoryMiB == 0 || gpu.MemoryMiB == k.MemoryMiB)
}

// milli rounds a share up to whole slices.
func (k class) milli(share gpuNeeds) int {
	milli := share.Milli
	if share.MemoryMiB > 0 {
		// Whoever asks for a GPU's nominal size means all of it.
		milli = min((share.MemoryMiB*names.WholeGPU+k.UsableMiB-1)/k.UsableMiB, names.WholeGPU)
	}
	return (milli + k.SliceMilli - 1) / k.SliceMilli * k.SliceMilli
}

// Models returns the cluster's GPU models, sorted.
func (c *Cluster) Models() []string {
	return remember(c, func() []string {
		models := map[string]bool{}
		for _, node := range c.Nodes {
			for _, gpu := range node.GPUs {
				models[gpu.Model] = true
			}
		}
		return slices.Sorted(maps.Keys(models))
	}, "models")
}
