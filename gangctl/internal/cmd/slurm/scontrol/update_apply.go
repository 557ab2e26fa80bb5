package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// apply is the change that an edit makes to one job.
func (e edit) apply(ctx context.Context, s *view.Session, id view.ID, target view.Target) error {
	job, change := target[0], e.Update
	if !id.NamesAllOf(job) {
		return fmt.Errorf("the tasks of an array share their settings: update JobId=%s", job.ID)
	}
	if e.Begin != nil && len(inState(target, report.SlurmPending)) == 0 {
		return errStarted
	}
	if e.labels != (slurmjob.Labels{}) {
		change.Slurm = &e.labels
	}
	if e.sign != 0 {
		limit := time.Duration(job.LimitSeconds) * time.Second
		switch change.Walltime = new(limit + *e.Walltime*time.Duration(e.sign)); {
		case limit == 0:
			return errors.New("it has no time limit to add to or take from")
		case *change.Walltime <= 0:
			return fmt.Errorf("TimeLimit decrement larger than current time limit (%.0f > %.0f)", e.Walltime.Minutes(), limit.Minutes())
		}
	}
	if e.choosesQueue() || e.labels.Nice != nil {
		if err := e.setStanding(ctx, s, job, &change); err != nil {
			return err
		}
	}
	_, err := s.Client.Update(ctx, job.Key(), change)
	return err
}

func (e edit) choosesQueue() bool {
	return e.labels.Account != nil || e.labels.QOS != nil || e.labels.Partition != nil
}

// setStanding gives a change the queue and the priority that sbatch would give the job with its new labels.
func (e edit) setStanding(ctx context.Context, s *view.Session, job view.Job, change *report.Update) error {
	cluster, err := s.Client.SlurmCluster(ctx)
	if err != nil {
		return err
	}
	here := site.Site{SlurmCluster: cluster}
	partition, err := here.Partition(job.Request.Partition)
	if err != nil {
		return err
	}
	wanted, _ := e.labels.Apply(job.Request, "")
	other, err := here.Partition(wanted.Partition)
	if err != nil {
		return refusal("Invalid partition name specified")
	}
	if other.Pool != partition.Pool {
		return fmt.Errorf("the partition %s has other nodes than %s, and %s", other.Name, partition.Name, submitAgain)
	}
	after, err := here.Standing(other, wanted.Account, wanted.QOS)
	if err != nil {
		return err
	}
	// The job's own account or QOS may have left the config.
	before, errBefore := here.Standing(partition, job.Request.Account, job.Request.QOS)
	if errBefore == nil && !equalChoices(before.Preemptible, after.Preemptible) {
		return fmt.Errorf("the QOS %s differs in whether its jobs can be preempted, and %s", wanted.QOS, submitAgain)
	}
	if e.choosesQueue() {
		change.Queue = &after.Queue
	}
	if e.labels.Nice != nil || after.Priority != before.Priority {
		change.Priority = cmp.Or(change.Priority, new(slurmjob.Priority(after.Priority, wanted.Nice)))
	}
	return nil
}

func equalChoices(a, b *bool) bool { return a == b || a != nil && b != nil && *a == *b }
