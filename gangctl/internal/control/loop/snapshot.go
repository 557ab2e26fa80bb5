package loop

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// snapshot is the scheduler's view, with the way back from it.
type snapshot struct {
	sched.Snapshot
	gangs map[string]*gang
	// claims has those that some gang asks for. No other is worth telling the scheduler of.
	claims map[string]bool
	// counted has the allocations that are in the snapshot as members.
	counted map[*nomad.Alloc]bool
}

// errStandIn is the trouble of a stand-in, which keeps any decision from being carried out on it.
var errStandIn = errors.New("the gang only stands in for another")

func seconds(t time.Time) sched.Seconds {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}

// moment rounds up, so that waking at it is never too early.
func moment(s sched.Seconds) time.Time {
	const farFuture = 1e11
	if s == 0 || s > farFuture {
		return time.Time{}
	}
	return time.UnixMilli(int64(math.Ceil(s * 1e3))).UTC()
}

func (c *Controller) takeSnapshot() {
	now := time.Now()
	s := c.newSnapshot(now, nil)
	c.keepBooks(s, now)
	c.snapshot = s
}

// newSnapshot lacks the usage. It also has the claims that some further groups ask for.
func (c *Controller) newSnapshot(now time.Time, further []sched.Group) *snapshot {
	s := &snapshot{gangs: make(map[string]*gang, len(c.gangs)), claims: map[string]bool{}, counted: make(map[*nomad.Alloc]bool, len(c.gangs))}
	s.Now, s.Nodes = seconds(now), c.cluster.Sched
	s.Promised, s.Reservations = c.decision.Promised, c.decision.Reservations
	c.limitLine()
	var gangs []*gang
	for _, g := range c.gangs {
		if standIn := g.StandIn(g.trouble != nil); standIn != nil {
			g = &gang{key: g.key, part: g.part, Gang: *standIn, description: g.description, trouble: errStandIn}
		}
		if g.overflow || !g.held() || g.Phase() == record.Done && !g.HoldsResources() {
			continue
		}
		gangs = append(gangs, g)
		s.noteClaims(c.describe(g).gang.Groups)
	}
	s.noteClaims(further)
	for _, g := range gangs {
		if described := c.schedGang(s, g); described != nil {
			s.Gangs, s.gangs[described.ID] = append(s.Gangs, described), g
		}
	}
	slices.SortFunc(s.Gangs, func(a, b *sched.Gang) int { return cmp.Compare(a.ID, b.ID) })
	c.addOthers(s)
	return s
}

func (s *snapshot) noteClaims(groups []sched.Group) {
	for _, group := range groups {
		for _, claim := range group.Claims {
			s.claims[claim] = true
		}
	}
}

// schedGang returns nil for a gang that is none of the scheduler's business.
func (c *Controller) schedGang(s *snapshot, g *gang) *sched.Gang {
	d, phase := c.describe(g), g.Phase()
	if len(d.gang.Groups) == 0 {
		return nil
	}
	described := d.gang
	described.Submitted = seconds(g.Job.Submitted)
	if r := g.Record; r != nil {
		described.Submitted = seconds(r.Submitted)
		if phase != record.Queued {
			described.Queue = cmp.Or(described.Queue, r.Current.Queue)
		}
	}
	switch {
	case phase == record.Starting || phase == record.Running:
		current := &g.Record.Current
		described.Phase, described.Members = sched.Active, c.activeMembers(s, g)
		described.Started, described.Warned = seconds(cmp.Or(current.Started, current.Admitted)), current.Warned
		described.Grow, described.Preparing = d.spec.Options.Grow && g.CanGrow(), !g.RanCommands() && d.spec.NeedsPreparation()
		if slices.ContainsFunc(described.Groups, func(group sched.Group) bool { return group.Min > 0 }) && !g.CanShrink() {
			described.Groups = slices.Clone(described.Groups)
			for i := range described.Groups {
				described.Groups[i].Min = 0
			}
		}
	case g.HoldsResources(), phase == record.Stopping:
		described.Phase = sched.Stopping
		for _, alloc := range g.Allocs {
			described.Members = c.addMember(s, described.Members, g, alloc, true)
		}
		c.addFormer(s, g, &described)
	case phase != record.Queued, !g.Admissible(), d.problem != nil, d.spec.Size() == 0:
		return nil
	default:
		described.After = c.dependencies(g)
		// A job that runs as parts is in line only for the verdict on its dependencies.
		if d.spec.Kind == jobspec.Launcher || d.spec.Kind != jobspec.Gang && dependenciesMet(described.After) {
			return nil
		}
		if parent := c.parent(g); parent != nil {
			if !parent.MayStartDerived(*g.part) {
				return nil
			}
			c.amongSiblings(s, g, parent, &described)
		} else if g.derived() && c.unreadableRecord(g.part.Parent) == "" {
			// Its parent is gone or starts anew, so it is about to be stopped.
			return nil
		}
		described.NoPreempt = !g.MayPreempt()
		if g.AwaitsPredecessorExit {
			described.NotBefore = s.Now + listInterval.Seconds()
		}
		c.addFormer(s, g, &described)
	}
	c.restrict(g, &described)
	described.NotBefore = max(described.NotBefore, seconds(g.notBefore()))
	return &described
}

