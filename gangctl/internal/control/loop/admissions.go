package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// admissions carries out the scheduler's admissions.
type admissions struct {
	*core
	decider *decider
}

func (a admissions) carryOut() {
	var inFlight *inFlightAdmissions
	// Of the derived jobs whose places depend on each other, one is admitted in a cycle.
	parents := keySet{}
	for _, admission := range a.jobs.Decision.Admissions {
		j := a.decider.idleJob(admission.Gang)
		// Nomad may still be placing an earlier version.
		if j == nil || !j.Settled && j.Job.Version > 0 {
			continue
		}
		oneAtATime := snapshot.DependsOnSiblings(j, j.Description)
		if oneAtATime && parents[j.DerivedID.Parent] {
			continue
		}
		if inFlight == nil {
			inFlight = newInFlightAdmissions(a.jobs.Snapshot, a.placing())
		}
		if a.admit(inFlight, j, admission.Members) && oneAtATime {
			parents[j.DerivedID.Parent] = true
		}
	}
}

// placing returns what Nomad has yet to place of the snapshot's active gangs.
func (a admissions) placing() (placements []state.Placement) {
	for key, j := range a.jobs.Jobs {
		if j.Placing == nil {
			continue
		}
		if gang := a.decider.builder.Gang(key); gang != nil && gang.Phase == sched.Active {
			placements = append(placements, state.Placement{Members: j.Placing.MembersIn(a.jobs.Cluster), NeedsNodesToItself: j.Placing.NeedsNodesToItself})
		}
	}
	return placements
}

// admit starts a gang or adds members to it. It returns false if that must wait for others to be placed.
func (a admissions) admit(inFlight *inFlightAdmissions, j *state.Job, members []sched.Member) bool {
	if j.Phase() == record.Running {
		// One group at a time needs no stages.
		first := members[0].Group
		members = slices.DeleteFunc(slices.Clone(members), func(m sched.Member) bool { return m.Group != first })
	}
	pins := inFlight.add(members, j.Description)
	if pins == nil {
		return false
	}
	work := state.Work{Admits: true, LastIndex: j.Job.Index}
	if len(j.Allocs) > 0 {
		work.LastIndex = max(work.LastIndex, j.Allocs[len(j.Allocs)-1].CreateIndex)
	}
	placing := &state.Placement{Cluster: a.jobs.Cluster, Members: members, NeedsNodesToItself: pins.NeedsNodesToItself()}
	a.jobs.edit(j.Key).Placing = placing
	id := j.Description.Gang.ID
	promised, hadRoomMade := a.decider.wasPromised(id), a.hadRoomMade(id, members)
	proposal := act.Proposal{Job: a.beginWork(j.Key, work), Members: members, Pins: pins, Policy: a.decider.scheduler.Policy()}
	a.workers.start(func(ctx context.Context) func() {
		admission := a.actor.Admit(ctx, proposal)
		return func() {
			j := a.finishWork(proposal.Job, admission.Result)
			j.Placing = nil
			if admission.Tried {
				j.Placing, j.Stages = placing, admission.Stages
			}
			if proposal.Job.Phase() != record.Running && sameSubmission(j, proposal.Job) {
				noteAdmission(j, admission, promised, hadRoomMade)
			}
		}
	})
	return true
}

// noteAdmission keeps what Nomad had against a gang, or forgets it if the gang was admitted. promised says
// that others were stopped for the gang, and hadRoomMade that it was to go where they had been.
func noteAdmission(j *state.Job, admission act.Admission, promised, hadRoomMade bool) {
	v := &j.Vetting
	noteVerdict(j, admission.Verdict)
	switch err := admission.Err; {
	case err == nil && admission.Tried:
		*v = state.Vetting{Spec: v.Spec, Resubmitted: v.Resubmitted}
	case err == nil:
		v.PreemptedInVain = v.PreemptedInVain || hadRoomMade
	default:
		v.AdmissionFailed = v.AdmissionFailed || admission.Tried && !errors.Is(err, nomad.ErrConflict)
		if promised {
			noteFailedAdmission(v, time.Now())
		}
	}
}

// hadRoomMade reports whether some members are on nodes where others were stopped for their gang.
func (a admissions) hadRoomMade(id string, members []sched.Member) bool {
	return a.decider.wasPromised(id) && slices.ContainsFunc(a.jobs.Snapshot.Reservations, func(r sched.Reservation) bool {
		return r.Gang == id && slices.ContainsFunc(r.Members, func(reserved sched.Member) bool {
			return slices.ContainsFunc(members, func(m sched.Member) bool { return m.Node == reserved.Node })
		})
	})
}
