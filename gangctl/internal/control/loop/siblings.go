package loop

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Nomad sees the parts of a job as unrelated jobs. This file tells each what it must know of the others.

// gatherFamilies sorts the parts by parent. It runs before any worker does, since a part's record
// must stay until its parent's has the outcome.
func (c *Controller) gatherFamilies() {
	c.families = map[jobspec.Key][]*gang{}
	for _, g := range c.gangs {
		if g.derived() {
			c.families[g.part.Parent] = append(c.families[g.part.Parent], g)
			parent := c.parent(g)
			g.AwaitsDrainTurn, g.AwaitsPredecessorExit = false, false
			g.ParentAwaitsOutcome = parent != nil && (parent.trouble != nil || g.Phase() != record.Queued && parent.AwaitsOutcomeOf(*g.part))
		}
	}
	for key, parts := range c.families {
		slices.SortFunc(parts, func(a, b *gang) int { return cmp.Or(byMember(a, b), cmp.Compare(a.part.Tag, b.part.Tag)) })
		if parent := c.gangs[key]; parent != nil && parent.Phase() == record.Split && parent.held() {
			c.relateSiblings(parent, parts)
		}
	}
}

// byMember orders parts by the member that they run. Those of several versions may run the same.
func byMember(a, b *gang) int {
	return cmp.Or(cmp.Compare(a.part.Group, b.part.Group), a.part.Number-b.part.Number)
}

func (c *Controller) relateSiblings(parent *gang, parts []*gang) {
	first := 0
	for i := range parts {
		if i+1 == len(parts) || byMember(parts[i], parts[i+1]) != 0 {
			relateVersions(parent, parts[first:i+1])
			first = i + 1
		}
	}
	if slices.ContainsFunc(parts, func(p *gang) bool { return p.SiblingsFailedToStart || p.Record != nil && p.Record.FailedStartScore > 0 }) {
		barred := parent.BarredBySiblings(c.parts(parent.key))
		for _, p := range parts {
			p.SiblingsFailedToStart, p.ParentSubmitted = barred[p.key], parent.LastSubmitted()
		}
	}
	if slices.ContainsFunc(parts, func(p *gang) bool { return p.MemberToDrain() != nil }) {
		waiters := parent.DrainWaiters(c.parts(parent.key))
		for _, p := range parts {
			p.AwaitsDrainTurn = waiters[p.key]
		}
	}
}

// relateVersions tells the newest of the parts that run one member about those that it replaces.
func relateVersions(parent *gang, versions []*gang) {
	if len(versions) == 1 {
		return
	}
	stopped := func(p *gang) bool { return p.Job == nil || p.Job.Stop }
	var predecessors []*nomad.Alloc
	exiting := false
	for _, p := range versions {
		if !stopped(p) {
			continue
		}
		exiting = exiting || slices.ContainsFunc(p.Allocs, func(a *nomad.Alloc) bool { return a.Live() && !a.Lost() })
		// Only a service's replicas of this run pass on their room and their disks.
		if parent.Job.Spec.Service() && p.Record != nil && !p.Record.Submitted.Before(parent.Record.Submitted) {
			predecessors = append(predecessors, p.Allocs...)
		}
	}
	slices.SortFunc(predecessors, func(a, b *nomad.Alloc) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	for _, p := range versions {
		if !stopped(p) {
			p.AwaitsPredecessorExit = exiting
			// They stay known after Nomad has collected their jobs.
			if len(predecessors) > 0 {
				p.Predecessors = predecessors
			}
		}
	}
}

// amongSiblings gives a waiting part its parent's place in line, and applies the job's limits and
// spreads across the parts, which Nomad sees as unrelated jobs.
func (c *Controller) amongSiblings(s *snapshot, g, parent *gang, described *sched.Gang) {
	const orderOfParts = 1e-6
	described.Submitted = seconds(parent.Record.Submitted) + float64(g.part.Number)*orderOfParts
	if !g.mindsSiblings() {
		return
	}
	var sameGroup, all []sched.Member
	for _, sibling := range c.families[parent.key] {
		var members []sched.Member
		if f := sibling.inFlight(); f != nil {
			members = append(members, f.membersIn(c.cluster)...)
		}
		for _, alloc := range sibling.Allocs {
			if m, known := c.room(s, alloc); known && alloc.Live() {
				members = append(members, m)
			}
		}
		if all = append(all, members...); sibling.part.Group == g.part.Group {
			sameGroup = append(sameGroup, members...)
		}
	}
	described.Groups = []sched.Group{c.cluster.AmongSiblings(described.Groups[0], sameGroup, all, g.Spec().Service())}
	if g.avoidsSiblingsGPUs() {
		described.Groups[0] = c.cluster.WithoutGPUsOf(described.Groups[0], sameGroup)
		c.takeTurns(s, g, parent, described)
	}
}

// takeTurns holds a part back while the GPU that a sibling will get isn't known.
func (c *Controller) takeTurns(s *snapshot, g, parent *gang, described *sched.Gang) {
	promised := func(p *gang) bool { return slices.Contains(s.Promised, p.key.String()) }
	for _, sibling := range c.families[parent.key] {
		if sibling == g || sibling.part.Group != g.part.Group {
			continue
		}
		// Of two that are both to be admitted again, one must go first.
		if c.awaitsPlacement(sibling) && (!c.awaitsPlacement(g) || sibling.Phase() == record.Starting || sibling.part.Number < g.part.Number) {
			described.NotBefore = s.Now + listInterval.Seconds()
		}
		// Two that preempted at once could both make room on the same GPU.
		if sibling.Phase() == record.Queued && sibling.Job != nil && sibling.Admissible() && !promised(g) {
			goesFirst := sibling.part.Number < g.part.Number && sibling.MayPreempt() && !sibling.AwaitsPredecessorExit && seconds(sibling.notBefore()) <= s.Now
			described.DefersPreemption = described.DefersPreemption || goesFirst || promised(sibling)
		}
	}
}

// awaitsPlacement reports whether Nomad may be about to place a part. Only the allocation tells where:
// an admission that seemed to fail, or that of an earlier controller, may still arrive.
func (c *Controller) awaitsPlacement(g *gang) bool {
	r := g.Record
	return r != nil && r.Phase == record.Starting && len(g.AttemptAllocs()) == 0 && time.Since(r.Current.Admitted) < c.config.StartTimeout
}

// avoidsSiblingsGPUs reports whether a part of one member needs GPUs that no other of its group has.
// Whole GPUs are such anyway.
func (g *gang) avoidsSiblingsGPUs() bool {
	described := &g.description.gang
	return !described.DistinctOptional && described.Groups[0].DistinctSet != 0 &&
		slices.ContainsFunc(g.Spec().Groups[0].Shares, func(share jobspec.Share) bool { return share.Milli < names.WholeGPU })
}

// mindsSiblings reports whether a part's place depends on where the others are. Such parts are
// admitted one in a cycle.
func (g *gang) mindsSiblings() bool {
	if !g.derived() || g.Spec().Size() != 1 || len(g.description.gang.Groups) == 0 {
		return false
	}
	group := &g.description.gang.Groups[0]
	return g.Spec().Service() || len(group.Limits)+len(group.Spreads) > 0 || g.avoidsSiblingsGPUs()
}