// addFormer tells the scheduler where a gang that restarts has run.
func (c *Controller) addFormer(s *snapshot, g *gang, described *sched.Gang) {
	if g.Record == nil && len(g.Predecessors) == 0 {
		return
	}
	allocs, keepUntil := g.PreviousRoom()
	described.KeepUntil = seconds(keepUntil)
	for _, alloc := range allocs {
		if m, known := c.room(s, alloc); known {
			m.Group, m.Leaving = g.GroupOf(alloc), false
			described.Former = append(described.Former, m)
			described.FormerPlaced = max(described.FormerPlaced, alloc.CreateIndex)
		}
		// Its successor takes over its place in the queue's quota, and nobody else can have its node.
		s.counted[alloc] = s.counted[alloc] || g.HandsOverDisk(alloc)
	}
}

func (g *gang) notBefore() time.Time {
	var at time.Time
	if g.Record != nil {
		at = g.Record.NotBefore
	}
	if g.trouble != nil && g.retryAt.After(at) {
		at = g.retryAt
	}
	if g.refusal != nil && g.refusal.waitUntil.After(at) {
		at = g.refusal.waitUntil
	}
	return at
}

// activeMembers follows what Nomad really did. Only for a group that it has yet to place does
// the plan stand in.
func (c *Controller) activeMembers(s *snapshot, g *gang) []sched.Member {
	members := make([]sched.Member, 0, len(g.AttemptAllocs()))
	for _, m := range g.Members() {
		if m.Alloc != nil {
			members = c.addMember(s, members, g, m.Alloc, false)
		}
	}
	if planned := g.inFlight(); planned != nil {
		members = append(members, planned.membersIn(c.cluster)...)
	}
	for _, alloc := range g.AttemptAllocs() {
		arriving := g.Phase() == record.Starting || slices.Contains(g.Record.Current.Growing, alloc.Group)
		if arriving && g.flight != nil && !alloc.Leaving {
			s.counted[alloc] = true
		}
		members = c.addMember(s, members, g, alloc, !arriving || alloc.Leaving)
	}
	return members
}

// addMember adds an allocation, unless it holds nothing or is counted already.
func (c *Controller) addMember(s *snapshot, members []sched.Member, g *gang, alloc *nomad.Alloc, leaving bool) []sched.Member {
	m, holds := c.holding(s, alloc)
	if !holds {
		return members
	}
	s.counted[alloc] = true
	m.Group, m.Leaving = g.GroupOf(alloc), leaving
	if len(m.GPUs) > 0 {
		m.Variant = max(0, slices.IndexFunc(g.description.gang.Groups[m.Group].Variants, func(v sched.Variant) bool {
			mask := v.Shares[0].GPUs
			return mask == nil || slices.ContainsFunc(m.GPUs, func(b sched.BookedShare) bool { return mask.Mask[m.Node]>>b.GPU&1 == 1 })
		}))
	}
	return append(members, m)
}

func (c *Controller) holding(s *snapshot, alloc *nomad.Alloc) (m sched.Member, holds bool) {
	if !alloc.Live() || s.counted[alloc] {
		return m, false
	}
	return c.room(s, alloc)
}

// room is what an allocation holds or has held, unless its node is gone.
func (c *Controller) room(s *snapshot, alloc *nomad.Alloc) (m sched.Member, known bool) {
	index, known := c.cluster.Index[alloc.NodeID]
	if !known {
		return m, false
	}
	node := c.cluster.Nodes[index]
	m = sched.Member{Node: index, Resources: alloc.Holdings.Resources, Leaving: alloc.Leaving, Downloading: c.stuckInDownload(alloc)}
	for _, booking := range alloc.Holdings.GPUs {
		if gpu := node.GPUIndex(booking.UUID); gpu >= 0 {
			m.GPUs = append(m.GPUs, sched.BookedShare{GPU: gpu, Milli: booking.Milli})
		}
	}
	for _, port := range alloc.Holdings.Ports {
		if len(s.claims) > 0 && s.claims[fit.PortClaim(port.Value)] && slices.Contains(node.Addresses[fit.DefaultNetwork], port.HostIP) {
			m.Claims = append(m.Claims, fit.PortClaim(port.Value))
		}
	}
	return m, true
}

func (c *Controller) addOthers(s *snapshot) {
	for key, entry := range c.mirror.Entries {
		for _, alloc := range entry.Allocs {
			m, holds := c.holding(s, alloc)
			if !holds {
				continue
			}
			other := sched.Other{Member: m, Ambient: entry.Job != nil && entry.Job.Type == api.JobTypeSystem}
			if len(m.GPUs) > 0 {
				other.Queue = c.defaultQueue(key.Namespace)
			}
			s.Others = append(s.Others, other)
		}
	}
}

// defaultQueue is the queue that a namespace's jobs without the hold count against, or "".
func (c *Controller) defaultQueue(namespace string) string {
	queue, _ := c.queueFor(namespace, "", 0) // A namespace may have none.
	return queue
}
