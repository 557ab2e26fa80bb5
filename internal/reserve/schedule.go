package reserve

import (
	"math"
	"slices"
	"time"

	"caravan/internal/placement"
	"caravan/internal/sched"
)

var atStart = map[string]sched.AtStart{Leave: sched.LeaveRunning, Requeue: sched.RequeueRunning, Stop: sched.StopRunning}

// Seconds is a moment as the scheduler is told it.
func Seconds(at time.Time) sched.Seconds { return float64(at.UnixMicro()) / 1e6 }

// ForScheduler returns the value of sched.Snapshot.Advance, which holds for some nodes from now until a later moment.
// That moment is zero if it never comes.
func ForScheduler(all []Reservation, nodes []sched.Node, now time.Time) (advance []sched.AdvanceReservation, until time.Time) {
	// Whatever would run into a later week's time runs into one of these first.
	const windowsAhead = 2
	for i := range all {
		r, ahead := &all[i], 0
		room := r.room(nodes)
		for w := range r.Windows(now) {
			drainFrom := -math.MaxFloat64
			if r.Drain != nil {
				drainFrom = Seconds(w.Start) - r.Drain.Seconds()
			}
			advance = append(advance, sched.AdvanceReservation{
				Name: r.Name, When: w.String(), Start: Seconds(w.Start), End: Seconds(w.End), DrainFrom: drainFrom,
				Nodes: room, AllNodes: r.AllNodes && r.GPUs == 0, Queue: r.Queue, Users: r.Users, AtStart: atStart[r.AtStart],
			})
			if until.IsZero() || w.End.Before(until) {
				until = w.End
			}
			if ahead++; ahead == windowsAhead {
				break
			}
		}
	}
	return advance, until
}

// room returns what the reservation has of each of some nodes.
func (r *Reservation) room(nodes []sched.Node) []sched.ReservedNode {
	room, named := make([]sched.ReservedNode, len(nodes)), r.namedNodes()
	for i := range nodes {
		room[i].Whole = r.GPUs == 0 && named(nodes[i].Name)
		for _, gpu := range r.Picked[nodes[i].Name] {
			if gpu >= 0 && gpu < min(len(nodes[i].GPUs), placement.MaxGPUs) {
				room[i].GPUs |= 1 << gpu
			}
		}
	}
	return room
}

// namedNodes returns a test of whether the reservation may have anything of a node.
func (r *Reservation) namedNodes() func(name string) bool {
	sorted := slices.Sorted(slices.Values(r.Nodes))
	return func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found || len(sorted) == 0
	}
}
