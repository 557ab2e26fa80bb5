package fit

import (
	"fmt"
	"maps"
	"slices"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// gpuFilter returns the GPUs that a block may have in one variant, or nil if every GPU will do.
func (c *Cluster) gpuFilter(block gpuNeeds, chosen choice) *sched.GPUFilter {
	block.Milli, block.MemoryMiB, block.Members = 0, 0, 0 // Shares and groups of all sizes can have the same filter.
	if !chosen.Fraction || !c.restrictsFractions() {
		block.OurDriver, chosen.Fraction = false, false
	}
	return remember(c, func() *sched.GPUFilter {
		f := &sched.GPUFilter{Mask: make([]uint64, len(c.Nodes)), Cause: make([]uint16, len(c.Nodes))}
		all, passing := true, map[string]bool{}
		for n, node := range c.Nodes {
			devices, cause := c.chosen(block, chosen, node)
			all = all && len(devices) == len(node.GPUs)
			if cause != "" {
				f.Cause[n] = causeNumber(&f.Causes, cause)
			}
			for _, d := range devices {
				f.Mask[n] |= 1 << node.GPUIndex(d.UUID)
				passing[d.Model] = true
			}
		}
		if all {
			return nil
		}
		if len(passing) < len(c.Models()) {
			f.Models = slices.Sorted(maps.Keys(passing))
		}
		return f
	}, "gpus", block, chosen)
}

// suitable returns the GPUs of a node that a block accepts. If what it asks leaves too few for one
// member, it returns none, and the cause in words that read well after a number of nodes.
func (c *Cluster) suitable(block gpuNeeds, leastMemoryMiB int, node *nomad.Node) ([]device, string) {
	devices := make([]device, len(node.GPUs))
	for i := range devices {
		devices[i] = device{&node.GPUs[i], node, block.Converted}
	}
	// leavesTooFew keeps the GPUs that pass a test.
	leavesTooFew := func(passes func(device) bool) bool {
		before := len(devices)
		devices = slices.DeleteFunc(devices, func(d device) bool { return !passes(d) })
		return len(devices) < min(before, block.Count)
	}
	lack := func(what string) string {
		if block.Count > 1 {
			return fmt.Sprintf("without %d GPUs %s", block.Count, what)
		}
		return "without a GPU " + what
	}
	if leavesTooFew(func(d device) bool { return block.Name == "" || block.Name == d.Model || block.Name == d.UUID }) {
		return nil, lack(fmt.Sprintf("named %.80q", block.Name))
	}
	if leavesTooFew(func(d device) bool { return d.MemoryMiB >= leastMemoryMiB }) {
		return nil, fmt.Sprintf("with GPUs smaller than %d MiB", leastMemoryMiB)
	}
	for _, k := range block.Constraints {
		if leavesTooFew(func(d device) bool { return c.meets(k, d) }) {
			return nil, "with GPUs excluded by " + constraintText(k)
		}
	}
	return devices, ""
}

// chosen narrows the suitable GPUs of a node to those of one variant.
func (c *Cluster) chosen(block gpuNeeds, chosen choice, node *nomad.Node) ([]device, string) {
	devices, cause := c.suitable(block, chosen.LeastMemoryMiB, node)
	if chosen.Fraction && cause == "" {
		devices, cause = sharable(devices, block, node)
	}
	devices = slices.DeleteFunc(devices, func(d device) bool { return !chosen.Class.has(d.GPU) })
	if chosen.LeastLiking != nil && len(devices) > 0 {
		devices = slices.DeleteFunc(devices, func(d device) bool { return c.liking(block.Affinities, d) < *chosen.LeastLiking })
		if len(devices) == 0 {
			// A reason is about this variant only if the one with all GPUs holds no more members.
			return nil, "short of room, on GPUs that it doesn't prefer"
		}
	}
	if !block.oneModel() || len(devices) < block.Count {
		return devices, cause
	}
	if devices = ofModel(devices, block.Count, chosen.Model); len(devices) == 0 {
		return nil, fmt.Sprintf("without %d GPUs of one model", block.Count)
	}
	return devices, ""
}

// sharable keeps the GPUs on which a block may have a fraction, and says why if that leaves any out.
// A GPU in exclusive mode allows one CUDA context, and only under MPS can tasks share that.
func sharable(devices []device, block gpuNeeds, node *nomad.Node) ([]device, string) {
	mps := node.Attributes[names.NodeAttrMPS] == "true"
	if block.OurDriver && mpsIsDown(node) {
		return nil, "whose MPS daemon is down, so that fractions can't start"
	}
	if mps && block.OurDriver {
		return devices, ""
	}
	before := len(devices)
	devices = slices.DeleteFunc(devices, func(d device) bool { return d.Exclusive() })
	switch {
	case len(devices) == before:
		return devices, ""
	case mps:
		return devices, "with GPUs in exclusive compute mode, which take fractions only under the caravan driver's MPS"
	}
	return devices, "with GPUs in exclusive compute mode, which take no fractions without MPS"
}

func mpsIsDown(node *nomad.Node) bool { return node.Attributes[names.NodeAttrMPSDown] == "true" }

// restrictsFractions reports whether sharable leaves out any GPU of the cluster.
func (c *Cluster) restrictsFractions() bool {
	return remember(c, func() bool {
		return slices.ContainsFunc(c.Nodes, func(node *nomad.Node) bool {
			return mpsIsDown(node) || slices.ContainsFunc(node.GPUs, func(gpu nomad.GPU) bool { return gpu.Exclusive() })
		})
	}, "exclusive")
}

// ofModel keeps those of a node's GPUs that a choice's Model names.
func ofModel(devices []device, count, model int) []device {
	models := plentifulModels(devices, count)
	if model != anyModel && len(models) > 0 {
		models = []string{models[min(model, len(models)-1)]}
	}
	return slices.DeleteFunc(devices, func(d device) bool { return !slices.Contains(models, d.Model) })
}

// plentifulModels returns the models of which there are at least count, sorted.
func plentifulModels(devices []device, count int) []string {
	counts := map[string]int{}
	for _, d := range devices {
		counts[d.Model]++
	}
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n < count })
	return slices.Sorted(maps.Keys(counts))
}
