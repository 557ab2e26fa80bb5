package fit

import (
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Demand is a job in the scheduler's terms, for one Cluster.
type Demand struct {
	Groups []sched.Group
	// SliceMilli is the slice size of each variant of each group.
	SliceMilli [][]int
	// NeedsNomadPlan says that the job needs something that isn't modelled here, so that Nomad's own
	// plan must agree before the job is admitted.
	NeedsNomadPlan bool
	// DistinctOptional is the gang's.
	DistinctOptional bool

	// wishes has the key of each group's.
	wishes []key
}

// wishes is all of a group whose meaning depends on the nodes.
type wishes struct {
	Needs           needs
	Shares          []jobspec.Share
	GPUs            []gpuNeeds
	OfGang, OfGroup []*api.Constraint
	Affinities      []*api.Affinity
	Spreads         []*api.Spread
	NUMA            bool
}

func wishesOf(job *api.Job, group *jobspec.Group) wishes {
	w := wishes{
		Needs: needsOf(job, group), Shares: group.Shares, GPUs: gpuNeedsOf(group),
		OfGang: job.Constraints, OfGroup: group.Source.Constraints,
		Affinities: slices.Concat(job.Affinities, group.Source.Affinities), Spreads: slices.Concat(job.Spreads, group.Source.Spreads),
	}
	for _, task := range group.Source.Tasks {
		w.Affinities = append(w.Affinities, task.Affinities...)
		w.NUMA = w.NUMA || task.Resources != nil && task.Resources.NUMA != nil
	}
	return w
}

// meaning is what wishes come to in one Cluster. Groups with equal wishes share it.
type meaning struct {
	group      sched.Group
	sliceMilli []int
	askNomad   bool
}

func (c *Cluster) meaningOf(w wishes) *meaning {
	variants, sliceMilli := c.variants(w.GPUs)
	group := sched.Group{
		Variants: variants, Pool: w.Needs.Pool, Nodes: c.filter(w.Needs), Limits: c.limits(w.OfGang, w.OfGroup),
		Preference: c.preference(w.Affinities, w.Shares), Spreads: c.spreads(w.Spreads),
	}
	for _, port := range w.Needs.StaticPorts {
		group.Claims = append(group.Claims, PortClaim(port))
	}
	return &meaning{group, sliceMilli, w.NUMA || c.unmodelled(w.Needs)}
}

// Demand describes a valid job. earlier is nil, or the same spec's in another Cluster, which saves time.
func (c *Cluster) Demand(spec *jobspec.Spec, earlier *Demand) *Demand {
	if earlier == nil {
		earlier = outline(spec)
	}
	d := &Demand{wishes: earlier.wishes, DistinctOptional: earlier.DistinctOptional}
	for i, own := range earlier.Groups {
		m := recall(c, d.wishes[i], func() *meaning { return c.meaningOf(wishesOf(spec.Source, &spec.Groups[i])) })
		group := m.group
		group.Name, group.Count, group.Min, group.Topology, group.Resources = own.Name, own.Count, own.Min, own.Topology, own.Resources
		if group.DistinctSet = own.DistinctSet; group.DistinctSet != 0 {
			group.Variants = c.withDistinctPerNode(spec, &group, m.sliceMilli)
		}
		d.Groups, d.SliceMilli = append(d.Groups, group), append(d.SliceMilli, m.sliceMilli)
		d.NeedsNomadPlan = d.NeedsNomadPlan || m.askNomad || group.Resources.Cores > 0
	}
	return d
}

// outline returns the part of a Demand that is the same in every Cluster.
func outline(spec *jobspec.Spec) *Demand {
	d := &Demand{DistinctOptional: prefersDistinctGPUs(spec)}
	for i := range spec.Groups {
		group := &spec.Groups[i]
		d.wishes = append(d.wishes, keyOf("wishes", wishesOf(spec.Source, group)))
		d.Groups = append(d.Groups, sched.Group{
			Name: group.Name, Count: group.Count, Min: group.Min, Topology: group.Topology, Resources: spec.Resources(group),
			DistinctSet: distinctSet(spec, i),
		})
	}
	return d
}

// PortClaim is the claim on a port of the default host network.
func PortClaim(port int) string { return "port " + strconv.Itoa(port) }
