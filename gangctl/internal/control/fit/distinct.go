package fit

import (
	"slices"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file decides which shares must lie on different GPUs: by gang_distinct_gpus, or, where that
// isn't set, by the job's framework.

// usesNCCL reports whether a job's ranked members are assumed to communicate through NCCL, which
// refuses two ranks on one GPU.
func usesNCCL(o *jobspec.Options) bool {
	return !o.Independent && slices.Contains([]string{"pytorch", "jax", "tensorflow"}, o.Framework)
}

// prefersDistinctGPUs reports whether a job is better off on different GPUs, but hasn't asked for them.
func prefersDistinctGPUs(spec *jobspec.Spec) bool {
	return spec.Options.DistinctGPUs == "" && usesNCCL(&spec.Options)
}

// distinctSet returns the sched.Group.DistinctSet of a group, given by its index. All groups whose
// ranks use NCCL form one set, and any other group that has a set has it to itself.
func distinctSet(spec *jobspec.Spec, group int) int {
	const ncclSet = 1
	switch o := &spec.Options; {
	case o.DistinctGPUs == "false" || len(spec.Groups[group].Shares) == 0:
		return 0
	case usesNCCL(o) && spec.Groups[group].Ranked:
		return ncclSet
	case o.DistinctGPUs == "true":
		return ncclSet + 1 + group
	}
	return 0
}

// withDistinctPerNode returns a copy of a group's variants with DistinctPerNode set. Keeping members
// on different GPUs of one node takes pins that are slow in Nomad, so a node gets only as many as
// Nomad can place in time. sliceMilli is by variant.
func (c *Cluster) withDistinctPerNode(spec *jobspec.Spec, group *sched.Group, sliceMilli []int) []sched.Variant {
	if spec.Options.Independent {
		return group.Variants
	}
	pinned := pin.DistinctGroup{
		ComparesAllNodes: spec.Service() || group.Preference != nil || len(group.Spreads) > 0, NoSlicePins: c.NoSlicePins(),
	}
	scope := "a group of this size until the device plugin's slice_milli is raised"
	if pinned.NoSlicePins {
		scope = "until Nomad is upgraded to " + pin.SlicePinsSince
	}
	for i, other := range spec.Groups {
		if slices.ContainsFunc(other.Shares, func(s jobspec.Share) bool { return s.Milli < names.WholeGPU }) {
			pinned.SharesGPUs = pinned.SharesGPUs || distinctSet(spec, i) != group.DistinctSet
			if other.Count > 1 {
				pinned.Groups++
			}
		}
	}
	variants, gpus := slices.Clip(slices.Clone(group.Variants)), c.gpuCount()
	for i := range variants {
		pinned.Shares, pinned.SliceMilli = variants[i].Shares, sliceMilli[i]
		pinned.Members = min(group.Count, gpus/len(pinned.Shares))
		variants[i].DistinctPerNode, variants[i].DistinctPerNodeScope = pinned.MostPerNode(), scope
	}
	return variants
}

// NoSlicePins returns the pin.Choice.NoSlicePins of this cluster. Nomad's servers are upgraded before
// its clients, so they are at least as new as the newest client.
func (c *Cluster) NoSlicePins() bool {
	return cached(c, keyOf("no slice pins"), func() bool {
		someClientIs := func(bound string) bool {
			return slices.ContainsFunc(c.attributeByNode("${attr.nomad.version}"), func(version string) bool { return meetsSemver(version, bound) })
		}
		return someClientIs("< "+pin.SlicePinsSince) && !someClientIs(">= "+pin.SlicePinsSince)
	})
}
