package fit

import (
	"cmp"
	"math"
	"slices"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file has what gang_distinct_gpus means, set or not.

// usesNCCL reports whether a job's ranked members are taken to talk by NCCL, which refuses two ranks on one GPU.
func usesNCCL(o *jobspec.Options) bool {
	return !o.Independent && slices.Contains([]string{"pytorch", "jax", "tensorflow"}, o.Framework)
}

func prefersDistinctGPUs(spec *jobspec.Spec) bool {
	return spec.Options.DistinctGPUs == "" && usesNCCL(&spec.Options)
}

// distinctSet returns a group's sched.Group.DistinctSet. Groups whose ranks talk by NCCL are one set.
func distinctSet(spec *jobspec.Spec, group int) int {
	const ranks = 1
	switch o := &spec.Options; {
	case o.DistinctGPUs == "false" || len(spec.Groups[group].Shares) == 0:
		return 0
	case usesNCCL(o) && spec.Groups[group].Ranked:
		return ranks
	case o.DistinctGPUs == "true":
		return ranks + 1 + group
	}
	return 0
}

// withDistinctPerNode returns a group's variants, limited to what Nomad can keep distinct in good time.
func (c *Cluster) withDistinctPerNode(spec *jobspec.Spec, group *sched.Group, sliceMilli []int) []sched.Variant {
	if spec.Options.Independent {
		return group.Variants
	}
	gpus := remember(c, func() (count int) {
		for _, node := range c.Nodes {
			count += len(node.GPUs)
		}
		return count
	}, "GPU count")
	load := pin.DistinctGroup{ComparesAllNodes: spec.Service() || group.Preference != nil || len(group.Spreads) > 0}
	for i, other := range spec.Groups {
		if slices.ContainsFunc(other.Shares, func(s jobspec.Share) bool { return s.Milli < names.WholeGPU }) {
			load.SharesGPUs = load.SharesGPUs || distinctSet(spec, i) != group.DistinctSet
			if other.Count > 1 {
				load.Groups++
			}
		}
	}
	variants := slices.Clone(group.Variants)
	for i := range variants {
		load.Shares, load.SliceMilli = variants[i].Shares, sliceMilli[i]
		load.Members = min(group.Count, gpus/len(load.Shares))
		variants[i].DistinctPerNode = load.MostPerNode()
	}
	return variants
}

// WithoutGPUsOf returns a group that, for now, can't have the GPUs of some other members.
func (c *Cluster) WithoutGPUsOf(group sched.Group, others []sched.Member) sched.Group {
	if len(others) == 0 {
		return group
	}
	group.Variants = slices.Clone(group.Variants)
	narrowed := map[*sched.GPUFilter]*sched.GPUFilter{}
	for v := range group.Variants {
		shares := slices.Clone(group.Variants[v].Shares)
		for i, share := range shares {
			if narrowed[share.GPUs] == nil {
				narrowed[share.GPUs] = c.withoutGPUsOf(share.GPUs, others)
			}
			shares[i].GPUs = narrowed[share.GPUs]
		}
		group.Variants[v].Shares = shares
	}
	return group
}

func (c *Cluster) withoutGPUsOf(f *sched.GPUFilter, others []sched.Member) *sched.GPUFilter {
	f = cmp.Or(f, remember(c, func() *sched.GPUFilter {
		return &sched.GPUFilter{Mask: slices.Repeat([]uint64{math.MaxUint64}, len(c.Nodes)), Cause: make([]uint16, len(c.Nodes))}
	}, "every GPU"))
	narrowed := &sched.GPUFilter{Mask: slices.Clone(f.Mask), Models: f.Models, Cause: slices.Clone(f.Cause), Causes: slices.Clone(f.Causes), Lasting: f}
	taken := causeNumber(&narrowed.Causes, "with GPUs taken by other members, under gang_distinct_gpus")
	for _, m := range others {
		narrowed.Cause[m.Node] = taken
		for _, b := range m.GPUs {
			narrowed.Mask[m.Node] &^= 1 << b.GPU
		}
	}
	return narrowed
}
