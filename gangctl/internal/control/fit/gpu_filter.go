package fit

import (
	"fmt"
	"maps"
	"slices"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// gpuFilter returns the GPUs that a block may have in one variant, or nil if it may have any.
func (c *Cluster) gpuFilter(block deviceBlock, r restriction) *sched.GPUFilter {
	// What makes no difference is cleared, so that shares and groups of all sizes get the same filter.
	block.Milli, block.MemoryMiB, block.MinMembers = 0, 0, 0
	if !r.Fraction || !c.restrictsFractions() {
		block.UnderOurDriver, r.Fraction = false, false
	}
	return cached(c, keyOf("GPU filter", block, r), func() *sched.GPUFilter {
		filter := &sched.GPUFilter{Mask: make([]uint64, len(c.Nodes)), Cause: make([]uint16, len(c.Nodes))}
		allPass, passingModels := true, map[string]bool{}
		for i, node := range c.Nodes {
			devices, cause := c.restrictedGPUs(block, r, node)
			allPass = allPass && len(devices) == len(node.GPUs)
			if cause != "" {
				filter.Cause[i] = addCause(&filter.Causes, cause)
			}
			for _, d := range devices {
				filter.Mask[i] |= 1 << node.GPUIndex(d.UUID)
				passingModels[d.Model] = true
			}
		}
		if allPass {
			return nil
		}
		if len(passingModels) < len(c.Models()) {
			filter.Models = slices.Sorted(maps.Keys(passingModels))
		}
		return filter
	})
}

// acceptedGPUs returns the GPUs of a node that have a block's name, enough memory, and meet its
// constraints. If one of those tests leaves too few for a member, it returns no GPUs and a cause.
func (c *Cluster) acceptedGPUs(block deviceBlock, minMemoryMiB int, node *nomad.Node) (devices []device, cause string) {
	devices = make([]device, len(node.GPUs))
	for i := range devices {
		devices[i] = device{&node.GPUs[i], node, block.ForNvidiaPlugin}
	}
	// A node that has too few GPUs in any case is not blamed on a test that all of them pass.
	needed := min(len(devices), block.Count)

	devices = keep(devices, func(d device) bool { return block.Name == "" || block.Name == d.Model || block.Name == d.UUID })
	if len(devices) < needed {
		if block.Count > 1 {
			return nil, fmt.Sprintf("without %d GPUs named %.80q", block.Count, block.Name)
		}
		return nil, fmt.Sprintf("without a GPU named %.80q", block.Name)
	}
	devices = keep(devices, func(d device) bool { return d.MemoryMiB >= minMemoryMiB })
	if len(devices) < needed {
		return nil, fmt.Sprintf("with GPUs smaller than %d MiB", minMemoryMiB)
	}
	for _, constraint := range block.Constraints {
		devices = keep(devices, func(d device) bool { return c.matcher.deviceMeetsConstraint(d, constraint) })
		if len(devices) < needed {
			return nil, "with GPUs excluded by " + describeConstraint(constraint)
		}
	}
	return devices, ""
}

// restrictedGPUs returns those of a node's acceptedGPUs that one variant allows.
func (c *Cluster) restrictedGPUs(block deviceBlock, r restriction, node *nomad.Node) (devices []device, cause string) {
	devices, cause = c.acceptedGPUs(block, r.MinMemoryMiB, node)
	if r.Fraction && cause == "" {
		devices, cause = keepSharable(devices, block, node)
	}
	devices = keep(devices, func(d device) bool { return r.Class.contains(d.GPU) })
	if r.MinAffinityScore != nil && len(devices) > 0 {
		devices = keep(devices, func(d device) bool { return c.matcher.affinityScore(d, block.Affinities) >= *r.MinAffinityScore })
		if len(devices) == 0 {
			// Users see this cause only if the variant that allows all GPUs has room for no more members.
			return nil, "short of room, on GPUs that it doesn't prefer"
		}
	}
	if !block.needsOneModel() || len(devices) < block.Count {
		return devices, cause
	}
	devices = keepModel(devices, block.Count, r.Model)
	if len(devices) == 0 {
		return nil, fmt.Sprintf("without %d GPUs of one model", block.Count)
	}
	return devices, ""
}

// keep returns the devices that pass a test. It reuses the slice, as do the other keep functions.
func keep(devices []device, passes func(device) bool) []device {
	return slices.DeleteFunc(devices, func(d device) bool { return !passes(d) })
}

// keepSharable returns the GPUs on which a block may have a fraction, and a cause if it leaves any out.
// A GPU in exclusive compute mode allows one CUDA context, which tasks can share only under MPS.
func keepSharable(devices []device, block deviceBlock, node *nomad.Node) (sharable []device, cause string) {
	hasMPS := node.Attributes[names.NodeAttrMPS] == "true"
	if block.UnderOurDriver && mpsIsDown(node) {
		return nil, "whose MPS daemon is down, so that fractions can't start"
	}
	if block.UnderOurDriver && hasMPS {
		return devices, ""
	}
	sharable = keep(devices, func(d device) bool { return !d.Exclusive() })
	switch {
	case len(sharable) == len(devices):
		return sharable, ""
	case hasMPS:
		return sharable, "with GPUs in exclusive compute mode, which take fractions only under the caravan driver's MPS"
	}
	return sharable, "with GPUs in exclusive compute mode, which take no fractions without MPS"
}

func mpsIsDown(node *nomad.Node) bool { return node.Attributes[names.NodeAttrMPSDown] == "true" }

// restrictsFractions reports whether keepSharable could leave out any GPU of the cluster.
func (c *Cluster) restrictsFractions() bool {
	return cached(c, keyOf("restricts fractions"), func() bool {
		return slices.ContainsFunc(c.Nodes, func(node *nomad.Node) bool {
			return mpsIsDown(node) || slices.ContainsFunc(node.GPUs, func(gpu nomad.GPU) bool { return gpu.Exclusive() })
		})
	})
}

// keepModel returns those of a node's GPUs that a restriction.Model selects for a block of count GPUs.
// A node with too few models for that index offers its last.
func keepModel(devices []device, count, model int) []device {
	models := modelsWithEnoughGPUs(devices, count)
	if model != anyModel && len(models) > 0 {
		models = []string{models[min(model, len(models)-1)]}
	}
	return keep(devices, func(d device) bool { return slices.Contains(models, d.Model) })
}

// modelsWithEnoughGPUs returns the models of which there are at least count GPUs, sorted.
func modelsWithEnoughGPUs(devices []device, count int) []string {
	gpusByModel := map[string]int{}
	for _, d := range devices {
		gpusByModel[d.Model]++
	}
	maps.DeleteFunc(gpusByModel, func(_ string, gpus int) bool { return gpus < count })
	return slices.Sorted(maps.Keys(gpusByModel))
}
