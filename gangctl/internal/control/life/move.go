package life

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// This file is about a batch gang that is stopped in order to start in another place. move_replica.go is about services.

// CanMove reports whether the gang runs undisturbed, so that a stop loses no more than the work since its checkpoint.
// A member that has finished would have to run again.
func (g *Gang) CanMove() bool {
	if g.Phase() != record.Running || g.Job.Stop || g.Paused() || g.jobspecChanged() {
		return false
	}
	if current := &g.Record.Current; current.Shrinking || len(current.Growing) > 0 || len(g.preparingGroups()) > 0 {
		return false
	}
	return !slices.ContainsFunc(g.Members(), func(m Member) bool {
		return m.Alloc == nil || !m.Alloc.Live() || m.Alloc.Leaving || m.Alloc.Lost() || g.awaitsNode(m.Alloc)
	})
}

// Move stops a gang that CanMove, for the cause Moved or TurnEnded. The new place is in the same record, so it is
// stored before any member hears of the stop. A gang whose turn has ended may have none.
func (g *Gang) Move(cause record.Cause, to []record.Place, reason string) *Action {
	action := g.Stop(cause, reason)
	r, kind := action.Save, sched.Turn
	if cause == record.Moved {
		kind = sched.Move
		r.Moves++
	}
	if len(to) > 0 {
		// Those that have the place now may take this long to leave it.
		r.Move = &record.Move{To: to, KeepUntil: g.Now.Add(g.Timing.MaxGrace + nomad.MaxKillTimeout + g.Timing.StartTimeout)}
	}
	ran := max(0, g.Now.Sub(cmp.Or(g.WalltimeStart(), g.Now)))
	r.WalltimeUsed += time.Duration(g.Timing.Moves.WalltimeUsed(kind, ran.Seconds()) * float64(time.Second))
	return action
}

// StopsForMove reports whether the gang's members are saving or exiting for a move, or at the end of a turn.
func (g *Gang) StopsForMove() bool {
	return g.Phase() == record.Stopping && g.Record.Current.Cause.IsMove()
}

// NewPlace returns where a stopping or waiting gang is being moved to, and how long that place is kept. It returns
// nil for any other gang.
func (g *Gang) NewPlace() (to []record.Place, keepUntil time.Time) {
	if g.Record == nil || g.Record.Move == nil || g.Job.Stop || g.Paused() {
		return nil, time.Time{}
	}
	if keepUntil = g.newPlaceKeptUntil(); !g.Now.Before(keepUntil) {
		return nil, time.Time{}
	}
	return g.Record.Move.To, keepUntil
}

// newPlaceKeptUntil leaves a moved gang the time to start, however long its members or a failover have taken.
func (g *Gang) newPlaceKeptUntil() time.Time {
	stored, least := g.Record.Move.KeepUntil, g.Now.Add(g.Timing.StartTimeout)
	if g.StopsForMove() && stored.Before(least) {
		return least
	}
	return stored
}

// concludeMove settles what an attempt that has ended for a cause leaves of a move.
func (g *Gang) concludeMove(r *record.Record, cause record.Cause) {
	switch {
	case r.Move != nil && cause.IsMove():
		r.Move.KeepUntil = g.newPlaceKeptUntil()
	case cause != record.PlacementFailed && cause != record.JobspecChanged:
		r.Move = nil
	}
	if !cause.IsMove() && g.RanCommands() {
		r.WalltimeUsed = 0
	}
}
