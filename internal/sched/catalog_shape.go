package sched

import (
	"cmp"
	"slices"

	"caravan/internal/placement"
)

// shape is what one member needs of a node.
type shape struct {
	// id numbers the shapes of a catalog from 0.
	id        int
	resources Resources
	claims    []string
	nodes     *NodeFilter
	exclusive bool
	// distinctSet is Group.DistinctSet if it is required and the member has a fraction, since whole
	// GPUs can't break it. Otherwise it is 0.
	distinctSet          int
	distinctPerNode      int
	distinctPerNodeScope string
	// request is for the placement policy. It has the shares in the order of the variant.
	request placement.Request
	// shares has the same shares, largest first, and kinds has each different one once.
	shares []shapeShare
	kinds  []shareKind
	milli  int64
	// cpu is what counts against a queue's limit.
	cpu int64
	// withoutResources is the same shape with no Resources, which may be the shape itself. Gangs
	// differ in Resources far more than in the rest, and on a busy cluster the rest already rules out
	// most nodes, so many shapes start from the counts of this one.
	withoutResources *shape
}

// shapeShare is a Share, with the GPUs that it may use worked out.
type shapeShare struct {
	// index is its position in Variant.Shares.
	index int
	milli int
	// mask is as in a GPUFilter, or nil if any GPU will do.
	mask []uint64
	// filter is the share's own, which reasons quote.
	filter *GPUFilter
}

func (s *shapeShare) accepts(node, gpu int) bool { return s.mask == nil || s.mask[node]>>gpu&1 != 0 }

// sameKind reports whether two shares could trade places.
func (s *shapeShare) sameKind(other *shapeShare) bool {
	return s.milli == other.milli && sameSlice(s.mask, other.mask)
}

// shareKind is a share, and how many of its kind a member has.
type shareKind struct {
	shapeShare
	count int
}

// countsExactly reports whether room.fitOnNode is exact for the shape, and not only an upper bound.
func (sh *shape) countsExactly() bool { return len(sh.kinds) <= 1 }

// shape returns the shape of a group's variant on some models, of which nil means any.
func (c *catalog) shape(g *Gang, group *Group, variant Variant, models []string) *shape {
	set := 0
	if group.DistinctSet != 0 && !g.DistinctOptional && slices.ContainsFunc(variant.Shares, Share.fraction) {
		set = group.DistinctSet
	}
	c.key.reset()
	c.key.count(set)
	c.key.count(variant.DistinctPerNode)
	c.key.text(variant.DistinctPerNodeScope)
	c.key.member(group)
	c.key.shares(variant.Shares)
	c.key.flag(g.Exclusive)
	c.key.texts(models)
	if sh, ok := c.shapes[string(c.key.bytes)]; ok {
		return sh
	}
	sh := &shape{
		id: len(c.shapes), resources: group.Resources, claims: group.Claims, nodes: group.Nodes, exclusive: g.Exclusive,
		distinctSet: set, distinctPerNode: variant.DistinctPerNode, distinctPerNodeScope: variant.DistinctPerNodeScope,
	}
	c.shapes[string(c.key.bytes)] = sh
	c.addShares(sh, variant.Shares, models)
	sh.cpu = countedCPU(sh.resources, c.cluster.mostCoreCPU)
	sh.withoutResources = sh
	if group.Resources != (Resources{}) {
		sh.withoutResources = c.shape(g, &Group{Claims: group.Claims, Nodes: group.Nodes, DistinctSet: set}, variant, models)
	}
	return sh
}

// addShares completes a new shape with its shares, and with its request to the placement policy.
func (c *catalog) addShares(sh *shape, shares []Share, models []string) {
	sh.request.Task = taskOf(sh.resources, shares)
	sh.request.Apart = sh.distinctSet != 0
	sh.request.CPU += sh.resources.Cores * c.cluster.leastCoreCPU
	if models != nil {
		sh.request.Models = models
	}
	for i, share := range shares {
		mask := c.mask(share.GPUs, models)
		sh.shares = append(sh.shares, shapeShare{index: i, milli: max(share.Milli, 1), mask: mask, filter: share.GPUs})
		sh.request.Masks = append(sh.request.Masks, mask)
		sh.milli += int64(share.Milli)
	}
	if !slices.ContainsFunc(sh.shares, func(s shapeShare) bool { return s.mask != nil }) {
		sh.request.Masks = nil
	}
	slices.SortStableFunc(sh.shares, func(a, b shapeShare) int { return cmp.Compare(b.milli, a.milli) })
	for _, share := range sh.shares {
		at := slices.IndexFunc(sh.kinds, func(k shareKind) bool { return k.sameKind(&share) })
		if at < 0 {
			at = len(sh.kinds)
			sh.kinds = append(sh.kinds, shareKind{shapeShare: share})
		}
		sh.kinds[at].count++
	}
}

// taskOf returns a member in the form that the placement policy takes.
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
	task.Models = slices.Compact(task.Models)
	if anyModel {
		task.Models = nil
	}
	return task
}
