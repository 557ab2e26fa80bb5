package query

import (
	"cmp"
	"math"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file counts the independent members that wait. The scheduler is shown only the next few of a job.

// demand is a number of members or gangs, and the GPUs that they ask for together.
type demand struct{ count, milli int }

func isIndependent(j *state.Job) bool {
	return j.HasSpec() && j.Description != nil && j.Job.Spec.Kind == jobspec.Independent
}

// waitingMembers counts the members of an independent job that wait for their turn, whether or not they are derived
// jobs yet. It leaves out those that are paused, and a job that may not enter the line yet. Members that max_parallel
// keeps back ask for no GPUs, since more of those wouldn't start them.
func waitingMembers(s *state.State, j *state.Job) (waiting demand) {
	inLine := j.Phase() == record.Split || j.Phase() == record.Queued && !j.AwaitsBegin() && !j.PastMaxWaiting
	if !inLine || j.Job.Stop || j.Paused() || j.Description.Problem != nil {
		return waiting
	}
	r, started := cmp.Or(j.Record, &noRecord), map[int]bool{}
	mayStart := cmp.Or(j.MaxParallel(), math.MaxInt)
	if r.DerivedJobs != nil {
		groups := j.DerivedGroups()
		for _, child := range s.DerivedJobs(j.Key) {
			rank, current := child.AsDerived().TaskRank(groups)
			// A replica of an earlier version runs on until it is replaced.
			if current && (child.Phase() != record.Queued || child.Admitting()) || rank >= 0 && j.Job.Spec.Service() && child.HoldsResources() {
				started[rank] = true
				if child.Phase() != record.Done {
					mayStart--
				}
			}
		}
	}
	rank := 0
	for i := range j.Description.Gang.Groups {
		group := &j.Description.Gang.Groups[i]
		for milli, end := group.MemberMilli(), rank+group.Count; rank < end; rank++ {
			if !started[rank] && !j.TaskEnded(rank) && !r.Tasks.Paused.Has(rank) && !r.Tasks.Cancelled.Has(rank) {
				waiting.count++
				if waiting.count <= mayStart {
					waiting.milli += milli
				}
			}
		}
	}
	return waiting
}

// firstHiddenWait returns the first place in line whose job has waiting members that the scheduler wasn't shown, or
// math.MaxInt. The forecasts for those behind it are too early.
func firstHiddenWait(s *state.State) int {
	first := math.MaxInt
	for key, children := range s.Derived {
		if j := s.Jobs[key]; j == nil || !isIndependent(j) || j.Phase() != record.Split {
			continue
		}
		shown, position := 0, math.MaxInt
		for _, child := range children {
			if wait := s.Decision.Waits()[child.String()]; wait.Position > 0 {
				shown, position = shown+1, wait.Position
			}
		}
		if position < first && waitingMembers(s, asOfNow(s, key)).count > shown {
			first = position
		}
	}
	return first
}

// addWaitingMembers makes the queues count all waiting members, in place of those that the scheduler was shown.
func addWaitingMembers(s *state.State, queues []report.Queue) {
	shown := map[string]demand{}
	for _, g := range s.Snapshot.Gangs {
		if id := cmp.Or(g.Parent, g.ID); g.Phase == sched.Waiting {
			shown[id] = demand{shown[id].count + 1, shown[id].milli + g.GPUMilli()}
		}
	}
	byName := map[string]*report.Queue{}
	for i := range queues {
		byName[queues[i].Name] = &queues[i]
	}
	for key, j := range s.Jobs {
		if !isIndependent(j) {
			continue
		}
		all, counted := waitingMembers(s, asOfNow(s, key)), shown[key.String()]
		for q := byName[cmp.Or(j.Description.Gang.Queue, sched.DefaultQueue)]; q != nil; q = byName[q.Parent] {
			q.WaitingMembers += all.count
			q.Waiting += all.count - counted.count
			q.Demand = (math.Round(q.Demand*names.WholeGPU) + float64(all.milli-counted.milli)) / names.WholeGPU
		}
	}
}
