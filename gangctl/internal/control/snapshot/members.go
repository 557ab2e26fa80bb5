package snapshot

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// addActiveMembers follows what Nomad really did. Only while it has yet to place the members of an
// admission does the plan stand in for those.
func (t *translation) addActiveMembers() {
	j := t.job
	t.gang.Members = make([]sched.Member, 0, len(j.AttemptAllocs()))
	for _, m := range j.Members() {
		if m.Alloc != nil {
			t.addMember(m.Alloc, false)
		}
	}
	t.gang.Members = append(t.gang.Members, t.plannedMembers()...)
	for _, alloc := range j.AttemptAllocs() {
		arriving := !alloc.Leaving && (j.Phase() == record.Starting || slices.Contains(j.Record.Current.Growing, alloc.Group))
		if arriving && j.Placing != nil {
			t.counted[alloc] = true
		}
		t.addMember(alloc, !arriving)
	}
}

// plannedMembers returns those that Nomad has yet to place. They also stand for the allocations that an
// admission has made before its write is known to have arrived.
func (t *translation) plannedMembers() []sched.Member {
	for _, alloc := range t.job.Allocs {
		if t.job.Admitting() && alloc.CreateIndex > t.job.Work.LastIndex {
			t.counted[alloc] = true
		}
	}
	members := slices.Clone(t.job.Placing.MembersIn(t.state.Cluster))
	for i, m := range members {
		// The job may have been submitted again since, with other groups.
		if m.Group >= len(t.gang.Groups) || m.Variant >= len(t.gang.Groups[m.Group].Variants) {
			members[i].Group, members[i].Variant = min(m.Group, len(t.gang.Groups)-1), 0
		}
	}
	return members
}

// addMember adds an allocation to the gang, unless it holds nothing or is counted already.
func (t *translation) addMember(alloc *nomad.Alloc, leaving bool) {
	m, holds := t.uncounted(alloc)
	if !holds {
		return
	}
	t.counted[alloc] = true
	m.Group, m.Leaving = t.job.GroupOf(alloc), leaving
	if len(m.GPUs) > 0 {
		m.Variant = max(0, slices.IndexFunc(t.gang.Groups[m.Group].Variants, func(v sched.Variant) bool {
			filter := v.Shares[0].GPUs
			return filter == nil || slices.ContainsFunc(m.GPUs, func(b sched.BookedShare) bool { return filter.Mask[m.Node]>>b.GPU&1 == 1 })
		}))
	}
	t.gang.Members = append(t.gang.Members, m)
}

// addPreviousRoom tells the scheduler where a gang that restarts has run.
func (t *translation) addPreviousRoom() {
	j := t.job
	if j.Record == nil && len(j.Predecessors) == 0 {
		return
	}
	allocs, keepUntil := j.PreviousRoom()
	t.gang.KeepUntil = Seconds(keepUntil)
	for _, alloc := range allocs {
		if m, known := t.room(j, alloc); known {
			m.Group, m.Leaving = j.GroupOf(alloc), false
			t.gang.Former = append(t.gang.Former, m)
			t.gang.FormerPlaced = max(t.gang.FormerPlaced, alloc.CreateIndex)
		}
		// Its successor takes over its place in the queue's quota, and nobody else can have its node.
		if j.HandsOverDisk(alloc) {
			t.counted[alloc] = true
		}
	}
}

// others returns what the job holds apart from its gang's members.
func (t *translation) others() []sched.Other {
	var others []sched.Other
	for _, alloc := range t.job.Allocs {
		m, holds := t.uncounted(alloc)
		if !holds {
			continue
		}
		other := sched.Other{Member: m, Ambient: t.job.Job != nil && t.job.Job.Type == api.JobTypeSystem}
		if len(m.GPUs) > 0 {
			other.Queue = t.state.DefaultQueue(t.job.Key.Namespace)
		}
		others = append(others, other)
	}
	return others
}

// uncounted returns what an allocation holds, unless that is nothing or the gang accounts for it.
func (t *translation) uncounted(alloc *nomad.Alloc) (m sched.Member, holds bool) {
	if !alloc.Live() || t.counted[alloc] {
		return m, false
	}
	return t.room(t.job, alloc)
}

// room is what one of a job's allocations holds or has held, unless its node is gone.
func (t *translation) room(owner *state.Job, alloc *nomad.Alloc) (m sched.Member, known bool) {
	index, known := t.state.Cluster.Index[alloc.NodeID]
	if !known {
		return m, false
	}
	node := t.state.Cluster.Nodes[index]
	m = sched.Member{Node: index, Resources: alloc.Holdings.Resources, Leaving: alloc.Leaving, Downloading: owner.StuckInDownload(alloc)}
	for _, share := range alloc.Holdings.GPUs {
		if gpu := node.GPUIndex(share.UUID); gpu >= 0 {
			m.GPUs = append(m.GPUs, sched.BookedShare{GPU: gpu, Milli: share.Milli})
		}
	}
	for _, port := range alloc.Holdings.Ports {
		if len(t.claims) > 0 && t.claims[fit.PortClaim(port.Value)] && slices.Contains(node.Addresses[fit.DefaultNetwork], port.HostIP) {
			m.Claims = append(m.Claims, fit.PortClaim(port.Value))
		}
	}
	return m, true
}
