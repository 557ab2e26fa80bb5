package sched

import (
	"cmp"
	"slices"
	"strings"

	"caravan/internal/placement"
)

// shape is what one member needs of a node. Equal shapes of a decision are one object.
type shape struct {
	id        int
	resources Resources
	claims    []string
	nodes     *NodeFilter
	exclusive bool
	// distinctSet is the group's if the shares must keep to it, and could break it. Otherwise it is 0.
	distinctSet     int
	distinctPerNode int
	// request has the shares, and their masks, in the order of the variant.
	request placement.Request
	// parts has the same shares, largest first, and kinds has each distinct one once.
	parts []part
	kinds []partKind
	milli int64
	// outline is the same shape without its Resources, or itself. Gangs differ in those far more
	// than in the rest, and on a busy cluster the rest already rules out most nodes.
	outline *shape
}

// part is a share. Its mask is nil if any GPU will do.
type part struct {
	index int
	milli int32
	mask  []uint64
	// filter is the share's own, for reasons.
	filter *GPUFilter
}

func (p *part) accepts(node, gpu int) bool { return p.mask == nil || p.mask[node]>>gpu&1 != 0 }

func (p *part) alike(other *part) bool { return p.milli == other.milli && sameMask(p.mask, other.mask) }

func sameMask(a, b []uint64) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// partKind has the number of a member's shares that are like its part.
type partKind struct {
	part
	count int32
}

// exact reports whether a census of the shape is exact, and not merely an upper bound.
func (sh *shape) exact() bool { return len(sh.kinds) <= 1 }

// shape returns that of a group's variant on some models, of which nil means any.
func (c *cluster) shape(g *Gang, group *Group, variant Variant, models []string) *shape {
	k, shares, set := c.keys.reset(), variant.Shares, 0
	if group.DistinctSet != 0 && !g.DistinctOptional && slices.ContainsFunc(shares, Share.fraction) {
		set = group.DistinctSet
	}
	k.count(set)
	k.count(variant.DistinctPerNode)
	k.member(group)
	k.shares(shares)
	k.flag(g.Exclusive)
	k.texts(models)
	if sh, ok := c.shapes[string(k.bytes)]; ok {
		return sh
	}
	sh := &shape{id: len(c.shapes), resources: group.Resources, claims: group.Claims, nodes: group.Nodes, exclusive: g.Exclusive}
	c.shapes[string(k.bytes)] = sh
	sh.request.Task = taskOf(group.Resources, shares)
	sh.distinctSet, sh.distinctPerNode, sh.request.Apart = set, variant.DistinctPerNode, set != 0
	sh.request.CPU += group.Resources.Cores * c.coreCPU
	if models != nil {
		sh.request.Models = models
	}
	for i, share := range shares {
		mask := c.mask(share.GPUs, models)
		sh.parts = append(sh.parts, part{index: i, milli: int32(max(share.Milli, 1)), mask: mask, filter: share.GPUs})
		sh.request.Masks = append(sh.request.Masks, mask)
		sh.milli += int64(share.Milli)
	}
	if !slices.ContainsFunc(sh.parts, func(p part) bool { return p.mask != nil }) {
		sh.request.Masks = nil
	}
	sh.sortParts()
	if sh.outline = sh; group.Resources != (Resources{}) {
		sh.outline = c.shape(g, &Group{Claims: group.Claims, Nodes: group.Nodes, DistinctSet: set}, variant, models)
	}
	return sh
}

func (sh *shape) sortParts() {
	slices.SortStableFunc(sh.parts, func(a, b part) int { return cmp.Compare(b.milli, a.milli) })
	for _, p := range sh.parts {
		at := slices.IndexFunc(sh.kinds, func(k partKind) bool { return k.alike(&p) })
		if at < 0 {
			at, sh.kinds = len(sh.kinds), append(sh.kinds, partKind{part: p})
		}
		sh.kinds[at].count++
	}
}

// taskOf returns a member as the placement policy knows it.
func taskOf(resources Resources, shares []Share) placement.Task {
	task := placement.Task{CPU: resources.CPU, Memory: resources.Memory}
	anyModel := false
	for _, share := range shares {
		task.Shares = append(task.Shares, share.Milli)
		if share.GPUs == nil || share.GPUs.Models == nil {
			anyModel = true
		} else {
			task.Models = append(task.Models, share.GPUs.Models...)
		}
	}
	slices.Sort(task.Models)
	if task.Models = slices.Compact(task.Models); anyModel {
		task.Models = nil
	}
	return task
}

type maskKey struct {
	filter *GPUFilter
	models string
}

// mask returns the GPUs that pass a filter and have one of the models, or nil for all.
func (c *cluster) mask(filter *GPUFilter, models []string) []uint64 {
	switch {
	case models == nil && filter == nil:
		return nil
	case models == nil:
		return filter.Mask
	}
	key := maskKey{filter, strings.Join(models, "\n")}
	if mask, ok := c.masks[key]; ok {
		return mask
	}
	mask := make([]uint64, len(c.nodes))
	for node := range c.nodes {
		for i, gpu := range c.gpus(node) {
			if slices.Contains(models, gpu.Model) && (filter == nil || filter.Mask[node]>>i&1 != 0) {
				mask[node] |= 1 << i
			}
		}
	}
	if c.masks == nil {
		c.masks = map[maskKey][]uint64{}
	}
	c.masks[key] = mask
	return mask
}
