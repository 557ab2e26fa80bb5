package query

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
	"caravan/internal/sched"
)

// Reservations lists the advance reservations, the next to start first. It names only the jobs whose namespaces
// mayRead allows.
func Reservations(s *state.State, mayRead func(string) bool) []report.Reservation {
	list := []report.Reservation{}
	if s.Reservations == nil {
		return list
	}
	cluster, inTheWay := s.ClusterToReserve(s.Now), gangsInTheWay(s)
	for _, r := range s.Reservations.All {
		next, toCome := r.Next(s.Now)
		if !toCome {
			continue
		}
		gangs := inTheWay[reservedTime{r.Name, reserve.Seconds(next.Start)}]
		out := report.Reservation{
			Reservation: r, Active: !next.Start.After(s.Now), NextStart: next.Start, NextEnd: next.End,
			InTheWay: len(gangs), Warnings: cluster.Warnings(&r),
		}
		for _, g := range gangs {
			if mayRead(g.Namespace) {
				out.JobsInTheWay = append(out.JobsInTheWay, g.ID)
			}
		}
		list = append(list, out)
	}
	slices.SortFunc(list, func(a, b report.Reservation) int {
		return cmp.Or(a.NextStart.Compare(b.NextStart), cmp.Compare(a.Name, b.Name))
	})
	return list
}

// reservedTime is one time of a reservation.
type reservedTime struct {
	name  string
	start sched.Seconds
}

func gangsInTheWay(s *state.State) map[reservedTime][]*sched.Gang {
	gangs, inTheWayOf := map[reservedTime][]*sched.Gang{}, s.Config.Sched.InTheWayOf(s.Snapshot)
	for _, g := range s.Snapshot.Gangs {
		if g.Phase != sched.Active {
			continue
		}
		for _, r := range inTheWayOf(g) {
			key := reservedTime{r.Name, r.Start}
			gangs[key] = append(gangs[key], g)
		}
	}
	return gangs
}

// reservationWarnings tells a running job of the first reservation that will stop it.
func reservationWarnings(s *state.State, id string) []string {
	if s.Snapshot == nil || len(s.Snapshot.Advance) == 0 {
		return nil
	}
	at, found := findGang(s.Snapshot, id)
	if !found || s.Snapshot.Gangs[at].Phase != sched.Active {
		return nil
	}
	stopping := slices.DeleteFunc(s.Config.Sched.InTheWayOf(s.Snapshot)(s.Snapshot.Gangs[at]), func(r *sched.AdvanceReservation) bool {
		return r.AtStart == sched.LeaveRunning
	})
	if len(stopping) == 0 {
		return nil
	}
	first, verb := slices.MinFunc(stopping, func(a, b *sched.AdvanceReservation) int { return cmp.Compare(a.Start, b.Start) }), "requeued"
	if first.AtStart == sched.StopRunning {
		verb = "stopped"
	}
	return []string{fmt.Sprintf("it runs in room that the reservation %q has %s, and will be %s if it hasn't ended by then", first.Name, first.When, verb)}
}

// activeReservation names the reservation that has a GPU now, or returns "". It takes positions in the snapshot.
func activeReservation(snapshot *sched.Snapshot, node, gpu int) string {
	for i := range snapshot.Advance {
		r := &snapshot.Advance[i]
		if r.Start <= snapshot.Now && snapshot.Now < r.End && node < len(r.Nodes) && (r.Nodes[node].Whole || r.Nodes[node].GPUs>>gpu&1 != 0) {
			return r.Name
		}
	}
	return ""
}
