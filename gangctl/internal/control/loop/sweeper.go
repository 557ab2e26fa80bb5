package loop

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// sweeper looks for the variables that no job accounts for. A write that arrives late, as from a leader
// that was paused, can leave a record or a gate behind, and an operator can mend or delete a damaged record.
type sweeper struct {
	*core
	sweptAt time.Time
	running bool
}

// sweepIfDue compares the variables with a published state, as often as Nomad's lists are.
func (s *sweeper) sweepIfDue(published *state.State) {
	if s.running || !s.isDue(s.sweptAt.Add(listInterval(published))) {
		return
	}
	s.running = true
	s.workers.start(func(ctx context.Context) func() {
		known := make(map[string]bool, len(published.Jobs))
		for key, j := range published.Jobs {
			if j.Record != nil {
				known[record.Path(key)] = true
			}
		}
		records, unreadable, errRecords := s.store.LoadAllExcept(ctx, known)
		variables, errGates := s.client.Variables(ctx, api.AllNamespacesNamespace, "nomad/jobs/")
		return func() {
			if errRecords == nil {
				s.jobs.setUnreadable(unreadable)
			}
			s.remove(s.adoptRecords(records), s.oldGates(variables), errors.Join(errRecords, errGates))
			s.sweptAt = time.Now()
		}
	})
}

// adoptRecords has each job reread its record, if one is stored that the loop doesn't know of. It returns
// the records whose jobs are gone.
func (s *sweeper) adoptRecords(records []*record.Record) (orphans []*record.Record) {
	for _, r := range records {
		if j := s.jobs.Jobs[r.Key()]; j != nil && (j.Record != nil || j.Work != nil || j.Failure != nil) {
			continue
		}
		if job := s.jobs.mirror.Entry(r.Key()).Job; job == nil || job.CreateIndex != r.CreateIndex {
			// The endings have the true end of that run.
			orphans = append(orphans, r)
		} else {
			s.startWork(r.Key(), state.Work{Rereads: true}, s.actor.Reread)
		}
	}
	return orphans
}

// oldGates returns those of some variables that are gates of no current attempt.
func (s *sweeper) oldGates(variables []api.VariableMetadata) (old []api.VariableMetadata) {
	for _, v := range variables {
		key, isGate := jobspec.GateOwner(v.Namespace, v.Path)
		j := s.jobs.Jobs[key]
		inUse := j != nil && (j.Work != nil || j.Failure != nil || j.Record != nil && j.Record.Current.Gated)
		if isGate && !inUse && s.jobs.UnreadableRecord(key) == "" {
			old = append(old, v)
		}
	}
	return old
}

// remove deletes each variable unless it has been written since it was listed.
func (s *sweeper) remove(records []*record.Record, gates []api.VariableMetadata, errListing error) {
	s.workers.start(func(ctx context.Context) func() {
		errRecords := nomad.ForEach(ctx, records, func(ctx context.Context, r *record.Record) error { return ignoreConflict(s.store.Delete(ctx, r)) })
		errGates := nomad.ForEach(ctx, gates, func(ctx context.Context, v api.VariableMetadata) error {
			return ignoreConflict(s.client.DeleteVariable(ctx, nomad.Variable{Namespace: v.Namespace, Path: v.Path}, v.ModifyIndex))
		})
		return func() {
			s.running = false
			s.warnOf(errors.Join(errListing, errRecords, errGates), "could not remove old records and gate variables")
		}
	})
}

func ignoreConflict(err error) error {
	if errors.Is(err, nomad.ErrConflict) {
		return nil
	}
	return err
}
