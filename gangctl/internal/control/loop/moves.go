package loop

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// This file vets and carries out the scheduler's moves and turns.

func isMove(stop sched.Stop) bool { return stop.Kind == sched.Move || stop.Kind == sched.Turn }

func isTurn(stop sched.Stop) bool { return stop.Kind == sched.Turn }

// roundPatience is how long a round waits for Nomad's answers. It then begins without the gangs that are still being asked about.
const roundPatience = 15 * time.Second

// deferredRound is a round that has been decided, and not yet carried out.
type deferredRound struct {
	// since is zero if there is none.
	since time.Time
	// gangs has those whose turns were to end or begin.
	gangs map[string]bool
}

// awaitsRound reports whether a deferred round still waits for an answer. The scheduler plans without a gang whose work
// is slow, so the round that it decides meanwhile would pass that gang over.
func (v vetter) awaitsRound() bool {
	round := &v.decider.deferredRound
	for id := range round.gangs {
		if j := v.decider.job(id); j != nil && j.Work != nil {
			return !v.isDue(round.since.Add(roundPatience))
		}
	}
	return false
}

// withinReplicaLimits returns the decision's stops, less the moves that a service can't begin at once. Later decisions have those again.
func (v vetter) withinReplicaLimits() []sched.Stop {
	begun := map[jobspec.Key]int{}
	return slices.DeleteFunc(slices.Clone(v.jobs.Decision.Stops), func(stop sched.Stop) bool {
		j := v.decider.job(stop.Gang)
		if !isMove(stop) || j == nil || !j.Description.Gang.Endless {
			return false
		}
		parent := v.jobs.Parent(j)
		begun[parent.Key]++
		return begun[parent.Key] > parent.ReplicaMovesAtOnce()
	})
}

// vetMoves reports whether all moves and turns among some stops may be carried out now. They go together, since one
// may be to the room of another. It asks Nomad about each new place that it has yet to agree to.
func (v vetter) vetMoves(stops []sched.Stop) bool {
	moves := slices.DeleteFunc(slices.Clone(stops), func(stop sched.Stop) bool { return !isMove(stop) })
	ready := true
	for i, stop := range moves {
		j := v.decider.job(stop.Gang)
		switch {
		case !v.isIdle(j), j.Description.Gang.Endless && !v.isIdle(v.jobs.Parent(j)):
			ready = false
		case len(stop.To) == 0:
		case v.keepOffSiblings(j, stop, moves[:i]):
			ready = false
		default:
			ready = v.isCleared(j, sched.Reservation{Gang: stop.Gang, Members: stop.To}, nil, v.actor.VetMove) && ready
		}
	}
	return ready
}

// keepOffSiblings rules out the new node of a derived job if an earlier move takes a sibling there, from which it must
// keep apart, and reports whether it has. The scheduler sees the two as unrelated.
func (v vetter) keepOffSiblings(j *state.Job, stop sched.Stop, earlier []sched.Stop) bool {
	const lifetime = 15 * time.Second
	node := stop.To[0].Node
	if !snapshot.KeepsApartFromSiblings(j, j.Description) || !slices.ContainsFunc(earlier, func(other sched.Stop) bool {
		sibling := v.decider.job(other.Gang)
		return sibling != nil && sibling.IsDerived() && sibling.DerivedID.Parent == j.DerivedID.Parent &&
			len(other.To) > 0 && snapshot.MayClash(j.Description, stop.To[0], other.To[0])
	}) {
		return false
	}
	excluded := map[string]string{v.jobs.Cluster.Nodes[node].ID: "taken by the move of another member"}
	if last := j.Vetting.Verdict; last != nil {
		maps.Copy(excluded, last.Excluded[0])
	}
	v.jobs.edit(j.Key).Vetting.Verdict = &state.Verdict{Expires: v.jobs.Now.Add(lifetime), Excluded: map[int]map[string]string{0: excluded}}
	v.wakeAt(v.jobs.Now)
	return true
}

