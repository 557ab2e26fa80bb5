// Package gpuuse works out each task's own use of its GPUs, from the totals that the device plugin keeps. It does no
// I/O and reads no clock.
package gpuuse

import (
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Key names all that one task has of one GPU.
type Key struct{ Alloc, Task, GPU string }

// KeyOf returns the key under which a share of an allocation counts.
func KeyOf(alloc *nomad.Alloc, share nomad.TaskShare) Key {
	return Key{Alloc: alloc.ID, Task: share.Task, GPU: share.UUID}
}

// Sample is the latest that is known of a task's use of a GPU.
type Sample struct {
	// Percent is the part of the time in which the GPU worked for the task, from 0 to 100.
	Percent float64
	// Milli is the task's share.
	Milli   int
	History sched.UseHistory
}

// OfShare returns the use as a part of the task's share, from 0 to 1. A task can use more than its share of a GPU's
// time, which counts as all of it.
func (s Sample) OfShare() float64 { return min(1, s.Percent/100*names.WholeGPU/float64(s.Milli)) }

// Samples lacks the tasks whose use is unknown. It never changes once it is made.
type Samples map[Key]Sample

// ByAlloc returns the part of its known shares that each allocation uses, from 0 to 1, by its ID.
func (s Samples) ByAlloc() map[string]float64 {
	used, milli := map[string]float64{}, map[string]float64{}
	for key, sample := range s {
		used[key.Alloc] += sample.OfShare() * float64(sample.Milli)
		milli[key.Alloc] += float64(sample.Milli)
	}
	for id := range used {
		used[id] /= milli[id]
	}
	return used
}
