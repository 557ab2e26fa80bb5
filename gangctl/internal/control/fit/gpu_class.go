package fit

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// gpuClass is a set of GPUs on each of which a share takes the same number of slices. All members of
// a group have the same device blocks in the admitted job, so they must all stay within one class.
type gpuClass struct {
	SliceMilli int
	// MemoryMiB and UsableMiB are 0 unless the group has a share that is sized by memory. UsableMiB is
	// the least that tasks can use on any GPU of the class, since it varies with NVIDIA's driver.
	MemoryMiB, UsableMiB int
}

// gpuClasses returns the classes of the GPUs with at least some memory, which is 0 if no share is sized
// by memory. If there are no such GPUs it returns one empty class, so that the job still gets a reason.
func (c *Cluster) gpuClasses(minMemoryMiB int) []gpuClass {
	return cached(c, keyOf("GPU classes", minMemoryMiB), func() []gpuClass {
		var classes []gpuClass
		for _, node := range c.Nodes {
			for _, gpu := range node.GPUs {
				if gpu.MemoryMiB < minMemoryMiB {
					continue
				}
				switch i := slices.IndexFunc(classes, func(class gpuClass) bool { return class.contains(&gpu) }); {
				case i >= 0:
					classes[i].UsableMiB = min(classes[i].UsableMiB, gpu.UsableMiB)
				case minMemoryMiB > 0:
					classes = append(classes, gpuClass{SliceMilli: gpu.SliceMilli, MemoryMiB: gpu.MemoryMiB, UsableMiB: gpu.UsableMiB})
				default:
					classes = append(classes, gpuClass{SliceMilli: gpu.SliceMilli})
				}
			}
		}
		if len(classes) == 0 {
			return []gpuClass{{SliceMilli: 1, MemoryMiB: minMemoryMiB, UsableMiB: minMemoryMiB}}
		}
		slices.SortFunc(classes, func(a, b gpuClass) int { return cmp.Or(a.SliceMilli-b.SliceMilli, a.MemoryMiB-b.MemoryMiB) })
		return classes
	})
}

func (class gpuClass) contains(gpu *nomad.GPU) bool {
	return gpu.SliceMilli == class.SliceMilli && (class.MemoryMiB == 0 || gpu.MemoryMiB == class.MemoryMiB)
}

// shareMilli returns the size of each of a block's shares in this class, rounded up to whole slices.
func (class gpuClass) shareMilli(block deviceBlock) int {
	milli := block.Milli
	if block.MemoryMiB > 0 {
		// A request for a GPU's nominal size is more than tasks can use, and means the whole GPU.
		milli = min((block.MemoryMiB*names.WholeGPU+class.UsableMiB-1)/class.UsableMiB, names.WholeGPU)
	}
	return (milli + class.SliceMilli - 1) / class.SliceMilli * class.SliceMilli
}