// deferMoves takes out of some allowed stops the moves that may count on a stop which has to wait. If a round has to
// wait, so do all stops that make room, and the next decision begins that round again.
func (v vetter) deferMoves(allowed []sched.Stop, awaitsRound bool) []sched.Stop {
	if !slices.ContainsFunc(v.jobs.Decision.Stops, isTurn) {
		if awaitsRound {
			v.decider.rounds = v.jobs.Snapshot.Rounds
		} else {
			v.decider.deferredRound = deferredRound{}
		}
		return slices.DeleteFunc(allowed, func(stop sched.Stop) bool { return isMove(stop) && stop.For == "" })
	}
	v.decider.rounds = v.jobs.Snapshot.Rounds
	round := &v.decider.deferredRound
	if round.since.IsZero() {
		*round = deferredRound{since: v.jobs.Now, gangs: map[string]bool{}}
	}
	for _, stop := range v.jobs.Decision.Stops {
		if isTurn(stop) {
			round.gangs[stop.Gang] = true
		}
	}
	for _, id := range v.jobs.Decision.Promised {
		if !v.decider.wasPromised(id) {
			round.gangs[id] = true
			v.decider.withdrawPromise(id)
		}
	}
	return slices.DeleteFunc(allowed, func(stop sched.Stop) bool { return isMove(stop) || stop.For != "" })
}

// move returns the action that stops a batch gang for a move or a turn.
func (s stops) move(j *state.Job, stop sched.Stop) *life.Action {
	cause := record.Moved
	if isTurn(stop) {
		cause = record.TurnEnded
	}
	action := j.Move(cause, snapshot.Places(s.jobs.Cluster, stop.To), stop.Reason)
	return s.withPromiseIfAny(j, stop, action)
}

// moveReplicas begins the moves of services' replicas, with one write for each service, and returns the other stops.
func (s stops) moveReplicas(allowed []sched.Stop) (others []sched.Stop) {
	var services []jobspec.Key
	records := map[jobspec.Key]*record.Record{}
	for _, stop := range allowed {
		j := s.decider.job(stop.Gang)
		if !isMove(stop) || j == nil || !j.Description.Gang.Endless {
			others = append(others, stop)
			continue
		}
		parent := s.jobs.edit(j.DerivedID.Parent)
		parent.Now = s.jobs.Now
		if len(stop.To) == 0 {
			s.failNow(s.jobs.edit(j.Key), fmt.Errorf("the scheduler would move the replica %s, and gives it no new place", j.Key))
			continue
		}
		if records[parent.Key] == nil {
			services, records[parent.Key] = append(services, parent.Key), parent.EditRecord()
		}
		m := parent.MoveReplica(records[parent.Key], *j.DerivedID, snapshot.Places(s.jobs.Cluster, stop.To), fmt.Sprintf("%.150s", stop.Reason))
		if waiter := s.decider.job(stop.For); waiter != nil {
			_, grace := j.Checkpoint()
			m.Promise = promiseTo(waiter.Job, m.Deadline.Add(grace), j.Timing.StartTimeout)
		}
		s.log.Info("replica is moving", "namespace", j.Key.Namespace, "job", j.Key.ID, "reason", stop.Reason)
	}
	for _, key := range services {
		s.startAction(key, &life.Action{Save: records[key]})
	}
	return others
}

// timeoutReason returns that of a gang at its walltime. The scheduler knows only what moves have left of that.
func timeoutReason(j *state.Job, stop sched.Stop) string {
	if j.Record == nil || j.Record.WalltimeUsed == 0 {
		return stop.Reason
	}
	walltime := time.Duration(j.Description.Gang.Walltime * float64(time.Second))
	return fmt.Sprintf("reached its walltime of %s, of which it had used %s before its last move or turn", walltime, j.Record.WalltimeUsed.Round(time.Second))
}
