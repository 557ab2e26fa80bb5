package state

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// EarlierArrays returns how far the jobs have come that a held job names in gang_after_member.
func (s *State) EarlierArrays(j *Job) (arrays []life.EarlierArray) {
	for _, after := range j.Job.Spec.Options.AfterMembers {
		key := jobspec.Key{Namespace: j.Key.Namespace, ID: after.Job}
		outcome, known := s.Outcome(key)
		earlier := life.EarlierArray{ID: after.Job, Unknown: !known, Outcome: outcome}
		if spec, r := s.arrayProgress(key, outcome); spec != nil {
			earlier.Spec, earlier.Members = spec, r.DerivedJobs
		} else {
			earlier.Succeeded = s.rememberedSuccesses(key, outcome)
		}
		arrays = append(arrays, earlier)
	}
	return arrays
}

// IsWaitingSingleton reports whether a job may have to wait for its namesakes: the other jobs of its name, its owner and
// its namespace.
func (j *Job) IsWaitingSingleton() bool {
	return j.HasSpec() && j.Job.Spec.Options.Singleton && j.Phase() == record.Queued && j.Job.Spec.Kind != jobspec.Launcher
}

type namesakes struct{ namespace, name, owner string }

func namesakesOf(j *Job) namesakes {
	return namesakes{j.Key.Namespace, j.Job.Spec.SingletonName(), j.ShownOwner().User}
}

// AwaitedNamesakes returns, for each of some waiting singletons that can't start yet, a namesake that must end first:
// one that is under way, or else the last that was submitted before it.
func (s *State) AwaitedNamesakes(singletons []*Job) map[jobspec.Key]jobspec.Key {
	names, lines := map[string]bool{}, map[namesakes][]*Job{}
	for _, j := range singletons {
		names[j.Job.Spec.SingletonName()] = true
	}
	for _, j := range s.Jobs {
		if j.HasSpec() && names[j.Job.Spec.SingletonName()] && s.countsAsNamesake(j) {
			lines[namesakesOf(j)] = append(lines[namesakesOf(j)], j)
		}
	}
	underWay := map[namesakes][]*Job{}
	for key, line := range lines {
		slices.SortFunc(line, bySubmission)
		underWay[key] = slices.DeleteFunc(slices.Clone(line), func(j *Job) bool { return !s.isUnderWay(j) })
	}
	awaited := map[jobspec.Key]jobspec.Key{}
	for _, j := range singletons {
		key := namesakesOf(j)
		other := func(namesake *Job) bool { return namesake.Key != j.Key }
		before, _ := slices.BinarySearchFunc(lines[key], j, bySubmission)
		if i := slices.IndexFunc(underWay[key], other); i >= 0 {
			awaited[j.Key] = underWay[key][i].Key
		} else if before > 0 && other(lines[key][before-1]) {
			awaited[j.Key] = lines[key][before-1].Key
		}
	}
	return awaited
}

func (s *State) countsAsNamesake(j *Job) bool {
	if j.IsDerived() {
		// It has its parent's name, and Nomad may collect the parent before it has exited.
		parent := s.Jobs[j.DerivedID.Parent]
		return (parent == nil || !parent.HasSpec()) && j.HoldsResources()
	}
	return j.Job.Spec.Kind != jobspec.Launcher && (s.isUnderWay(j) || isInLine(j))
}

func isInLine(j *Job) bool {
	return j.Phase() == record.Queued && !j.Job.Stop && j.Job.Spec.Problem == nil && (j.Description == nil || j.Description.Problem == nil)
}

// isUnderWay reports whether anything of a job runs, or may be about to by a write that is under way or in doubt.
func (s *State) isUnderWay(j *Job) bool {
	if r := j.Record; r != nil && r.Phase != record.Queued && r.Phase != record.Done {
		return true
	}
	return j.Admitting() || j.Failure != nil && j.Failure.SaveInDoubt && j.Phase() == record.Queued || j.HoldsResources() ||
		slices.ContainsFunc(s.Derived[j.Key], func(key jobspec.Key) bool { return s.Jobs[key].HoldsResources() })
}

func bySubmission(a, b *Job) int {
	submitted := func(j *Job) time.Time {
		if j.Record != nil {
			return j.Record.Submitted
		}
		return j.Job.Submitted
	}
	return cmp.Or(submitted(a).Compare(submitted(b)), cmp.Compare(a.Job.CreateIndex, b.Job.CreateIndex), cmp.Compare(a.Key.ID, b.Key.ID))
}
