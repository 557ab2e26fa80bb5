package loop

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// refusalLifetime is how long Nomad is believed: we can't see what would change its mind.
const refusalLifetime = 15 * time.Second

// refusal is what Nomad has against a waiting gang, beyond what we know ourselves. It lasts until
// the gang is admitted or submitted again.
type refusal struct {
	spec        *jobspec.Spec
	resubmitted uint64
	verdict
	// suspect says that an admission has failed, so the next one is tried out first.
	suspect bool
	// vetAt is when to vet a gang that has a reservation, and vetted says that it has passed.
	vetAt  time.Time
	vetted bool
	// owedSince is when the room that others were stopped for came free.
	owedSince time.Time
	// inVain says that the gang didn't start in that room, so nobody else is stopped for it.
	inVain bool
}

// verdict is what Nomad has said of a gang's placement.
type verdict struct {
	expires time.Time
	// causes has, by group, the nodes that take no member. perNode has the most that others take.
	causes  map[int]map[string]string
	perNode map[int]int
	// reason and waitUntil are set where no one node is to blame.
	reason    string
	waitUntil time.Time
}

// notes returns the gang's refusal, and makes an empty one if there is none.
func (g *gang) notes() *refusal {
	if g.refusal == nil {
		g.refusal = &refusal{spec: g.Spec(), resubmitted: g.Resubmitted}
	}
	return g.refusal
}

// renew starts the verdict's lifetime again. A gang that Nomad has refused once is vetted as soon
// as it has a reservation.
func (r *refusal) renew() {
	r.expires, r.vetAt, r.vetted = time.Now().Add(refusalLifetime), time.Now(), false
}

// exclude keeps a group off a node.
func (r *refusal) exclude(group int, node, cause string) {
	if r.renew(); r.causes == nil {
		r.causes = map[int]map[string]string{}
	}
	if r.causes[group] == nil {
		r.causes[group] = map[string]string{}
	}
	r.causes[group][node] = cause
}

// limit allows a group so many members on each node.
func (r *refusal) limit(group, most int) {
	if r.renew(); r.perNode == nil {
		r.perNode = map[int]int{}
	}
	r.perNode[group] = most
}

// suspend takes the gang out of the line until Nomad is asked again.
func (r *refusal) suspend(reason string) {
	r.renew()
	r.reason, r.waitUntil = reason, r.expires
}

// restrict tells the scheduler what we have learned from Nomad about a gang.
func (c *Controller) restrict(g *gang, described *sched.Gang) {
	described.Groups = c.narrowed(g, described.Groups)
	described.NoPreempt = described.NoPreempt || g.refusal != nil && g.refusal.inVain
	// It can't be stopped for now, and others must not be stopped for a plan that needs it gone.
	described.Protected = described.Protected || g.trouble != nil && (g.Phase() == record.Starting || g.Phase() == record.Running)
}

// narrowed returns a gang's groups with what Nomad has refused left out.
func (c *Controller) narrowed(g *gang, groups []sched.Group) []sched.Group {
	r := g.refusal
	switch {
	case r == nil:
		return groups
	case r.spec != g.Spec() || r.resubmitted != g.Resubmitted:
		g.refusal = nil
		return groups
	case !time.Now().Before(r.expires):
		r.verdict = verdict{}
		return groups
	}
	c.wakeAt(r.expires)
	groups = slices.Clone(groups)
	for i, causes := range r.causes {
		groups[i].Nodes = c.cluster.WithoutNodes(groups[i].Nodes, causes)
	}
	for i, most := range r.perNode {
		limit := c.cluster.LimitPerNode("Nomad's plan", most)
		limit.Temporary = true
		groups[i].Limits = append(slices.Clip(groups[i].Limits), limit)
	}
	return groups
}
