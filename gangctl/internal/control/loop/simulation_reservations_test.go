package loop_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/reserve"
)

// This file has an operator who makes advance reservations, and checks that they hold through all faults.

const advanceReservations feature = "reservations"

// reservationRequest is a reservation that the operator has asked for. One that was never confirmed may hold all the same.
type reservationRequest struct {
	// Reservation has its Picked once it is confirmed.
	reserve.Reservation
	asked, confirmed time.Time
	// deleted is when the operator first asked for that.
	deleted time.Time
}

// reserveNowAndThen makes a reservation, or deletes one.
func (sim *simulation) reserveNowAndThen() {
	if !sim.features[advanceReservations] {
		return
	}
	switch d := sim.faults.about("operator"); {
	case d.oneIn(10):
		sim.reserve(sim.newReservation(d))
	case d.oneIn(40) && len(sim.reservations) > 0:
		r := oneOf(d, sim.reservations...)
		r.deleted = earliest(r.deleted, time.Now())
		sim.log.Info("OPERATOR: deletes", "reservation", r.Name)
		_ = sim.withLeader(func(ctx context.Context, leader *term) error { // It may be gone already, or stay until its end.
			return leader.DeleteReservation(ctx, r.Name, "olga")
		})
	}
}

func (sim *simulation) newReservation(d *dice) reserve.Reservation {
	r := reserve.Reservation{Name: fmt.Sprint("r", len(sim.reservations)), AtStart: oneOf(d, reserve.Leave, reserve.Requeue, reserve.Requeue, reserve.Stop)}
	r.Start = time.Now().Add(oneOf(d, 0, 10*time.Second, 30*time.Second))
	r.End = r.Start.Add(oneOf(d, 20*time.Second, 70*time.Second))
	if d.oneIn(2) {
		r.Drain = new(d.upTo(10 * time.Second))
	}
	if r.GPUs = oneOf(d, 0, 0, 1, 3); r.GPUs == 0 {
		r.Nodes = []string{nomadtest.NodeID(d.intN(nodes))}
	}
	switch {
	case sim.features[queues] && d.oneIn(2):
		r.Queue = spareQueue
	case sim.features[owners] && d.oneIn(2):
		r.Users = []string{"alice"}
	default:
		r.Maintenance = true
	}
	return r
}

func (sim *simulation) reserve(wanted reserve.Reservation) {
	request := &reservationRequest{Reservation: wanted, asked: time.Now()}
	err := sim.withLeader(func(ctx context.Context, leader *term) error {
		published, err := leader.Reserve(ctx, wanted)
		if err == nil {
			all := published.Reservations.All
			request.Reservation, request.confirmed = all[slices.IndexFunc(all, func(r reserve.Reservation) bool { return r.Name == wanted.Name })], time.Now()
		}
		return err
	})
	sim.log.Info("OPERATOR: reserves", "reservation", fmt.Sprintf("%+v", request.Reservation), "error", err)
	if !errors.As(err, new(loop.Refusal)) {
		sim.reservations = append(sim.reservations, request)
	}
}

// isFor reports whether an attempt may use the reservation.
func (r *reservationRequest) isFor(att *attempt) bool {
	j := att.job
	return r.Queue != "" && j.queue == r.Queue || len(r.Users) > 0 && slices.Contains(r.Users, ownerOf(j.authors[att.revision]))
}

// has reports whether a member lies in the room that the reservation was made with.
func (r *reservationRequest) has(m nomadtest.Member) bool {
	return slices.Contains(r.Nodes, m.Node) || slices.ContainsFunc(r.Picked[m.Node], func(gpu int) bool { return m.Shares[0].GPU == fmt.Sprint("GPU-", m.Node, "-", gpu) })
}

// roomIsKnown is false for GPUs that were never confirmed, or that may have been replaced.
func (a *audit) roomIsKnown(r *reservationRequest) bool {
	return r.GPUs == 0 || !r.confirmed.IsZero() && !a.nodeHadTrouble("", r.confirmed.Add(-maxLag), r.End, drains, crashedNodes, disconnections)
}

// stoppedForReservation reports whether an attempt may have been stopped within a time, by a reservation that does one of
// some things at its start.
func (a *audit) stoppedForReservation(att *attempt, from, to time.Time, atStart ...string) bool {
	return slices.ContainsFunc(a.reservations, func(r *reservationRequest) bool {
		// The stop is decided by the end, and may take long to be carried out.
		inTime := !to.Before(r.Start) && from.Before(r.End.Add(checkpointGrace+2*maxLag))
		// A job can lose its owner with its record, and a reservation its queue.
		mayBeOthers := !r.isFor(att) || a.outageWithin(att.placedAt(), to) || len(a.queueRemovals) > 0
		return inTime && slices.Contains(atStart, r.AtStart) && mayBeOthers && (!a.roomIsKnown(r) || att.anyMember(r.has))
	})
}

func (a *audit) interruptedForReservation(att *attempt, from, to time.Time) bool {
	return a.stoppedForReservation(att, from, to, reserve.Requeue, reserve.Stop)
}

// mayBeStoppedByReservation reports whether a reservation may have ended a job, or one of its derived jobs.
func (a *audit) mayBeStoppedByReservation(j *job) bool {
	return slices.ContainsFunc(a.attemptsOf(j), func(att *attempt) bool {
		return att.anyMember(func(m nomadtest.Member) bool {
			return a.stoppedForReservation(att, att.placedAt(), m.Released.Add(maxLag), reserve.Stop)
		})
	})
}

// reservationChangedRoom reports whether a reservation may have closed some room within a time.
func (a *audit) reservationChangedRoom(from, to time.Time) bool {
	return slices.ContainsFunc(a.reservations, func(r *reservationRequest) bool { return r.asked.Before(to) && r.End.After(from) })
}

// checkReservations: once a reservation is confirmed, nothing of others starts in its room during its time, whichever
// controller leads. What still runs there is stopped if the operator has chosen that.
func (a *audit) checkReservations(att *attempt) {
	for _, r := range a.reservations {
		if r.confirmed.IsZero() || r.isFor(att) || !a.roomIsKnown(r) {
			continue
		}
		// An admission that was under way may still arrive.
		from, to := latest(r.Start, r.confirmed).Add(maxLag), earliest(r.End, r.deleted)
		for _, m := range att.members {
			if !r.has(m) || len(m.Commands) == 0 {
				continue
			}
			// Nomad places what a user scales, and what it had blocked, without asking anybody.
			if m.Placed.After(from) && m.Placed.Before(to) && !m.Blocked && !att.job.userDid(m.Placed.Add(-maxLag), m.Placed, scaled) {
				a.reportBrokenPromise(7, att.job, "had %.8s placed at %s in the reservation %s", m.Alloc, m.Placed, r.Name)
			}
			if s := a.trueForLongerThan(checkpointGrace+2*maxLag, func(s sample) bool {
				return r.AtStart != reserve.Leave && s.at.After(from.Add(-maxLag)) && s.at.Before(to) &&
					commandRuns(m, s.at) && !happenedBy(m.Dismissed, s.at) && !happenedBy(m.OutOfTouch, s.at)
			}); s != nil {
				a.reportBrokenPromise(7, att.job, "still runs %.8s at %s in the reservation %s", m.Alloc, s.at, r.Name)
			}
		}
	}
}
