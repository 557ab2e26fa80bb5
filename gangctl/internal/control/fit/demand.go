package fit

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Demand is a job in the scheduler's terms, for one Cluster. It is immutable, and so safe for concurrent use.
type Demand struct {
	// Groups is in the jobspec's order.
	Groups []sched.Group
	// SliceMilli is the size of a slice, by group and then by variant.
	SliceMilli [][]int
	// NeedsNomadPlan says that the job asks for something that this package doesn't check, so that
	// Nomad's own plan must agree before the job is admitted.
	NeedsNomadPlan bool
	// DistinctOptional is the job's sched.Gang.DistinctOptional.
	DistinctOptional bool

	// requestKeys has the cache key of each group's groupRequest.
	requestKeys []cacheKey
}

// Demand returns what a valid job asks of this cluster. earlier is nil, or the Demand of the same
// spec in another Cluster, from which all that doesn't depend on the nodes is taken over.
func (c *Cluster) Demand(spec *jobspec.Spec, earlier *Demand) *Demand {
	if earlier == nil {
		earlier = demandWithoutNodes(spec)
	}
	d := &Demand{
		Groups: make([]sched.Group, len(earlier.Groups)), SliceMilli: make([][]int, len(earlier.Groups)),
		DistinctOptional: earlier.DistinctOptional, requestKeys: earlier.requestKeys,
	}
	for i, fixed := range earlier.Groups {
		resolved := cached(c, d.requestKeys[i], func() *resolvedRequest { return c.resolve(requestOf(spec.Source, &spec.Groups[i])) })
		group := resolved.group
		group.Name, group.Count, group.Min = fixed.Name, fixed.Count, fixed.Min
		group.Topology, group.Resources, group.DistinctSet = fixed.Topology, fixed.Resources, fixed.DistinctSet
		if group.DistinctSet != 0 {
			group.Variants = c.withDistinctPerNode(spec, &group, resolved.sliceMilli)
		}
		d.Groups[i], d.SliceMilli[i] = group, resolved.sliceMilli
		d.NeedsNomadPlan = d.NeedsNomadPlan || resolved.needsNomadPlan || group.Resources.Cores > 0
	}
	return d
}

// demandWithoutNodes returns the part of a Demand that is the same in every Cluster.
func demandWithoutNodes(spec *jobspec.Spec) *Demand {
	d := &Demand{DistinctOptional: prefersDistinctGPUs(spec)}
	for i := range spec.Groups {
		group := &spec.Groups[i]
		d.requestKeys = append(d.requestKeys, keyOf("request", requestOf(spec.Source, group)))
		d.Groups = append(d.Groups, sched.Group{
			Name: group.Name, Count: group.Count, Min: group.Min, Topology: group.Topology, Resources: spec.Resources(group),
			DistinctSet: distinctSet(spec, i),
		})
	}
	return d
}

// groupRequest is every part of a group whose effect depends on the nodes. It is both the cache key
// and the only input of resolve, so two groups never share a result that doesn't hold for both.
type groupRequest struct {
	Node                             nodeNeeds
	Shares                           []jobspec.Share
	Blocks                           []deviceBlock
	JobConstraints, GroupConstraints []*api.Constraint
	Affinities                       []*api.Affinity
	Spreads                          []*api.Spread
	NUMA                             bool
}

func requestOf(job *api.Job, group *jobspec.Group) groupRequest {
	request := groupRequest{
		Node: nodeNeedsOf(job, group), Shares: group.Shares, Blocks: deviceBlocksOf(group),
		JobConstraints: job.Constraints, GroupConstraints: group.Source.Constraints,
		Affinities: slices.Concat(job.Affinities, group.Source.Affinities), Spreads: slices.Concat(job.Spreads, group.Source.Spreads),
	}
	for _, task := range group.Source.Tasks {
		request.Affinities = append(request.Affinities, task.Affinities...)
		request.NUMA = request.NUMA || task.Resources != nil && task.Resources.NUMA != nil
	}
	return request
}

// resolvedRequest is what a groupRequest means in one Cluster.
type resolvedRequest struct {
	// group has only the fields that depend on the nodes.
	group sched.Group
	// sliceMilli is by variant.
	sliceMilli     []int
	needsNomadPlan bool
}

func (c *Cluster) resolve(request groupRequest) *resolvedRequest {
	variants := c.variants(request.Blocks)
	var claims []string
	for _, port := range request.Node.StaticPorts {
		claims = append(claims, PortClaim(port))
	}
	// Many jobs share these slices. Without spare capacity, a caller that appends to one gets a copy.
	group := sched.Group{
		Pool: request.Node.Pool, Nodes: c.nodeFilter(request.Node), Claims: slices.Clip(claims), Variants: slices.Clip(variants.list),
		Limits:     slices.Clip(c.limits(request.JobConstraints, request.GroupConstraints)),
		Spreads:    slices.Clip(c.spreads(request.Spreads)),
		Preference: c.preference(request.Affinities, request.Shares),
	}
	return &resolvedRequest{group: group, sliceMilli: variants.sliceMilli, needsNomadPlan: request.NUMA || c.needsNomadPlan(request.Node)}
}
