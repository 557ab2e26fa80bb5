package snapshot

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// This file tells the scheduler which gangs may move, and which are on their way.

// Places returns a new place in the form in which it is stored, which outlasts changes to the cluster.
func Places(cluster *fit.Cluster, members []sched.Member) []record.Place {
	var places []record.Place
	for _, m := range members {
		node := cluster.Nodes[m.Node]
		place := record.Place{Group: m.Group, Variant: m.Variant, Node: node.ID}
		for _, share := range m.GPUs {
			place.GPUs = append(place.GPUs, record.PlacedGPU{UUID: node.GPUs[share.GPU].UUID, Milli: share.Milli})
		}
		places = append(places, place)
	}
	return places
}

// membersAt is the inverse of Places. It leaves out a member whose node, GPU or group is gone.
func membersAt(cluster *fit.Cluster, groups []sched.Group, places []record.Place) []sched.Member {
	var members []sched.Member
	for _, place := range places {
		node, known := cluster.Index[place.Node]
		if !known || place.Group < 0 || place.Group >= len(groups) {
			continue
		}
		group := &groups[place.Group]
		m := sched.Member{Group: place.Group, Node: node, Resources: group.Resources, Claims: group.Claims}
		if place.Variant > 0 && place.Variant < len(group.Variants) {
			m.Variant = place.Variant
		}
		for _, share := range place.GPUs {
			m.GPUs = append(m.GPUs, sched.BookedShare{GPU: cluster.Nodes[node].GPUIndex(share.UUID), Milli: share.Milli})
		}
		if !slices.ContainsFunc(m.GPUs, func(share sched.BookedShare) bool { return share.GPU < 0 }) {
			members = append(members, m)
		}
	}
	return members
}

// describeMoves comes last, when the gang has its phase and its members.
func (t *translation) describeMoves() {
	j, gang := t.job, &t.gang
	if r := j.Record; r != nil {
		gang.Moves = r.Moves
		if r.WalltimeUsed > 0 && gang.Walltime > 0 {
			gang.Walltime = max(1, gang.Walltime-r.WalltimeUsed.Seconds())
		}
	}
	if gang.Phase != sched.Active && j.Vetting.Suspension() == "" {
		t.keepNewPlace(j.NewPlace())
	}
	parent := t.state.Parent(j)
	if parent != nil && gang.Endless {
		t.describeReplicaMove(parent)
	}
	if gang.Phase != sched.Active || !t.state.Config.Sched.MayMove(gang) {
		return
	}
	switch {
	case !t.canMoveNow(parent):
		gang.Mobility = sched.Unmovable
	case parent != nil && KeepsApartFromSiblings(j, t.description):
		t.avoidSiblings(parent)
	}
}

// keepNewPlace puts a new place, if there is one, in the stead of the gang's former room.
func (t *translation) keepNewPlace(to []record.Place, until time.Time) {
	if members := membersAt(t.state.Cluster, t.gang.Groups, to); len(members) > 0 {
		t.gang.MovingTo, t.gang.KeepUntil, t.gang.Former, t.gang.FormerPlaced = members, Seconds(until), nil, 0
	}
}

// canMoveNow reports whether a move of an active gang could be carried out. parent may be nil.
func (t *translation) canMoveNow(parent *state.Job) bool {
	j := t.job
	if j.Admitting() || j.Failure != nil || j.Slow() || j.Vetting.Suspension() != "" || t.description.Problem != nil || !j.CanMove() {
		return false
	}
	if parent == nil {
		return !j.IsDerived() && !t.gang.Endless
	}
	if !parent.HasSpec() || parent.Job.Stop {
		return false
	}
	expected := parent.AfterWork()
	if !t.gang.Endless {
		return expected.MayStartDerived(j.AsDerived())
	}
	if m := expected.Record.MovedReplica(*j.DerivedID); m != nil {
		if last := t.state.Jobs[m.ID(parent.Key, m.LeavingTag).Key()]; last != nil && last.HasSpec() && (!last.Job.Stop || last.HoldsResources()) {
			return false
		}
	}
	return parent.Failure == nil && !parent.Slow() && expected.CanMoveReplica(life.DerivedJob{DerivedID: *j.DerivedID, Gang: &j.Gang})
}

// describeReplicaMove gives a service's replica its part in a move.
func (t *translation) describeReplicaMove(parent *state.Job) {
	gang, tag := &t.gang, t.job.DerivedID.Tag
	m := parent.AfterWork().Record.MovedReplica(*t.job.DerivedID)
	if m == nil {
		return
	}
	gang.Moves = m.Moves
	switch {
	case tag == m.NextTag:
		gang.NoPreempt = true
		if gang.Phase != sched.Active && t.job.Vetting.Suspension() == "" {
			t.keepNewPlace(m.To, m.Deadline)
		}
	case tag == m.LeavingTag || m.NextTag != "":
		gang.Protected, gang.Mobility = true, sched.Unmovable
		gang.Former, gang.KeepUntil, gang.FormerPlaced = nil, 0, 0
		for i := range gang.Members {
			gang.Members[i].Leaving = true
		}
	}
	if tag != m.Tag || m.NextTag == "" {
		return
	}
	// Until Nomad has the new replica, the old one holds the place for it.
	if next := t.state.Jobs[m.ID(parent.Key, m.NextTag).Key()]; next == nil || !next.HasSpec() {
		for _, member := range membersAt(t.state.Cluster, gang.Groups, m.To) {
			t.placeholders = append(t.placeholders, sched.Other{Member: member, Queue: gang.Queue})
		}
	}
}

// newPlaceOf returns where a sibling of the job is being moved to, unless the two run the same member.
func (t *translation) newPlaceOf(sibling, parent *state.Job) []sched.Member {
	id, own := sibling.DerivedID, t.job.DerivedID
	if id.Group == own.Group && id.Number == own.Number || !sibling.HasSpec() {
		return nil
	}
	var to []record.Place
	if r := sibling.AfterWork().Record; r != nil && r.Move != nil && sibling.Now.Before(r.Move.KeepUntil) && len(sibling.Placing.MembersIn(t.state.Cluster)) == 0 {
		to = r.Move.To
	}
	if m := parent.AfterWork().Record.MovedReplica(*id); m != nil && id.Tag == m.Tag {
		if next := t.state.Jobs[m.ID(parent.Key, m.NextTag).Key()]; next == nil || next.Placing == nil && !next.HoldsResources() {
			to = m.To
		}
	}
	return membersAt(t.state.Cluster, t.gang.Groups, to)
}

// KeepsApartFromSiblings reports whether there are places that a derived job can't have because its siblings are there.
func KeepsApartFromSiblings(j *state.Job, d *state.Description) bool {
	return DependsOnSiblings(j, d) && (len(d.Gang.Groups[0].Limits) > 0 || avoidsSiblingsGPUs(d))
}

// MayClash reports whether a derived job that keeps apart may be unable to have a place while a sibling has another.
func MayClash(d *state.Description, own, siblings sched.Member) bool {
	shared := func(share sched.BookedShare) bool {
		return slices.ContainsFunc(siblings.GPUs, func(other sched.BookedShare) bool { return other.GPU == share.GPU })
	}
	if avoidsSiblingsGPUs(d) && own.Node == siblings.Node && slices.ContainsFunc(own.GPUs, shared) {
		return true
	}
	return slices.ContainsFunc(d.Gang.Groups[0].Limits, func(limit sched.Limit) bool { return limit.Values[own.Node] == limit.Values[siblings.Node] })
}
