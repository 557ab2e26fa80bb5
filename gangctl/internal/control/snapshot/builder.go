// Package snapshot turns what is known of the jobs into what the scheduler is shown. It does no I/O, and
// keeps its work on the jobs that haven't changed.
package snapshot

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// Builder makes one snapshot after another. It is not safe for concurrent use.
type Builder struct {
	// entries has the jobs that add anything to a snapshot, and ordered has the same by their IDs.
	entries map[jobspec.Key]*entry
	ordered []*entry
	// requests counts the gangs that request each static port. No other port is worth telling the
	// scheduler of. claims has the same ports, and is replaced rather than changed.
	requests map[string]int
	claims   map[string]bool
}

// entry is what one job adds to a snapshot.
type entry struct {
	id  string
	key jobspec.Key
	// gang is nil for a job that the scheduler has nothing to decide about.
	gang *sched.Gang
	// others has the job's allocations that are no members of gang.
	others []sched.Other
	// requested has the static ports that the job asks for.
	requested []string
	// tentative says that gang is in the snapshot only to keep its room, and that no decision about it may be
	// carried out: it stands in for a job that can't keep its own, or it counts on what isn't certain yet.
	tentative bool
}

// NewBuilder returns a builder that knows no job.
func NewBuilder() *Builder {
	return &Builder{entries: map[jobspec.Key]*entry{}, requests: map[string]int{}, claims: map[string]bool{}}
}

// Fresh returns a snapshot of a state that is built from nothing. Its members also show the static ports
// that some further groups request.
func Fresh(s *state.State, further []sched.Group) *sched.Snapshot {
	b := NewBuilder()
	for _, claim := range claimsOf(further) {
		b.requests[claim]++
	}
	fresh := b.Build(s, maps.Keys(s.Jobs), s.Snapshot.Promised)
	fresh.Usage, fresh.Reservations = s.Snapshot.Usage, s.Snapshot.Reservations
	fresh.Rounds = s.Snapshot.Rounds
	fresh.Advance, fresh.StopTime = s.Snapshot.Advance, s.Snapshot.StopTime
	return fresh
}

// Build returns the snapshot of a state, without the usage and the reservations. changed must name every
// job that differs from the last call's, or is gone, and every job whose place in the snapshot depends on
// such a one, on the time, or on promised.
func (b *Builder) Build(s *state.State, changed iter.Seq[jobspec.Key], promised []string) *sched.Snapshot {
	shown := map[jobspec.Key]shownJob{}
	for key := range changed {
		shown[key] = show(s, key)
		b.countRequests(key, shown[key].requested())
	}
	if toggled := b.updateClaims(); len(toggled) > 0 {
		for key, j := range s.Jobs {
			if holdsPort(j.Allocs, toggled) || holdsPort(j.Predecessors, toggled) {
				shown[key] = show(s, key)
			}
		}
	}
	build := &build{state: s, claims: b.claims, promised: promised, expectedOutcomes: map[jobspec.Key]record.Outcome{}}
	for key, job := range shown {
		b.replace(key, build.translate(job))
	}

	snapshot := &sched.Snapshot{Now: Seconds(s.Now), Nodes: s.Cluster.Sched, Gangs: make([]*sched.Gang, 0, len(b.ordered)), Promised: promised}
	for _, e := range b.ordered {
		if e.gang != nil {
			snapshot.Gangs = append(snapshot.Gangs, e.gang)
		}
		snapshot.Others = append(snapshot.Others, e.others...)
	}
	return snapshot
}

// Claims returns the static ports that any gang of the last snapshot requests.
func (b *Builder) Claims() map[string]bool { return b.claims }

// Gang returns a job's gang in the last snapshot, or nil.
func (b *Builder) Gang(key jobspec.Key) *sched.Gang {
	if e := b.entries[key]; e != nil {
		return e.gang
	}
	return nil
}

// Job returns the job of a gang of the last snapshot. It returns false if there is no such gang, or if no
// decision about it may be carried out.
func (b *Builder) Job(id string) (key jobspec.Key, ok bool) {
	i, found := b.search(id)
	if !found {
		return key, false
	}
	e := b.ordered[i]
	return e.key, e.gang != nil && !e.tentative
}

func (b *Builder) search(id string) (int, bool) {
	return slices.BinarySearchFunc(b.ordered, id, func(e *entry, id string) int { return cmp.Compare(e.id, id) })
}

func (b *Builder) replace(key jobspec.Key, fresh entry) {
	e, empty := b.entries[key], fresh.gang == nil && len(fresh.others)+len(fresh.requested) == 0
	switch {
	case e == nil && empty:
	case e == nil:
		fresh.id, fresh.key = key.String(), key
		i, _ := b.search(fresh.id)
		b.entries[key], b.ordered = &fresh, slices.Insert(b.ordered, i, &fresh)
	case empty:
		i, _ := b.search(e.id)
		b.ordered = slices.Delete(b.ordered, i, i+1)
		delete(b.entries, key)
	default:
		fresh.id, fresh.key = e.id, key
		*e = fresh
	}
}

func (b *Builder) countRequests(key jobspec.Key, requested []string) {
	for _, claim := range requested {
		b.requests[claim]++
	}
	if e := b.entries[key]; e != nil {
		for _, claim := range e.requested {
			b.requests[claim]--
		}
	}
}

// updateClaims returns the ports that have come to be requested, or ceased to be.
func (b *Builder) updateClaims() (toggled map[string]bool) {
	toggled = map[string]bool{}
	for claim, count := range b.requests {
		if b.claims[claim] != (count > 0) {
			toggled[claim] = true
		}
		if count == 0 {
			delete(b.requests, claim)
		}
	}
	if len(toggled) > 0 {
		b.claims = make(map[string]bool, len(b.requests))
		for claim := range b.requests {
			b.claims[claim] = true
		}
	}
	return toggled
}

func claimsOf(groups []sched.Group) (claims []string) {
	for i := range groups {
		claims = append(claims, groups[i].Claims...)
	}
	return claims
}

func holdsPort(allocs []*nomad.Alloc, claims map[string]bool) bool {
	for _, alloc := range allocs {
		for _, port := range alloc.Holdings.Ports {
			if claims[fit.PortClaim(port.Value)] {
				return true
			}
		}
	}
	return false
}

// Seconds is a time as the scheduler counts it. The zero time is 0.
func Seconds(t time.Time) sched.Seconds {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}

// Time is the inverse of Seconds. It rounds up, so that waking at it is never too early.
func Time(s sched.Seconds) time.Time {
	const farFuture = 1e11
	if s == 0 || s > farFuture {
		return time.Time{}
	}
	return time.UnixMilli(int64(math.Ceil(s * 1e3))).UTC()
}
