package query

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// SlurmSearch is a query with what the caller may see. Its Numbers must be sorted, and its Users have the caller's names
// if it is Mine.
type SlurmSearch struct {
	report.SlurmQuery
	MayRead func(jobspec.Key) bool
	// Namespaces has those in which the endings of collected jobs are looked for.
	Namespaces []string
	// Stored is what the history has, if it was asked.
	Stored []history.SlurmRun
}

// slurmList is an answer in the making.
type slurmList struct {
	SlurmSearch
	state  *state.State
	now    time.Time
	answer report.SlurmJobs
	found  map[int64]bool
	// lacksDetails says that some job or task is known only by its outcome.
	lacksDetails bool
}

// SlurmJobs answers a query from the state and from search.Stored, in the order of the jobs' numbers and the tasks'
// indexes. complete says that the history could add nothing.
func SlurmJobs(s *state.State, search SlurmSearch) (answer report.SlurmJobs, complete bool) {
	l := &slurmList{SlurmSearch: search, state: s, now: time.Now(), found: map[int64]bool{}}
	l.answer = report.SlurmJobs{Now: l.now.Unix(), Jobs: []report.SlurmJob{}}
	for _, source := range l.sources() {
		l.add(source)
	}
	complete = len(l.Numbers) > 0 && len(l.found) == len(l.Numbers) && !l.lacksDetails && !l.Requeued
	for _, number := range l.Numbers {
		if !l.found[number] && l.Scope == report.SlurmAccounted {
			l.addEnding(number)
		}
		if l.found[number] {
			l.answer.Found = append(l.answer.Found, number)
		}
	}
	return l.answer, complete
}

// slurmSource is what is known of one job or array. One of live and stored may be nil, and number is 0 for a job that
// isn't Slurm's.
type slurmSource struct {
	key    jobspec.Key
	number int64
	live   *state.Job
	stored *history.SlurmRun
}

func (l *slurmList) sources() []slurmSource {
	stored := map[jobspec.Key]*history.SlurmRun{}
	for i, run := range l.Stored {
		if run.ID == slurmjob.NomadID(run.Request.ID) {
			stored[jobspec.Key{Namespace: run.Namespace, ID: run.ID}] = &l.Stored[i]
		}
	}
	var sources []slurmSource
	for key, j := range l.state.Jobs {
		if !j.HasSpec() || j.Description == nil || j.IsDerived() || j.Job.Spec.Kind == jobspec.Launcher || !l.MayRead(key) {
			continue
		}
		source := slurmSource{key: key, live: j}
		if request := j.Job.Spec.Slurm; request != nil && key.ID == slurmjob.NomadID(request.ID) {
			source.number, source.stored = request.ID, stored[key]
			delete(stored, key)
		}
		if source.number != 0 || l.Others {
			sources = append(sources, source)
		}
	}
	for key, run := range stored {
		sources = append(sources, slurmSource{key: key, number: run.Request.ID, stored: run})
	}
	slices.SortFunc(sources, func(a, b slurmSource) int {
		if a.number != b.number {
			return cmp.Compare(a.number, b.number)
		}
		return cmp.Or(strings.Compare(a.key.ID, b.key.ID), strings.Compare(a.key.Namespace, b.key.Namespace))
	})
	return sources
}

func (l *slurmList) add(source slurmSource) {
	isArray, tasks := source.size()
	whole, ranks := l.named(source.number, tasks)
	if !whole && ranks == nil || l.isLongOver(source.live) {
		return
	}
	base := l.describe(source)
	if (l.Mine || len(l.Users) > 0) && (base.User == "" || !slices.Contains(l.Users, base.User)) || len(l.Names) > 0 && !slices.Contains(l.Names, base.Name) {
		return
	}
	if isArray {
		l.addArray(source, base, ranks)
		return
	}
	l.addRequeued(base, source.stored)
	if source.live != nil {
		l.keep(l.orStored(l.liveEntry(base, source.live), base, source.stored))
	} else {
		l.keep(slurmEntry(base, &source.stored.Job))
	}
}

