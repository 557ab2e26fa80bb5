package state

import (
	"slices"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// AsDerived returns a job with a DerivedID as life takes it.
func (j *Job) AsDerived() life.DerivedJob {
	d := life.DerivedJob{DerivedID: *j.DerivedID, Gang: &j.Gang, Admitting: j.Admitting(), SaveInDoubt: j.Failure != nil && j.Failure.SaveInDoubt}
	if j.Work != nil && j.Work.Saves != nil {
		d.Taking = j.Work.Saves.Later
	}
	return d
}

// ArrayOf returns the key of the job that decides a dependency. That is the array for one on a single task.
func (s *State) ArrayOf(key jobspec.Key) jobspec.Key {
	if array, _, isTask := jobspec.ParseTaskID(key.ID); isTask && s.Jobs[key] == nil && s.RememberedOutcome(key) == "" {
		key.ID = array
	}
	return key
}

// taskOutcome is Outcome for one task of an array. It goes by the whole job where that has no such task, has ended
// before the task did, or has left Nomad and the task isn't remembered to have succeeded.
func (s *State) taskOutcome(array jobspec.Key, index int) (outcome record.Outcome, known bool) {
	outcome, known = s.Outcome(array)
	spec, r := s.arrayProgress(array, outcome)
	if spec == nil {
		if _, succeeded := slices.BinarySearch(s.rememberedSuccesses(array, outcome), index); succeeded {
			return record.Succeeded, true
		}
		return outcome, known
	}
	switch rank, found := spec.RankOfIndex(index); {
	case !found || !r.DerivedJobs.Ended(rank):
		return outcome, known
	case r.DerivedJobs.Succeeded.Has(rank):
		return record.Succeeded, true
	case r.Tasks.Cancelled.Has(rank):
		return record.Cancelled, true
	}
	return record.Failed, true
}

// rememberedSuccesses returns the indexes that are known to have succeeded in an array with an Outcome, which has left Nomad.
func (s *State) rememberedSuccesses(key jobspec.Key, outcome record.Outcome) []int {
	var ending *record.Ending
	switch j := s.Jobs[key]; {
	case outcome == "", outcome == record.Succeeded, j != nil && j.Job != nil:
	case j != nil && j.Record != nil && j.Record.Phase == record.Done:
		ending = new(j.Record.Ending())
	default:
		ending = s.Endings.Find(key)
		if plain := s.Endings.FindPlain(key); ending != nil && plain != nil && plain.Ended.After(ending.Ended) {
			ending = nil
		}
	}
	if ending == nil || ending.SucceededIndexes == "" {
		return nil
	}
	indexes, _ := jobspec.ParseIndexes(ending.SucceededIndexes) // A list that can't be read has none.
	return indexes
}

// arrayProgress returns the jobspec and the record of an array with an Outcome, if it is known how its tasks have ended.
func (s *State) arrayProgress(key jobspec.Key, outcome record.Outcome) (*jobspec.Spec, *record.Record) {
	j := s.Jobs[key]
	if j == nil || !j.HasSpec() || !j.Job.Spec.IsArray() || j.Job.Spec.Problem != nil {
		return nil, nil
	}
	// A record that has ended, and gives no outcome, may be about to be replaced by that of a new run.
	r := j.Record
	if r != nil && r.DerivedJobs != nil && r.CreateIndex == j.Job.CreateIndex && r.Fingerprint == j.Job.Spec.Fingerprint && (r.Phase == record.Split || outcome != "") {
		return j.Job.Spec, r
	}
	return nil, nil
}
