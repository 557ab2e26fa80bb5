package act

import (
	"context"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/state"
)

// Vetted is what Nomad has said of a proposal whose room isn't free yet.
type Vetted struct {
	Result
	Passed bool
	// Verdict is set if Nomad has objected to the placement.
	Verdict *state.Verdict
}

// VetPreemptor asks whether Nomad would take a gang, and place it once some victims have gone.
func (a *Actor) VetPreemptor(ctx context.Context, p Proposal, victims []*state.Job) Vetted {
	freed, own := &freed{}, volumesOf(p.Job)
	for _, victim := range victims {
		freed.quota = freed.quota || victim.Key.Namespace == p.Job.Key.Namespace
		freed.volumes = append(freed.volumes, slices.DeleteFunc(volumesOf(victim), func(source string) bool { return !slices.Contains(own, source) })...)
	}
	return a.vet(ctx, p, freed, "nobody is preempted", (*inquiry).accepts)
}

// VetMove asks whether Nomad would take a running gang, and place it anew once it and others have stopped. The gang
// itself runs well, so an error only makes a verdict that keeps it where it is.
func (a *Actor) VetMove(ctx context.Context, p Proposal) Vetted {
	vetted := a.vet(ctx, p, &freed{volumes: volumesOf(p.Job), quota: true}, "no new place is taken", (*inquiry).accepts)
	if vetted.Err != nil {
		return Vetted{Verdict: &state.Verdict{Expires: time.Now().Add(verdictLifetime), Suspension: vetted.Err.Error()}}
	}
	return vetted
}

// VetReservation asks whether Nomad would take a gang that others are to wait for. It takes any holder of a
// volume or a quota to end in time.
func (a *Actor) VetReservation(ctx context.Context, p Proposal) Vetted {
	return a.vet(ctx, p, &freed{volumes: volumesOf(p.Job), quota: true}, "no room is reserved", func(q *inquiry, ctx context.Context) (bool, error) {
		if err := q.tryRegister(ctx); err != nil || !p.Job.Description.Demand.NeedsNomadPlan {
			return err == nil, err
		}
		return q.places(ctx)
	})
}

// vet runs a check. consequence says what doesn't happen while that fails.
func (a *Actor) vet(ctx context.Context, p Proposal, freed *freed, consequence string, check func(*inquiry, context.Context) (bool, error)) (vetted Vetted) {
	q := a.newInquiry(p, p.plans())
	q.freed = freed
	err := a.admissionTurns.take(ctx, func() (err error) {
		vetted.Passed, err = check(q, ctx)
		return err
	})
	if err != nil {
		vetted.Err = fmt.Errorf("%s for its %d members until Nomad accepts it: %w", consequence, len(p.Members), err)
	}
	vetted.Verdict = q.verdict
	return vetted
}

// volumesOf returns the sources of a job's volumes.
func volumesOf(j *state.Job) []string {
	var sources []string
	for _, group := range j.Spec().Groups {
		for _, request := range group.Source.Volumes {
			sources = append(sources, request.Source)
		}
	}
	return sources
}
