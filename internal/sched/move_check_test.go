package sched

import (
	"slices"

	"github.com/stretchr/testify/require"
)

// This file has the world's part in moves. Its checks use nothing of the scheduler's own bookkeeping.

// move stops a gang for a move or at the end of its turn, if it may be.
func (w *world) move(g *Gang, stop Stop) {
	require.Equal(w.t, Active, g.Phase)
	require.True(w.t, w.config.MayMove(g), "%s is not movable", g.ID)
	require.False(w.t, g.Preparing || w.Now-g.Started < w.config.MinRunTime, "%s is too young", g.ID)
	if stop.For != "" {
		require.True(w.t, w.gang(stop.For).Phase == Waiting && !w.gang(stop.For).NoPreempt, "nobody may be stopped for %s", stop.For)
	}
	if stop.Kind == Move {
		g.Moves++
		require.LessOrEqual(w.t, g.Moves, w.config.Moves.MaxPerGang)
		require.True(w.t, stop.For == "" || slices.Contains(w.Promised, stop.For), "moves must make %s fit", stop.For)
		require.GreaterOrEqual(w.t, w.speed(g, stop.To), w.speed(g, g.Members), "%s is moved to a slower model", g.ID)
	}
	if stop.Kind == Move || stop.To != nil {
		require.Len(w.t, stop.To, len(g.Members), "%s has no new place of its size", g.ID)
		require.Empty(w.t, gangFault(&w.Snapshot, w.config.Levels, g, stop.To), g.ID)
		g.MovingTo, g.KeepUntil = stop.To, forever
	}
	if g.Endless {
		require.Empty(w.t, overbooking(w.Nodes, append(w.heldRoom(false), stop.To...)), "the new place of the service %s isn't free", g.ID)
	}
	g.Phase = Stopping
	w.moves[stop.Kind]++
}

func (w *world) speed(g *Gang, members []Member) float64 {
	speed := forever
	for _, m := range members {
		for _, share := range m.GPUs {
			speed = min(speed, g.Throughput[w.Nodes[m.Node].GPUs[share.GPU].Model])
		}
	}
	return speed
}

// heldRoom returns all members there are now, or else those that there will be after the exits and the moves.
func (w *world) heldRoom(afterMoves bool) (members []Member) {
	for _, other := range w.Others {
		members = append(members, other.Member)
	}
	for _, g := range w.Gangs {
		for _, m := range g.Members {
			if !afterMoves || g.Phase == Active && !m.Leaving {
				members = append(members, m)
			}
		}
		if afterMoves {
			members = append(members, g.MovingTo...)
		}
	}
	return members
}

// checkMovesEnd holds a decision to starting each moved gang in its new place, once nobody is left to exit.
func (w *world) checkMovesEnd(d Decision) {
	if slices.ContainsFunc(d.Stops, func(s Stop) bool { return s.Kind == Turn }) {
		require.True(w.t, slices.ContainsFunc(d.Stops, func(s Stop) bool { return s.Kind == Turn && (s.To != nil || s.For != "") }), "turns end for nobody")
	}
	anyLeaves := slices.ContainsFunc(w.Gangs, func(g *Gang) bool {
		stopped := slices.ContainsFunc(d.Stops, func(s Stop) bool { return s.Gang == g.ID })
		return g.Phase == Stopping || stopped && g.Phase == Active || slices.ContainsFunc(g.Members, func(m Member) bool { return m.Leaving })
	})
	for _, g := range w.Gangs {
		if g.Phase != Waiting || g.MovingTo == nil || w.placesMayBeLost {
			continue
		}
		at := slices.IndexFunc(d.Admissions, func(a Admission) bool { return a.Gang == g.ID })
		if at >= 0 {
			require.ElementsMatch(w.t, places(g.MovingTo), places(d.Admissions[at].Members), "%s starts elsewhere", g.ID)
		} else {
			require.True(w.t, anyLeaves, "%s is left without a place: %s", g.ID, d.Waits()[g.ID].Reason)
		}
	}
}

// checkNewPlaces makes sure that nobody else has been given the new place of a gang.
func (w *world) checkNewPlaces() {
	if !w.placesMayBeLost {
		require.Empty(w.t, overbooking(w.Nodes, w.heldRoom(true)), "a new place is given out twice")
	}
}
