package journal

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// This file makes the entries about members. Its functions are pure.

// noRank is that of an allocation which the gate never let pass.
const noRank = -1

// causeShrunk is that of a member which its gang has gone on without.
const causeShrunk = "shrunk"

// role is what an allocation is to its gang, as far as that is known.
type role struct {
	// rank is the GANG_RANK that it is told, which for an independent member is its index.
	rank int
	// first marks the gang's first member, or its only one.
	first bool
	// dropped says that its attempt has gone on without it.
	dropped bool
	// group is that of the jobspec, or nil.
	group        *jobspec.Group
	interruption life.Interruption
	waits        waits
}

// rolesOf returns the roles of a record's members by the IDs of their allocations. The gang must have a jobspec.
func rolesOf(g *life.Gang) map[string]role {
	roles := map[string]role{}
	for _, m := range g.Members() {
		if m.Alloc != nil {
			group := g.SpecGroup(m.SpecIndex)
			roles[m.Alloc.ID] = role{
				rank: shownRank(g, m.Rank), first: m.Rank == 0, group: group, interruption: g.Interruption(m), waits: waitsOf(g, m.Alloc, group),
			}
		}
	}
	return roles
}

// shownRank returns the index of an independent member, which runs as a gang of one. Any other keeps its rank.
func shownRank(g *life.Gang, rank int) int {
	if index, independent := g.TaskIndex(); independent {
		return index
	}
	return rank
}

// isDropped reports whether a record's attempt goes on without one of its allocations, which must be no member.
func isDropped(r *record.Record, alloc *nomad.Alloc) bool {
	return r.Phase == record.Running && r.Current.Gated && alloc.Leaving || slices.Contains(r.Current.Dropped, gate.ShortID(alloc.ID))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// memberOf returns the entry of an allocation. node may be nil. What isn't known any more is taken from the last
// entry about it, which may be empty.
func memberOf(alloc *nomad.Alloc, node *nomad.Node, as role, last history.Member, now time.Time) history.Member {
	m := history.Member{
		AllocID: alloc.ID, Revision: revisionAt(alloc.ModifyIndex), Group: alloc.Group, Rank: as.rank, Node: alloc.NodeID, Status: alloc.Status,
	}
	span := billedTime(alloc, as, now)
	m.Booked, m.Released, m.Provisional = span.from, span.until, span.provisional
	if !last.Booked.Equal(last.Released) {
		// Nomad keeps only the latest start of a task, and its latest events.
		m.MergeBooked(last)
	}
	if alloc.Lost() && !last.Released.IsZero() {
		// Nomad goes on changing an allocation that it has given up.
		m.Booked, m.Released, m.Provisional = last.Booked, last.Released, last.Provisional
	}
	switch as.interruption {
	case life.Stopped:
		m.Status = report.MemberStopped
	case life.Killed:
		m.Status = report.MemberKilled
	case life.NotInterrupted:
	}
	if as.group != nil {
		m.Group = as.group.Name
	}
	m.ExitCode = life.ExitCode(alloc, as.group)
	switch {
	case !as.dropped:
	case as.rank == noRank && (m.Booked.IsZero() || m.Booked.Equal(m.Released)):
		m.Cause = string(record.PlacementFailed)
	default:
		m.Cause = causeShrunk
	}
	if last.AllocID != "" {
		m.Node, m.GPUs = last.Node, last.GPUs
		return m
	}
	for _, share := range alloc.Holdings.GPUs {
		m.GPUs = append(m.GPUs, history.Share{UUID: share.UUID, Model: modelOf(node, share.UUID), Milli: share.Milli})
	}
	if node != nil {
		m.Node = node.Name
	}
	return m
}

func modelOf(node *nomad.Node, uuid string) string {
	if node != nil {
		if i := node.GPUIndex(uuid); i >= 0 {
			return node.GPUs[i].Model
		}
	}
	return ""
}

// releasedAt returns a member whose allocation has left Nomad without an end, as by a purge.
func releasedAt(m history.Member, at time.Time) history.Member {
	m.Booked = cmp.Or(m.Booked, at.UTC())
	m.Released, m.Status = latest(m.Booked, at.UTC()), report.MemberStopped
	return m
}

// telltaleTask names the task whose output may explain a failure, or returns "". That is one which has failed. If
// the attempt has failed as a whole, as at its walltime, it is the main task of the first member.
func telltaleTask(alloc *nomad.Alloc, as role, failedAsWhole bool) string {
	for _, name := range life.OwnTasks(alloc) {
		task := alloc.Tasks[name]
		speaksForAll := failedAsWhole && as.first && as.group != nil && slices.Contains(as.group.MainTasks(), name)
		if (task.Failed || speaksForAll) && task.Ended && !task.Started.IsZero() {
			return name
		}
	}
	return ""
}

// mean is a running mean of samples.
type mean struct{ sum, count float64 }

func (m mean) value() *float64 {
	if m.count == 0 {
		return nil
	}
	return new(min(1, max(0, m.sum/m.count)))
}

// withSample adds a sample, which counts once for each SampleInterval of its length.
func (m mean) withSample(part float64, length time.Duration) mean {
	// The comparison also leaves out what is not a number.
	if valid := part >= 0; !valid {
		return m
	}
	weight := float64(length) / float64(SampleInterval)
	return mean{m.sum + weight*min(1, part), m.count + weight}
}
