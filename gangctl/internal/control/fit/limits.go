package fit

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/sched"
)

const nodeIDVariable = "${node.unique.id}"

// LimitPerNode returns a limit on the members of a group on each node. Reasons refer to it by name.
func (c *Cluster) LimitPerNode(name string, maxMembers int) sched.Limit {
	return sched.Limit{Name: name, Values: c.attributeByNode(nodeIDVariable), Max: maxMembers}
}

// limits returns a limit for each distinct_hosts and distinct_property constraint. Those of the job
// count the members of all its groups.
func (c *Cluster) limits(jobConstraints, groupConstraints []*api.Constraint) []sched.Limit {
	var limits []sched.Limit
	for i, constraint := range slices.Concat(jobConstraints, groupConstraints) {
		var limit sched.Limit
		switch constraint.Operand {
		case api.ConstraintDistinctHosts:
			if enabled, err := strconv.ParseBool(constraint.RTarget); err == nil && !enabled {
				continue
			}
			limit = c.LimitPerNode(constraint.Operand, 1)
		case api.ConstraintDistinctProperty:
			maxMembers, _ := strconv.Atoi(cmp.Or(constraint.RTarget, "1")) // Nomad has validated it.
			limit = sched.Limit{Name: constraint.Operand + " " + constraint.LTarget, Values: c.attributeByNode(constraint.LTarget), Max: maxMembers}
		default:
			continue
		}
		limit.WholeGang = i < len(jobConstraints)
		limits = append(limits, limit)
	}
	return limits
}
