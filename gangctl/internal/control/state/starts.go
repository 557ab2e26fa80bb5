package state

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// AwaitedStart returns StartOf a job that another names in gang_after_start. What that one's record has noted comes first.
func (s *State) AwaitedStart(j *Job, after jobspec.After) time.Time {
	if j.Record != nil && !j.Record.DependencyStarts[after.Job].IsZero() {
		return j.Record.DependencyStarts[after.Job]
	}
	return s.StartOf(jobspec.Key{Namespace: j.Key.Namespace, ID: after.Job})
}

// StartOf returns when a job first started, or when it ended if it never did. For a job that runs as derived jobs
// that is when the last of them did. It returns zero until then.
func (s *State) StartOf(key jobspec.Key) time.Time {
	outcome, _ := s.Outcome(key)
	var start time.Time
	switch j := s.Jobs[key]; {
	case s.ArrayOf(key) != key:
		start = s.startOfTask(key)
	case j != nil && j.Managed:
		start = s.startOfHeld(j, outcome)
	case j != nil && j.Job != nil:
		start = startOfPlain(j)
	default:
		if ending := cmp.Or(s.Endings.Find(key), s.Endings.FindPlain(key)); ending != nil {
			start = cmp.Or(ending.Started, ending.Ended)
		}
	}
	if start.IsZero() && outcome != "" {
		return s.Now
	}
	return start
}

func (s *State) startOfHeld(j *Job, outcome record.Outcome) time.Time {
	switch r := j.Record; {
	case r == nil || j.HasEarlierJobsRecord() || r.Phase == record.Done && outcome == "":
		return time.Time{}
	case r.Phase == record.Split:
		return s.lastStartOfDerived(j)
	default:
		return cmp.Or(j.CommandsFirstStarted(), r.Ended)
	}
}

// lastStartOfDerived returns zero unless each of a parent's derived jobs has started or ended.
func (s *State) lastStartOfDerived(parent *Job) time.Time {
	if !parent.HasSpec() || parent.Job.Spec.Problem != nil {
		return time.Time{}
	}
	groups, progress := parent.DerivedGroups(), parent.Record.DerivedJobs
	last, started := parent.Record.Current.Started, map[int]bool{}
	for _, d := range AsDerivedJobs(s.DerivedJobs(parent.Key)) {
		rank, current := d.TaskRank(groups)
		if start := d.TaskStarted(); current && !start.IsZero() {
			if !progress.Ended(rank) {
				started[rank] = true
			}
			if start.After(last) {
				last = start
			}
		}
	}
	left := -len(started) - progress.Succeeded.Count() - progress.Failed.Count()
	for _, group := range groups {
		left += group.Count
	}
	if left > 0 {
		return time.Time{}
	}
	return last
}

// startOfTask goes by the whole job where taskOutcome does.
func (s *State) startOfTask(task jobspec.Key) time.Time {
	array := s.ArrayOf(task)
	_, index, _ := jobspec.ParseTaskID(task.ID)
	if spec, _ := s.arrayProgress(array, ""); spec != nil {
		if rank, found := spec.RankOfIndex(index); found {
			if runs := s.DerivedJobsOfTasks(s.Jobs[array], []int{rank}); len(runs) > 0 {
				return runs[0].AsDerived().TaskStarted()
			}
			return time.Time{}
		}
	}
	return s.StartOf(array)
}

// DerivedJobsOfTasks returns those that have the tasks of a valid array with some ranks, which are in ascending order.
func (s *State) DerivedJobsOfTasks(array *Job, ranks []int) []*Job {
	if array.Phase() != record.Split {
		return nil
	}
	groups := array.DerivedGroups()
	return slices.DeleteFunc(s.DerivedJobs(array.Key), func(j *Job) bool {
		rank, current := j.AsDerived().TaskRank(groups)
		_, chosen := slices.BinarySearch(ranks, rank)
		return !current || !chosen
	})
}

func startOfPlain(j *Job) (first time.Time) {
	for _, alloc := range j.Allocs {
		for _, task := range alloc.Tasks {
			if alloc.CreateIndex > j.Job.CreateIndex && !task.Started.IsZero() && (first.IsZero() || task.Started.Before(first)) {
				first = task.Started
			}
		}
	}
	return first
}
