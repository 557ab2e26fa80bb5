package query

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// PlainJob reports what is known of a job without the hold: its allocations and their GPUs. It returns nil unless Nomad has such a job.
func PlainJob(s *state.State, key jobspec.Key) *report.Job {
	j := s.Jobs[key]
	if j == nil || j.Job == nil || j.Job.Form != jobspec.Plain {
		return nil
	}
	out := &report.Job{
		ID: key.ID, Namespace: key.Namespace, Name: j.Job.Name, Type: j.Job.Type, Priority: j.Job.Priority, Submitted: j.Job.Submitted,
		State: report.Queued, Plain: true, Members: []report.Member{},
	}
	for _, alloc := range j.Allocs {
		m := memberOn(s, alloc)
		m.Rank = alloc.Number
		out.Members = append(out.Members, m)
		if alloc.Live() {
			out.State, out.Size = report.Running, out.Size+1
		}
	}
	j.EachBookedShare(func(_ *nomad.Alloc, share nomad.TaskShare) { out.GPUMilli += share.Milli })
	out.State = cmp.Or(report.State(state.PlainOutcome(j.Job, j.Allocs)), out.State)
	slices.SortStableFunc(out.Members, func(a, b report.Member) int { return cmp.Or(cmp.Compare(a.Group, b.Group), a.Rank-b.Rank) })
	return out
}
