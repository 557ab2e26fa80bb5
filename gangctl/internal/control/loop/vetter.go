package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

const (
	// vetDelay is how long a gang has a reservation before Nomad is asked about it. Most have started by then.
	vetDelay = 5 * time.Second
	// clearanceLifetime is how long Nomad's agreement to a preemption counts.
	clearanceLifetime = 5 * time.Second
	// enoughClearances lets a gang preempt whose plan changes each time that Nomad has agreed to it.
	enoughClearances = 3
)

// vetter asks Nomad about the gangs that others are to be stopped for, or to wait for.
type vetter struct {
	*core
	decider *decider
}

// allowedStops returns the decision's stops that may be carried out now. Those from the first preemptor on
// that Nomad has yet to agree to are left to a later decision, since each plan may count on the victims of
// those before it.
func (v vetter) allowedStops() []sched.Stop {
	decision := &v.jobs.Decision
	victims, deferred, awaitsMoves := map[string][]string{}, map[string]bool{}, map[string]bool{}
	stops, awaitsRound := v.withinReplicaLimits(), v.awaitsRound()
	movesReady := !awaitsRound && v.vetMoves(stops)
	for _, stop := range stops {
		victims[stop.For] = append(victims[stop.For], stop.Gang)
		if isMove(stop) && !movesReady {
			awaitsMoves[stop.For] = true
		}
	}
	for _, r := range decision.Reservations {
		promised := slices.Contains(decision.Promised, r.Gang)
		newlyPromised := promised && !v.decider.wasPromised(r.Gang)
		// A victim that shrinks for several gangs names only one of them.
		preempts := len(victims[r.Gang]) > 0 || newlyPromised
		if !preempts && !promised {
			v.vetReservation(r)
		}
		switch ready := !preempts || !awaitsMoves[r.Gang] && v.vetPreemptor(r, victims[r.Gang]); {
		case !ready || len(deferred) > 0:
			deferred[r.Gang] = true
			if newlyPromised {
				v.decider.withdrawPromise(r.Gang)
			}
		case preempts:
			v.jobs.edit(v.decider.job(r.Gang).Key).Vetting.Clearance = nil
		}
	}
	allowed := slices.DeleteFunc(stops, func(stop sched.Stop) bool { return deferred[stop.For] || isMove(stop) && !movesReady })
	if !movesReady || len(deferred) > 0 {
		return v.deferMoves(allowed, awaitsRound)
	}
	v.decider.deferredRound = deferredRound{}
	return allowed
}

// vetPreemptor reports whether a gang's victims may be stopped now. If all that is missing is Nomad's
// agreement, it asks for that.
func (v vetter) vetPreemptor(r sched.Reservation, victimIDs []string) bool {
	var involved []*state.Job
	for _, id := range append([]string{r.Gang}, victimIDs...) {
		j := v.decider.job(id)
		if !v.isIdle(j) {
			return false
		}
		involved = append(involved, new(*j))
	}
	return v.isCleared(involved[0], r, victimIDs, func(ctx context.Context, p act.Proposal) act.Vetted {
		return v.actor.VetPreemptor(ctx, p, involved[1:])
	})
}

// isIdle reports whether a job, which may be nil, can be worked on now.
func (v vetter) isIdle(j *state.Job) bool {
	if j != nil && !j.Slow() {
		// From then on the scheduler plans without it.
		v.wakeAt(j.SlowAt())
	}
	return j != nil && j.Idle()
}

// isCleared reports whether Nomad has just agreed to an idle job's place, and otherwise asks the question.
func (v vetter) isCleared(j *state.Job, r sched.Reservation, victimIDs []string, question func(context.Context, act.Proposal) act.Vetted) bool {
	plan, inARow := planText(r.Members, j, victimIDs), 0
	if last := j.Vetting.Clearance; last != nil && v.jobs.Now.Sub(last.At) < clearanceLifetime {
		if last.Plan == plan || last.InARow >= enoughClearances {
			return true
		}
		inARow = last.InARow
	}
	v.ask(r, &state.Clearance{Plan: plan, InARow: inARow + 1}, question)
	return false
}

// planText is the same for two plans that Nomad would say the same of.
func planText(members []sched.Member, j *state.Job, victims []string) string {
	parts := slices.Clone(victims)
	for _, m := range members {
		parts = append(parts, fmt.Sprint(m.Group, " ", j.Description.Cluster.Nodes[m.Node].ID))
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

func (v vetter) vetReservation(r sched.Reservation) {
	j := v.decider.idleJob(r.Gang)
	if j == nil || j.Vetting.Passed {
		return
	}
	if j.Vetting.DueAt.IsZero() {
		j = v.jobs.edit(j.Key)
		j.Vetting.DueAt = v.jobs.Now.Add(vetDelay)
	}
	if v.isDue(j.Vetting.DueAt) {
		v.ask(r, nil, v.actor.VetReservation)
	}
}

// ask starts a question about a reservation. The gang gets clearance, which may be nil, if Nomad agrees.
func (v vetter) ask(r sched.Reservation, clearance *state.Clearance, question func(context.Context, act.Proposal) act.Vetted) {
	before := v.beginWork(v.decider.job(r.Gang).Key, state.Work{})
	v.wakeAt(before.SlowAt())
	proposal := act.Proposal{Job: before, Members: r.Members, Policy: v.decider.scheduler.Policy()}
	v.workers.start(func(ctx context.Context) func() {
		// The room isn't free yet, so the pins are those for empty nodes.
		proposal.Pins = pin.Plan(newChoice(before.Description, r.Members, nil))
		vetted := question(ctx, proposal)
		return func() {
			j := v.finishWork(before, vetted.Result)
			if !vetted.Passed {
				v.decider.withdrawPromise(r.Gang)
				clearance = nil
			} else if clearance != nil {
				clearance.At = time.Now()
			}
			if sameSubmission(j, before) {
				noteVerdict(j, vetted.Verdict)
				j.Vetting.Passed, j.Vetting.DueAt, j.Vetting.Clearance = vetted.Passed, time.Now(), clearance
			}
		}
	})
}

// sameSubmission reports whether what Nomad has said of one version of a job's facts holds for another.
func sameSubmission(a, b *state.Job) bool {
	return a.Vetting.Spec == b.Vetting.Spec && a.Vetting.Resubmitted == b.Vetting.Resubmitted
}

// noteVerdict takes a verdict, unless it is nil. A gang that Nomad has refused once is vetted as soon as it
// has a reservation.
func noteVerdict(j *state.Job, verdict *state.Verdict) {
	if verdict != nil {
		j.Vetting.Verdict, j.Vetting.DueAt, j.Vetting.Passed = verdict, time.Now(), false
	}
}
