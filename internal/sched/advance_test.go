package sched

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// reserve reads a line such as "reserve NAME from=100 to=200 nodes=0,1 gpus=2 user=alice at_start=requeue". With gpus
// it has the first so many GPUs of each of the nodes.
func (s *script) reserve(name string) {
	r := AdvanceReservation{Name: name, Start: s.number("from", 0), End: s.number("to", 0), DrainFrom: s.number("drain_from", 0), Queue: s.text("queue")}
	r.When, r.Nodes = fmt.Sprintf("from %g to %g", r.Start, r.End), make([]ReservedNode, len(s.Nodes))
	r.AtStart = map[string]AtStart{"requeue": RequeueRunning, "stop": StopRunning}[s.text("at_start")]
	r.Users = strings.Fields(s.text("user"))
	gpus := s.count("gpus", 0)
	for text := range strings.SplitSeq(s.text("nodes"), ",") {
		node, err := strconv.Atoi(text)
		require.NoError(s.t, err)
		r.Nodes[node] = ReservedNode{Whole: gpus == 0, GPUs: 1<<gpus - 1}
	}
	s.Advance, s.StopTime = append(slices.Clone(s.Advance), r), 30
}

// intrudes reports whether any of some members lies in a reservation that isn't for their gang. It relies on the
// names of queues as checkLimits does.
func intrudes(r *AdvanceReservation, g *Gang, members []Member) bool {
	if r.Queue != "" && strings.HasPrefix(g.Queue, r.Queue) || slices.Contains(r.Users, g.Owner) {
		return false
	}
	return slices.ContainsFunc(members, func(m Member) bool {
		n := r.Nodes[m.Node]
		return !m.Leaving && (n.Whole || g.Exclusive && n.GPUs != 0 || slices.ContainsFunc(m.GPUs, func(b BookedShare) bool { return n.GPUs&(1<<b.GPU) != 0 }))
	})
}

// checkAdvanceReservations: no room is given, promised, kept or moved to that would then be in use during a
// reservation for others, and what runs in one is stopped if, and only if, the operator has chosen that.
func (w *world) checkAdvanceReservations(d Decision) {
	due := map[string]bool{}
	for i := range w.Advance {
		r := &w.Advance[i]
		check := func(what, id string, members []Member, start Seconds) {
			g := w.gang(id)
			meets := g.Walltime == 0 && max(start, w.Now) >= r.DrainFrom || g.Walltime > 0 && start+g.Walltime > r.Start
			if meets && max(start, w.Now) < r.End && intrudes(r, g, members) {
				require.Failf(w.t, "a reservation is passed", "the %s of %s at %g lies in %+v", what, id, w.Now, *r)
			}
		}
		for _, a := range d.Admissions {
			if g := w.gang(a.Gang); g.Phase == Active {
				check("growth", a.Gang, a.Members, g.Started)
			} else {
				check("admission", a.Gang, a.Members, w.Now)
			}
		}
		for _, kept := range d.Reservations {
			check("kept room", kept.Gang, kept.Members, max(kept.At, w.Now))
		}
		for _, stop := range d.Stops {
			// Its walltime goes on across the move.
			check("move", stop.Gang, stop.To, w.gang(stop.Gang).Started+w.config.Moves.RestartCost)
		}
		for _, g := range w.Gangs {
			// A gang that restarts loses what is reserved of its room.
			w.contested[g.ID] = w.contested[g.ID] || g.Phase != Active && w.Now < r.End && (intrudes(r, g, g.Former) || intrudes(r, g, g.MovingTo))
			if r.AtStart != LeaveRunning && r.Start <= w.Now && w.Now < r.End && g.Phase == Active && intrudes(r, g, g.Members) {
				due[g.ID] = true
			}
		}
	}
	for _, stop := range d.Stops {
		if stop.Kind == Vacate || stop.Kind == Expel {
			require.True(w.t, due[stop.Gang], "%s is stopped for no reservation", stop.Gang)
		}
		if stop.Kind == Vacate || stop.Kind == Expel || stop.Kind == Timeout {
			delete(due, stop.Gang)
		}
	}
	require.Empty(w.t, due, "these run on in a reservation")
}

