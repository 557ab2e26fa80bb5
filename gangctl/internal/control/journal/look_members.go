package journal

import (
	"reflect"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// This file is the part of a look that follows allocations.

// noteMembers brings the members up to date with the job's allocations.
func (l *look) noteMembers() {
	var roles map[string]role
	g := l.gang()
	if g != nil && len(l.allocs) > 0 {
		roles = rolesOf(g)
	}
	l.undecided = false
	present := 0
	for _, alloc := range l.allocs {
		m := l.members[alloc.ID]
		if m == nil {
			a := l.attemptFor(alloc)
			if a == nil {
				continue
			}
			m = l.addMember(alloc.ID, a)
			m.part = laterPartOf(l.record, alloc)
		}
		present++
		as, isMember := roles[alloc.ID]
		dropped := m.role.dropped || !isMember && g != nil && m.attempt == l.attempt && m.attempt.entry.ID == attemptID(l.record) && isDropped(l.record, alloc)
		if m.alloc == alloc && dropped == m.role.dropped && (!isMember || as.rank == m.role.rank && as.first == m.role.first) {
			continue
		}
		if isMember {
			if len(as.waits.release) == 0 {
				// A gang that is scaled to one member has still started as a larger one.
				as.waits.release = m.role.waits.release
			}
			m.role = as
		} else if g != nil {
			if m.role.dropped = dropped; m.role.rank == noRank {
				m.role.rank = shownRank(g, noRank)
			}
			m.role.interruption = g.Interruption(life.Member{Alloc: alloc, Succeeded: !alloc.Leaving})
		}
		l.noteMember(m, alloc)
	}
	if present < len(l.members) {
		l.releaseVanished()
	}
}

// attemptFor returns the attempt that a new allocation belongs to, or nil. One that Nomad makes between two
// attempts goes with the earlier.
func (l *look) attemptFor(alloc *nomad.Alloc) *trackedAttempt {
	j := l.facts
	if l.record == nil || j.Job != nil && j.Job.Form == jobspec.Plain && alloc.CreateIndex > j.Job.Index {
		return nil
	}
	for _, a := range []*trackedAttempt{l.attempt, l.earlier} {
		if a == nil || alloc.CreateIndex <= a.since {
			continue
		}
		if a == l.attempt && (a.entry.Cause != "" || j.Phase() == record.Queued) && !j.Idle() {
			// The record of the next attempt may be stored already.
			break
		}
		return a
	}
	l.undecided = l.undecided || !j.Idle()
	return nil
}

func (l *look) noteMember(m *trackedMember, alloc *nomad.Alloc) {
	entry := m.part.of(memberOf(alloc, l.nodes[alloc.NodeID], m.role, m.entry, l.now))
	m.entry.Revision = entry.Revision
	changed := !reflect.DeepEqual(entry, m.entry)
	m.entry, m.alloc = entry, alloc
	l.journal.tracker.sawAlloc(alloc.ModifyIndex)
	switch {
	case entry.Booked.IsZero():
	case l.record != nil && l.knows(l.record) && alloc.ModifyIndex < l.known.Allocs:
		m.attempt.entered, m.outputAsked = true, m.wantedOutput() != ""
	case changed || m.wantedOutput() != "":
		m.attempt.changedMembers = append(m.attempt.changedMembers, m)
	}
}

// releaseVanished forgets the members whose allocations Nomad no longer has, and releases those that it never saw end.
func (l *look) releaseVanished() {
	present := make(map[string]bool, len(l.allocs))
	for _, alloc := range l.allocs {
		present[alloc.ID] = true
	}
	var attempts []*trackedAttempt
	for id, m := range l.members {
		if present[id] {
			continue
		}
		delete(l.members, id)
		if m.entry.Released.IsZero() {
			m.entry = releasedAt(m.entry, l.now)
			m.entry.Revision = revisionAfter(m.alloc.ModifyIndex)
			m.attempt.changedMembers, attempts = append(m.attempt.changedMembers, m), append(attempts, m.attempt)
		}
	}
	for _, a := range attempts {
		l.enterAttempt(a)
	}
}
