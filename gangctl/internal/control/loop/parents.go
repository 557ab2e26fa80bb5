package loop

import (
	"context"
	"slices"

	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// parents starts and stops derived jobs, as the work of their parents.
type parents struct{ *core }

// advance gives each changed parent that is at rest its next step. A parent that has left Nomad still
// has its derived jobs stopped.
func (p parents) advance(changed []*state.Job) {
	for _, parent := range changed {
		isParent := len(p.jobs.Derived[parent.Key]) > 0 || parent.HasSpec() && parent.Job.Spec.Kind != jobspec.Gang
		if !isParent || !parent.Idle() || !parent.Managed && p.jobs.UnreadableRecord(parent.Key) != "" {
			continue
		}
		if derived := p.jobs.DerivedJobs(parent.Key); !slices.ContainsFunc(derived, mayStartAnew) {
			p.advanceOne(parent, derived)
		}
	}
}

// mayStartAnew reports whether a derived job that has ended has been registered again, and its record may
// be about to follow. Until then it would be started a second time.
func mayStartAnew(j *state.Job) bool {
	return j.Work != nil && j.HasSpec() && j.Phase() == record.Done && j.Job.Form == jobspec.Held && !j.Job.Stop
}

func (p parents) advanceOne(parent *state.Job, derived []*state.Job) {
	action, orders, wake := parent.NextForDerived(state.AsDerivedJobs(derived))
	p.jobs.wakeJobAt(parent.Key, wake)
	if action == nil && p.readyToSplit(parent) {
		action = parent.Split()
	}
	ordered := act.DerivedJobsOf(orders)
	if action == nil && orders.Then == nil && len(ordered) == 0 {
		return
	}
	known := make(map[jobspec.Key]*jobspec.Job, len(ordered))
	for _, key := range ordered {
		known[key] = p.jobs.mirror.Entry(key).Job
	}
	var work state.Work
	for _, start := range orders.Start {
		work.Starts = append(work.Starts, start.Key())
	}
	if action != nil {
		work.Saves = action.Save
	}
	p.startWork(parent.Key, work, func(ctx context.Context, parent *state.Job) act.Result {
		return p.actor.DoForParent(ctx, parent, action, orders, known)
	})
}

func (p parents) readyToSplit(j *state.Job) bool {
	if !j.HasSpec() || j.Job.Spec.Kind == jobspec.Gang || j.Job.Spec.Kind == jobspec.Launcher {
		return false
	}
	return j.Admissible() && !j.Paused() && !j.AwaitsBegin() && j.Description.Problem == nil && snapshot.AllMet(snapshot.Dependencies(&p.jobs.State, j))
}