func drawAdvanceReservation(t *rapid.T, w *world) AdvanceReservation {
	r := AdvanceReservation{Name: fmt.Sprint("r", len(w.Advance)), Nodes: make([]ReservedNode, len(w.Nodes))}
	r.Start = w.Now + pick(t, "start", 300, 0.0, 90, 1000)
	r.End, r.DrainFrom = r.Start+pick(t, "length", 400, 50.0, 1500), r.Start-pick(t, "drain", forever, 0, 100)
	r.AtStart = pick(t, "at its start", RequeueRunning, LeaveRunning, StopRunning)
	switch pick(t, "for", "maintenance", "a queue", "a user") {
	case "a queue":
		r.Queue = pick(t, "reserved for", w.config.queues()...).Name
	case "a user":
		r.Users = []string{"alice"}
	}
	whole := rapid.Bool().Draw(t, "whole nodes")
	for node := range r.Nodes {
		if rapid.Bool().Draw(t, "reserved") {
			r.Nodes[node].Whole = whole
			if !whole {
				r.Nodes[node].GPUs = uint64(between(t, "reserved GPUs", 0, 1<<len(w.Nodes[node].GPUs)-1))
			}
		}
	}
	return r
}

// The world checks each decision, in checkAdvanceReservations.
func TestNoAdvanceReservationIsPassed(t *testing.T) {
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(w *world) {
			for _, g := range w.Gangs {
				if g.Owner == "" {
					g.Owner = pick(t, "owner", "bob", "alice")
				}
			}
			w.Advance = slices.DeleteFunc(slices.Clone(w.Advance), func(r AdvanceReservation) bool { return r.End <= w.Now })
			if len(w.Advance) == 0 || rarely(t, "another reservation") {
				w.Advance, w.StopTime = append(w.Advance, drawAdvanceReservation(t, w)), 20
				w.placesMayBeLost = true
			}
			countWhatMeetsReservations(w, w.scheduler().Decide(&w.Snapshot), reached)
		})
	})
	for _, kind := range []string{"backfill", "admission inside", "growth", "preemption", "kept room", "requeue", "end", "reason"} {
		require.Positive(t, reached[kind], "the test must reach %s: %v", kind, reached)
	}
}

func countWhatMeetsReservations(w *world, d Decision, counts map[string]int) {
	r := &w.Advance[0]
	for _, a := range d.Admissions {
		switch g := w.gang(a.Gang); {
		case g.Phase == Active:
			counts["growth"]++
		case intrudes(r, g, a.Members):
			counts["backfill"]++
		case r.active(w.Now) && r.hasAny(g, a.Members):
			counts["admission inside"]++
		}
	}
	for _, stop := range d.Stops {
		counts[map[StopKind]string{Preempt: "preemption", Vacate: "requeue", Expel: "end"}[stop.Kind]]++
	}
	counts["kept room"] += len(d.Reservations)
	for _, wait := range d.Waits() {
		counts["reason"] += strings.Count(wait.Reason, "; the reservation")
	}
}

func TestNoMoveOrTurnPassesAnAdvanceReservation(t *testing.T) {
	reached := map[StopKind]int{}
	rapid.Check(t, func(t *rapid.T) {
		w := drawTwoModels(t)
		if rapid.Bool().Draw(t, "rounds") {
			withRounds(w)
		}
		for step := range 14 {
			if len(w.Advance) == 0 || w.Advance[0].End <= w.Now {
				w.Advance, w.StopTime = []AdvanceReservation{drawAdvanceReservation(t, w)}, 20
			}
			g := drawMovableGang(t, step)
			g.Owner, g.Walltime = pick(t, "owner", "bob", "alice"), pick(t, "walltime", 0, 300.0, 2000)
			w.submit(g)
			for _, g := range slices.Clone(w.Gangs) {
				if g.Phase == Active && rarely(t, "ends") {
					w.finish(g.ID, Succeeded)
				}
			}
			for stops := w.decide().Stops; len(stops) > 0; stops = w.decide().Stops {
				for _, stop := range stops {
					reached[stop.Kind]++
				}
				w.exitAll()
			}
			w.advance(130)
		}
	})
	require.Greater(t, min(reached[Move], reached[Turn]), 10, "the test must reach moves and turns")
}
