package fit

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// This file has what a job says about how its members are divided among nodes.

const nodeID = "${node.unique.id}"

// values returns an attribute's value on each node.
func (c *Cluster) values(attribute string) []string {
	return remember(c, func() []string {
		values := make([]string, len(c.Nodes))
		for i, node := range c.Nodes {
			values[i], _ = Resolve(attribute, node)
		}
		return values
	}, "values", attribute)
}

// LimitPerNode is a limit on the members of a group that one node takes.
func (c *Cluster) LimitPerNode(name string, most int) sched.Limit {
	return sched.Limit{Name: name, Values: c.values(nodeID), Max: most}
}

func (c *Cluster) limits(ofGang, ofGroup []*api.Constraint) []sched.Limit {
	var limits []sched.Limit
	for i, k := range slices.Concat(ofGang, ofGroup) {
		var limit sched.Limit
		switch k.Operand {
		case api.ConstraintDistinctHosts:
			if on, err := strconv.ParseBool(k.RTarget); err == nil && !on {
				continue
			}
			limit = c.LimitPerNode(k.Operand, 1)
		case api.ConstraintDistinctProperty:
			most, _ := strconv.Atoi(cmp.Or(k.RTarget, "1"))
			limit = sched.Limit{Name: k.Operand + " " + k.LTarget, Values: c.values(k.LTarget), Max: most}
		default:
			continue
		}
		limit.WholeGang = i < len(ofGang)
		limits = append(limits, limit)
	}
	return limits
}

// preference adds up the weights of the affinities that each node, or a GPU of it, meets.
func (c *Cluster) preference(onNodes []*api.Affinity, shares []jobspec.Share) []float64 {
	var onGPUs []jobspec.Share
	for _, share := range shares {
		if len(share.Affinities) > 0 {
			onGPUs = append(onGPUs, jobspec.Share{Affinities: share.Affinities, Converted: share.Converted})
		}
	}
	if len(onNodes)+len(onGPUs) == 0 {
		return nil
	}
	return remember(c, func() []float64 {
		scores := make([]float64, len(c.Nodes))
		for i, node := range c.Nodes {
			for _, a := range onNodes {
				if c.node(a.LTarget, a.Operand, a.RTarget, node) {
					scores[i] += weight(a.Weight)
				}
			}
			for _, share := range onGPUs {
				for g := range node.GPUs {
					scores[i] += c.liking(share.Affinities, device{&node.GPUs[g], node, share.Converted}) / float64(len(node.GPUs))
				}
			}
		}
		return scores
	}, "preference", onNodes, onGPUs)
}

// liking adds up the weights of the affinities that a GPU meets.
func (m *matcher) liking(affinities []*api.Affinity, d device) float64 {
	sum := 0.0
	for _, a := range affinities {
		if m.likes(a, d) {
			sum += weight(a.Weight)
		}
	}
	return sum
}

func weight(w *int8) float64 {
	if w == nil {
		return 50
	}
	return float64(*w)
}

func (c *Cluster) spreads(asked []*api.Spread) []sched.Spread {
	var spreads []sched.Spread
	for _, s := range asked {
		spread := sched.Spread{Values: c.values(s.Attribute), Weight: weight(s.Weight), Targets: map[string]float64{}}
		for _, target := range s.SpreadTarget {
			spread.Targets[target.Value] = float64(target.Percent) / 100
		}
		spreads = append(spreads, spread)
	}
	return spreads
}

// AmongSiblings returns a group of one member as it stands beside its siblings, given those of the
// same group, and all. With apart it prefers nodes that have none of them.
func (c *Cluster) AmongSiblings(group sched.Group, sameGroup, all []sched.Member, apart bool) sched.Group {
	tally := func(values []string, members []sched.Member) map[string]int {
		counts := map[string]int{}
		for _, m := range members {
			counts[values[m.Node]]++
		}
		return counts
	}
	full := map[string]string{}
	for _, limit := range group.Limits {
		counts := tally(limit.Values, sameGroup)
		if limit.WholeGang {
			counts = tally(limit.Values, all)
		}
		for i, value := range limit.Values {
			if counts[value] >= limit.Max {
				full[c.Nodes[i].ID] = "taken by other members, under " + limit.Name
			}
		}
	}
	spreads := group.Spreads
	if apart {
		spreads = append(slices.Clip(spreads), sched.Spread{Values: c.values(nodeID), Weight: 1})
	}
	preference := make([]float64, len(c.Nodes))
	copy(preference, group.Preference)
	for _, spread := range spreads {
		counts := tally(spread.Values, sameGroup)
		for i, value := range spread.Values {
			preference[i] += spread.Weight * (spread.Targets[value]*float64(len(sameGroup)+1) - float64(counts[value]))
		}
	}
	group.Nodes, group.Preference, group.Spreads = c.WithoutNodes(group.Nodes, full), preference, nil
	return group
}
