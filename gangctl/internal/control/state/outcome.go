package state

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Outcome returns how a job has ended, or "" if it hasn't. known is false for a job that neither exists
// nor is remembered.
func (s *State) Outcome(key jobspec.Key) (outcome record.Outcome, known bool) {
	if array := s.ArrayOf(key); array != key {
		_, index, _ := jobspec.ParseTaskID(key.ID)
		return s.taskOutcome(array, index)
	}
	switch j := s.Jobs[key]; {
	case j != nil && j.Managed:
		// Work on a job that has ended may be about to replace its record with that of a new run.
		if j.Record != nil && j.Record.Phase == record.Done && (j.Idle() || j.Failure == nil && j.Job == nil) {
			return j.Record.Outcome, true
		}
		return "", true
	case j != nil && j.Job != nil:
		if outcome := s.RememberedOutcome(key); outcome != "" && j.NotedOutcomeIndex == j.Job.Index && j.Job.Dead {
			return outcome, true
		}
		return PlainOutcome(j.Job, j.Allocs), true
	}
	outcome = s.RememberedOutcome(key)
	return outcome, outcome != ""
}

// RememberedOutcome returns how the last job with an ID has ended, with or without the hold, or "".
func (s *State) RememberedOutcome(key jobspec.Key) record.Outcome {
	if outcome, unsaved := s.UnsavedOutcomes[key]; unsaved {
		return outcome
	}
	switch held, plain := s.Endings.Find(key), s.Endings.FindPlain(key); {
	case plain != nil && (held == nil || plain.Ended.After(held.Ended)):
		return plain.Outcome
	case held != nil:
		return held.Outcome
	}
	return ""
}

// PlainOutcome judges a job without the hold by the last allocation of each of its members. It returns ""
// for one that hasn't ended.
func PlainOutcome(job *jobspec.Job, allocs []*nomad.Alloc) record.Outcome {
	if !job.Dead {
		return ""
	}
	last := map[plainMember]*nomad.Alloc{}
	for _, alloc := range allocs {
		member := plainMember{group: alloc.Group, number: alloc.Number}
		if job.Type == api.JobTypeSysbatch {
			member.node = alloc.NodeID
		}
		if alloc.CreateIndex > job.CreateIndex {
			last[member] = alloc
		}
	}
	finished, cutShort := map[string]int{}, false
	for member, alloc := range last {
		i := slices.IndexFunc(job.PlainGroups, func(group jobspec.Group) bool { return group.Name == member.group })
		switch {
		case alloc.Status == api.AllocClientStatusFailed || alloc.Lost() || alloc.TimedOut:
			return record.Failed
		case i < 0 || member.number >= job.PlainGroups[i].Count:
		case slices.ContainsFunc(job.PlainGroups[i].DecidingTasks(), func(task string) bool { return !alloc.Tasks[task].ExitedCleanly() }):
			cutShort = true
		default:
			finished[member.group]++
		}
	}
	if cutShort || len(finished) == 0 || slices.ContainsFunc(job.PlainGroups, func(group jobspec.Group) bool { return finished[group.Name] < group.Count }) {
		return record.Cancelled
	}
	return record.Succeeded
}

// plainMember is what a job without the hold runs once. A sysbatch job runs on every node.
type plainMember struct {
	group, node string
	number      int
}
