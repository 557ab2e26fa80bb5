package loop_test

import (
	"slices"
	"strings"
	"sync"
	"time"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/sched"
)

// This file has movable jobs, and the checks of their moves.

const (
	// moves makes most jobs small and movable, and half of the nodes faster for them.
	moves feature = "moves"
	// rounds lets those jobs take turns.
	rounds feature = "rounds"
)

const (
	maxMoves    = 3
	roundLength = 8
)

// moveTraits are what a job says about moves.
type moveTraits struct {
	// movable is gang_movable, and throughput is gang_throughput.
	movable, throughput string
}

// mayMove reports whether the job has agreed to moves, and loses neither its disk nor its service by one.
func (j *job) mayMove() bool {
	return j.movable == "true" && !j.sticky && (!j.service || j.independent)
}

func (sim *simulation) setUpModels() {
	if sim.features[moves] {
		for node := range nodes {
			sim.nomad.SetModel(node, []string{"slow", "fast"}[node/2%2])
		}
	}
}

func (sim *simulation) configureMoves(cfg *config.Config) {
	if !sim.features[moves] {
		return
	}
	cfg.Sched.Moves.MaxPerGang, cfg.Sched.Moves.RestartCost = maxMoves, 1
	if sim.features[rounds] {
		if len(cfg.Sched.Queues) == 0 {
			cfg.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1}}
		}
		cfg.Sched.Queues[0].RoundLength = roundLength
	}
}

func (sim *simulation) pickMobility(j *job) {
	if !sim.features[moves] {
		return
	}
	d := sim.faults.about("mobility of " + j.id)
	j.movable = oneOf(d, "true", "true", "true", "true", "false", "")
	if j.obstacle != noObstacle || d.oneIn(4) {
		return
	}
	// Small jobs that stay for a while, among others that end, leave gaps. In a full cluster nothing could move.
	j.groups, j.inOrder, j.successGroup, j.grows, j.quickMembers = j.groups[:1], false, "", false, 0
	j.groups[0].min, j.groups[0].milli, j.maxRunTime = 0, oneOf(d, 500, 500, 1000), time.Minute
	j.checkpoints = j.checkpoints || d.oneIn(2)
	if j.indexes == nil {
		replicated := d.oneIn(5)
		j.groups[0].count, j.independent, j.service = oneOf(d, 1, 1, 2), replicated || j.independent && !j.service, replicated
	}
	if !d.oneIn(4) {
		j.throughput = oneOf(d, "fast=4,slow=1", "fast=2,slow=1")
	}
}

// seenMove is a move that a controller has stored. It says which attempt the move concerns, and the model's history
// then says what really happened.
type seenMove struct {
	at time.Time
	// token is that of the attempt that is to stop. successor is the ID of the job that is to replace a replica.
	token, successor string
	cause            record.Cause
	reason           string
	to               []record.Place
}

// moveLog has the moves of a simulation.
type moveLog struct {
	mutex sync.Mutex
	all   []seenMove
	// restarts has, by token, the restarts that the record had counted during each attempt.
	restarts map[string]int
}

func (sim *simulation) noteMoves(published *state.State) {
	if !sim.features[moves] {
		return
	}
	log := &sim.moves
	log.mutex.Lock()
	defer log.mutex.Unlock()
	if log.restarts == nil {
		log.restarts = map[string]int{}
	}
	for _, j := range published.Jobs {
		r := j.Record
		if r == nil || r.Current.Token == "" {
			continue
		}
		log.restarts[r.Current.Token] = r.Restarts
		move := seenMove{at: time.Now(), token: r.Current.Token, cause: r.Current.Cause, reason: r.Reason}
		if r.Move != nil {
			move.to = r.Move.To
		}
		if parent := published.Parent(j); parent != nil && parent.Record.MovedReplica(*j.DerivedID) != nil {
			m := parent.Record.MovedReplica(*j.DerivedID)
			if m.NextTag == "" || m.Tag != j.DerivedID.Tag {
				continue
			}
			move.cause, move.reason, move.to, move.successor = record.Moved, m.Reason, m.To, m.ID(parent.Key, m.NextTag).Key().ID
		}
		if move.cause.IsMove() && !slices.ContainsFunc(log.all, func(m seenMove) bool { return m.token == move.token && m.successor == move.successor }) {
			sim.log.Info("MOVE: "+string(move.cause), "id", j.Key.ID, "to", move.to, "why", move.reason, "successor", move.successor)
			log.all = append(log.all, move)
		}
	}
}

// movesOf returns those of an attempt. Only a replica can have several.
func (a *audit) movesOf(att *attempt) []seenMove {
	a.moves.mutex.Lock()
	defer a.moves.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(a.moves.all), func(m seenMove) bool { return m.token != att.members[0].Token })
}

// wasMoved reports whether a move of an attempt had been stored by a time. A controller may learn that only later.
func (a *audit) wasMoved(att *attempt, at time.Time) bool {
	return slices.ContainsFunc(a.movesOf(att), func(m seenMove) bool { return happenedBy(m.at, at.Add(maxLag)) })
}