func (s slurmSource) size() (isArray bool, tasks int) {
	switch {
	case s.live != nil && s.live.Job.Spec.IsArray() && s.live.Job.Spec.Problem == nil:
		return true, s.live.Job.Spec.Size()
	case s.live == nil && s.stored.Request.Array != nil:
		return true, s.stored.Request.Array.Count
	}
	return false, 0
}

// named reports whether the query is about all of a job, or else which of its tasks it has the numbers of.
func (l *slurmList) named(number int64, tasks int) (whole bool, ranks map[int]bool) {
	if len(l.Numbers) == 0 || number == 0 {
		return len(l.Numbers) == 0, nil
	}
	i, whole := slices.BinarySearch(l.Numbers, number)
	for ; i < len(l.Numbers) && l.Numbers[i] <= number+int64(tasks); i++ {
		l.found[l.Numbers[i]] = true
		if !whole {
			if ranks == nil {
				ranks = map[int]bool{}
			}
			ranks[int(l.Numbers[i]-number-1)] = true
		}
	}
	return whole, ranks
}

// isLongOver spares the work on a job that keep would leave out. j may be nil.
func (l *slurmList) isLongOver(j *state.Job) bool {
	if j == nil || j.Phase() != record.Done || !j.Idle() || j.HoldsResources() {
		return false
	}
	return l.endedTooEarly(j.Record.Ended.Unix()) && !slices.ContainsFunc(l.state.DerivedJobs(j.Key), func(d *state.Job) bool { return d.HoldsResources() })
}

// endedTooEarly takes an end of 0 to be recent.
func (l *slurmList) endedTooEarly(ended int64) bool {
	switch l.Scope {
	case report.SlurmRecent:
		return ended != 0 && len(l.Numbers) == 0 && ended < l.now.Add(-report.SlurmRecentFor).Unix()
	case report.SlurmAccounted:
		return ended != 0 && ended < l.Since.Unix()
	}
	return true
}

func (l *slurmList) keep(entry report.SlurmJob) {
	tooLate := !l.Until.IsZero() && entry.Submitted > l.Until.Unix()
	if !tooLate && (!entry.State.Ended() || entry.Exiting || !l.endedTooEarly(entry.Ended)) {
		l.answer.Jobs = append(l.answer.Jobs, entry)
	}
}

var slurmInterruptions = map[record.Cause]report.SlurmState{record.Preempted: report.SlurmPreempted, record.Displaced: report.SlurmNodeFail}

// orStored returns the history's account in place of the entry of an ended job whose members Nomad has collected. run may be nil.
func (l *slurmList) orStored(entry, base report.SlurmJob, run *history.SlurmRun) report.SlurmJob {
	if !entry.State.Ended() || entry.Started == 0 || len(entry.Nodes) >= len(base.Request.Nodes) {
		return entry
	}
	if run == nil || !run.State.Ended() {
		l.lacksDetails = true
		return entry
	}
	return slurmEntry(base, &run.Job)
}

// addRequeued adds the earlier attempts of a run, which may be nil, if those are wanted.
func (l *slurmList) addRequeued(base report.SlurmJob, run *history.SlurmRun) {
	if !l.Requeued || run == nil {
		return
	}
	for _, attempt := range run.Attempts {
		entry := slurmEntry(base, &report.Job{State: report.Cancelled, Attempt: attempt.Attempt, Started: attempt.Started, Ended: attempt.Ended, Members: attempt.Members})
		entry.State = cmp.Or(slurmInterruptions[record.Cause(attempt.Cause)], report.SlurmRequeued)
		l.keep(entry)
	}
}

// addEnding adds the little that is remembered of a job which neither Nomad nor the history has.
func (l *slurmList) addEnding(number int64) {
	for _, namespace := range l.Namespaces {
		key := jobspec.Key{Namespace: namespace, ID: slurmjob.NomadID(number)}
		if j := l.state.Jobs[key]; j != nil && j.Job != nil || l.state.Endings.FindPlain(key) != nil {
			continue
		}
		if job := Job(l.state, key); job != nil {
			l.found[number] = true
			if len(l.Names) == 0 {
				l.keep(slurmEntry(report.SlurmJob{Namespace: namespace, ID: key.ID, Number: number, Request: &slurmjob.Job{}}, job))
			}
		}
	}
}
