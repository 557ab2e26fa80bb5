package scontrol

import (
	"context"
	"errors"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

// refusal is one of Slurm's sentences about a job, which "for job ID" follows.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errUnknown  refusal = "Invalid job id specified"
	errFinished refusal = "Job has already finished"
	errPending  refusal = "Job is pending execution"
	errStarted  refusal = "Job is no longer pending execution"
	errDisabled refusal = "Requested operation is presently disabled"
)

// change acts on those entries of a job or an array that an ID names, and that haven't ended. There is at least one.
type change func(ctx context.Context, s *view.Session, id view.ID, target view.Target) error

// eachJob returns the command that makes a change to each job of a list. An item may also be Name=NAME, for the
// caller's jobs with that name.
func eachJob(name string, do change) func(context.Context, *view.Session, []string) error {
	return func(ctx context.Context, s *view.Session, words []string) (status error) {
		if len(words) == 0 {
			return view.Refuse(s.Run, "too few arguments for keyword:%s", name)
		}
		for _, word := range words {
			ids, err := readJobs(ctx, s, word)
			if err == nil {
				err = changeJobs(ctx, s, ids, do)
			}
			if err != nil {
				status = errors.Join(status, err)
			}
		}
		return status
	}
}

func readJobs(ctx context.Context, s *view.Session, word string) ([]view.ID, error) {
	key, value, isPair := strings.Cut(word, "=")
	if isPair && (strings.EqualFold(key, "name") || strings.EqualFold(key, "jobname")) {
		jobs, _, err := s.Jobs(ctx, report.SlurmQuery{Scope: report.SlurmActive, Mine: true, Names: []string{value}})
		if err != nil {
			return nil, sayError(s, err)
		}
		var ids []view.ID
		for _, target := range view.Targets(jobs) {
			ids = append(ids, view.ID{Text: target[0].ID, Number: target[0].ArrayNumber()})
		}
		if ids == nil {
			return nil, view.Refuse(s.Run, "%s for job %s", errUnknown, word)
		}
		return ids, nil
	}
	if isPair && (keyword{name: "jobid", least: 3}).is(key) {
		word = value
	}
	ids, bad := view.ParseIDs(word)
	if bad != "" || len(ids) == 0 || slices.ContainsFunc(ids, func(id view.ID) bool { return id.Step != "" }) {
		return nil, view.Refuse(s.Run, "%s for job %s", errUnknown, word)
	}
	return ids, nil
}

func sayError(s *view.Session, err error) error {
	return view.Refuse(s.Run, "scontrol: error: %v", err)
}

// changeJobs prints what goes wrong with each job, and goes on with the next.
func changeJobs(ctx context.Context, s *view.Session, ids []view.ID, do change) (status error) {
	jobs, _, err := s.Jobs(ctx, report.SlurmQuery{Scope: report.SlurmRecent, Numbers: view.Numbers(ids)})
	if err != nil {
		return sayError(s, err)
	}
	index := view.NewIndex(jobs)
	for _, id := range ids {
		named := index.Select(id)
		err := error(errFinished)
		if len(named) == 0 {
			err = errUnknown
		}
		for _, target := range view.Targets(slices.DeleteFunc(named, func(j view.Job) bool { return j.State.Ended() })) {
			err = do(ctx, s, id, target)
		}
		if errors.As(err, new(refusal)) {
			status = view.Refuse(s.Run, "%v for job %s", err, id.Text)
		} else if err != nil {
			status = view.Refuse(s.Run, "scontrol: error: job %s: %v", id.Text, err)
		}
	}
	return status
}

func inState(target view.Target, state report.SlurmState) view.Target {
	return slices.DeleteFunc(slices.Clone(target), func(j view.Job) bool { return j.State != state })
}

// hold leaves the running tasks of an array as they are. Slurm would keep a running job out of line after a requeue,
// but a pause here stops it.
func hold(ctx context.Context, s *view.Session, _ view.ID, target view.Target) error {
	waiting := append(inState(target, report.SlurmPending), inState(target, report.SlurmCompleting)...)
	if len(waiting) == 0 {
		return errStarted
	}
	return s.Change(ctx, waiting, report.RouteSlurmHold, report.RoutePauseTasks)
}

func release(ctx context.Context, s *view.Session, id view.ID, target view.Target) error {
	if id.NamesAllOf(target[0]) {
		return s.Client.Change(ctx, report.RouteResume, target[0].Key())
	}
	return s.Change(ctx, target, report.RouteResume, report.RouteResumeTasks)
}

// requeueAndHold requeues first, since a job that is only paused may still end as a success.
func requeueAndHold(ctx context.Context, s *view.Session, id view.ID, target view.Target) error {
	if err := requeue(ctx, s, id, target); err != nil {
		return err
	}
	// The stop may signal this very process, and the hold must still arrive.
	return s.Change(context.WithoutCancel(ctx), inState(target, report.SlurmRunning), report.RoutePause, report.RoutePauseTasks)
}

func requeue(ctx context.Context, s *view.Session, _ view.ID, target view.Target) error {
	running := inState(target, report.SlurmRunning)
	switch {
	case target[0].Request.NoRequeue:
		return errDisabled
	case target[0].Request.Interactive:
		return refusal("Only batch jobs are accepted or processed")
	case len(running) == 0:
		return errPending
	}
	return s.Change(ctx, running, report.RouteRequeue, report.RouteRequeueTasks)
}