// isGivenUpSuccessor reports whether an attempt is the new replica of a move, and the old one still ran at a time.
func (a *audit) isGivenUpSuccessor(att *attempt, at time.Time) bool {
	return slices.ContainsFunc(a.attemptsOf(att.job), func(old *attempt) bool {
		succeeds := slices.ContainsFunc(a.movesOf(old), func(m seenMove) bool { return m.successor == att.members[0].Job })
		return succeeds && (commandRuns(old.members[0], at) || old.failed() || a.lostANode(old, at))
	})
}

// noteTimeBeforeMoves lets each attempt know how long those before it ran that ended in moves.
func (a *audit) noteTimeBeforeMoves() {
	for _, att := range a.attempts {
		moved := a.movesOf(att)
		if att.job.service || len(moved) == 0 && !att.startedAt().IsZero() {
			continue
		}
		if later := a.laterAttempts(att); len(later) > 0 {
			later[0].ranBeforeMoves = att.ranBeforeMoves
			if len(moved) > 0 {
				later[0].ranBeforeMoves += moved[0].at.Sub(att.placedAt())
			}
		}
	}
}

// checkMoves: only a job that has agreed is moved, and the job that it makes room for then starts.
func (a *audit) checkMoves(att *attempt) {
	for _, move := range a.movesOf(att) {
		if !att.job.mayMove() {
			a.reportBrokenPromise(8, att.job, "isn't movable, and was moved at %s: %s", move.at, move.reason)
		}
		if att.job.service {
			a.checkReplicaIsNeverAbsent(att, move)
			continue
		}
		a.checkStartsInNewPlace(att, move)
		for _, waiter := range a.jobs {
			if move.cause == record.Moved && waiter != att.job && strings.Contains(move.reason, waiter.id) && !a.startsOrIsHindered(waiter, move.at) {
				a.reportBrokenPromise(7, att.job, "was moved at %s for %s, which didn't start:\n%s", move.at, waiter.id, a.timeline(waiter))
			}
		}
	}
}

// checkStartsInNewPlace: the next attempt is on the nodes that were kept for it, and has cost no restart.
func (a *audit) checkStartsInNewPlace(att *attempt, move seenMove) {
	j, later := att.job, a.laterAttempts(att)
	from, to := move.at.Add(-maxLag), move.at.Add(preemptorStartsWithin)
	if len(later) > 0 {
		to = earliest(to, later[0].placedAt())
	}
	if j.userDid(from, to, submitted, resubmitted, evaluated, askedToRunAgain, changedInPlace, updatedByGangctl, scaled, stopped, purged) ||
		j.wasSetAside(from, to) || a.reservationChangedRoom(from, to) || !att.workDoneAt(false).IsZero() || a.collectedUnseen(att) {
		return
	}
	a.moves.mutex.Lock()
	defer a.moves.mutex.Unlock()
	if len(later) > 0 && a.moves.restarts[later[0].members[0].Token] > a.moves.restarts[move.token] {
		a.reportBrokenPromise(8, j, "used up a restart for its move at %s", move.at)
	}
	if len(move.to) == 0 || a.nodeHadTrouble("", from, to, drains, crashedNodes, disconnections) ||
		slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) }) || a.placeWasTakenUnasked(move, from, to) {
		return
	}
	inPlace := func(m nomadtest.Member) bool {
		return slices.ContainsFunc(move.to, func(p record.Place) bool { return p.Node == m.Node })
	}
	if len(later) == 0 || later[0].placedAt().After(to) || !later[0].anyMember(inPlace) {
		a.reportBrokenPromise(7, j, "was moved at %s to %v, and didn't start there", move.at, move.to)
	}
}

// placeWasTakenUnasked reports whether Nomad put something on a node of a new place that no decision since the move has asked for.
func (a *audit) placeWasTakenUnasked(move seenMove, from, to time.Time) bool {
	return slices.ContainsFunc(a.attempts, func(other *attempt) bool {
		return (other.job.plain || a.admittedBefore(other, move.at)) && other.anyMember(func(m nomadtest.Member) bool {
			return m.Placed.After(from) && happenedBy(m.Placed, to) && slices.ContainsFunc(move.to, func(p record.Place) bool { return p.Node == m.Node })
		})
	})
}

// checkReplicaIsNeverAbsent: a replica that is moved is stopped only once the command of the new one has started.
func (a *audit) checkReplicaIsNeverAbsent(att *attempt, move seenMove) {
	m := att.members[0]
	at := interruptedAt(m)
	if at.IsZero() || a.askedToStop(att, m, at) || a.endedByItself(att, at) || a.lostANode(att, at) ||
		att.job.wasSetAside(att.placedAt().Add(-maxLag), at) || a.preemptedAnyway(att, move.at, at) || a.interruptedForReservation(att, at, at) {
		return
	}
	if !slices.ContainsFunc(a.laterAttempts(att), func(next *attempt) bool {
		return next.members[0].Job != m.Job && happenedBy(next.startedAt(), at.Add(-minHealthyTime))
	}) {
		a.reportBrokenPromise(8, att.job, "had replica %s stopped at %s for a move, before a new one was healthy", att.independentRank, at)
	}
}
