package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
	"caravan/internal/suggest"
)

// These are shown in place of a job's state. A filter finds a paused or a stopping job by its own state too, but
// one that makes launches doesn't count as running.
const (
	statePaused        report.State = "paused"
	stateStopping      report.State = "stopping"
	statePeriodic      report.State = report.Periodic
	stateParameterized report.State = report.Parameterized
)

var (
	cancellableStates = []report.State{report.Queued, statePaused, report.Starting, report.Running, stateStopping, statePeriodic, stateParameterized, report.Invalid}
	allStates         = append(slices.Clone(cancellableStates), report.Succeeded, report.Failed, report.Cancelled)
)

func shownState(job *report.Job) report.State {
	switch {
	case job.Paused && job.State == report.Queued:
		return statePaused
	case job.Stopping:
		return stateStopping
	case job.MakesLaunches():
		return report.State(job.Launcher)
	}
	return job.State
}

// filter chooses jobs. An empty field chooses all.
type filter struct {
	mine        bool
	user, queue string
	states      []report.State
}

// filterFlags declares the flags of a filter, of which -state takes the given states.
func filterFlags(flags *flag.FlagSet, states []report.State) *filter {
	f := &filter{}
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = string(state)
	}
	flags.BoolVar(&f.mine, "mine", false, "only your own jobs")
	flags.Func("user", "only the jobs of this `owner`", cli.SetOnce(&f.user))
	flags.Func("queue", "only the jobs in this `queue`, or in one below it", cli.SetOnce(&f.queue))
	flags.Func("state", "only the jobs in these states, with commas between: `"+strings.Join(names, "|")+"`", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			if !slices.Contains(names, name) {
				return fmt.Errorf("write one or more of %s", strings.Join(names, ", "))
			}
			f.states = append(f.states, report.State(name))
		}
		return nil
	})
	return f
}

func (f *filter) isSet() bool { return f.mine || f.user != "" || f.queue != "" || f.states != nil }

// list returns the jobs that the filter chooses, in the order of the queue.
func (f *filter) list(ctx context.Context, client *remote.Client) ([]report.Job, error) {
	if f.mine && f.user != "" {
		return nil, errors.New("give -mine or -user, not both")
	}
	jobs, err := client.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	owner := remote.Caller{f.user}
	if f.mine {
		if owner, err = client.Caller(ctx); err != nil {
			return nil, fmt.Errorf("-mine: %w", err)
		}
	}
	queues, err := f.queueAndThoseBelow(ctx, client, jobs)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(jobs, func(job report.Job) bool {
		ownerFits := !f.mine && f.user == "" || owner.Owns(&job)
		queueFits := f.queue == "" || slices.Contains(queues, job.Queue)
		stateFits := f.states == nil || slices.Contains(f.states, job.State) && !job.MakesLaunches() || slices.Contains(f.states, shownState(&job))
		return !ownerFits || !queueFits || !stateFits
	}), nil
}

// queueAndThoseBelow refuses a queue that neither the controller nor any job knows.
func (f *filter) queueAndThoseBelow(ctx context.Context, client *remote.Client, jobs []report.Job) ([]string, error) {
	if f.queue == "" {
		return nil, nil
	}
	chosen := []string{f.queue}
	queues, err := client.Queues(ctx)
	if errors.Is(err, remote.ErrNoController) {
		return chosen, nil
	}
	if err != nil {
		return nil, fmt.Errorf("-queue: %w", err)
	}
	for i := 0; i < len(chosen); i++ {
		for _, queue := range queues {
			if queue.Parent == chosen[i] {
				chosen = append(chosen, queue.Name)
			}
		}
	}
	var known []string
	for _, queue := range queues {
		known = append(known, queue.Name)
	}
	if !slices.Contains(known, f.queue) && !slices.ContainsFunc(jobs, func(job report.Job) bool { return job.Queue == f.queue }) {
		return nil, fmt.Errorf("there is no queue %q; the nearest is %q", f.queue, suggest.Nearest(f.queue, known))
	}
	return chosen, nil
}
