package query

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// slurmArray collects the entries of one array. Tasks that have started have one each, and the others are folded.
type slurmArray struct {
	*slurmList
	base report.SlurmJob
	// indexes is by rank. ranks has those that are asked for, or is nil for all.
	indexes []int
	ranks   map[int]bool
	stored  map[int]*history.SlurmRun

	single                   map[int]report.SlurmJob
	waiting, held, cancelled taskGroup
}

// taskGroup is tasks that have the same entry.
type taskGroup struct {
	entry   report.SlurmJob
	indexes []int
}

func parseIndexList(list string) []int {
	if list == "" {
		return nil
	}
	indexes, _ := jobspec.ParseIndexes(list) // A list that can't be read has no tasks.
	return indexes
}

func (l *slurmList) addArray(source slurmSource, base report.SlurmJob, ranks map[int]bool) {
	a := &slurmArray{slurmList: l, base: base, ranks: ranks, stored: map[int]*history.SlurmRun{}, single: map[int]report.SlurmJob{}}
	if source.stored != nil {
		for i, task := range source.stored.Tasks {
			a.stored[task.Index] = &source.stored.Tasks[i]
		}
	}
	if source.live != nil {
		a.collectLive(source.live)
	} else {
		a.collectStored(source.stored)
	}
	for _, index := range slices.Sorted(maps.Keys(a.single)) {
		a.keepTask(index, a.single[index])
	}
	for _, group := range []taskGroup{a.cancelled, a.waiting, a.held} {
		a.keepGroup(group)
	}
}

func (a *slurmArray) collectLive(j *state.Job) {
	for rank := range j.Job.Spec.Size() {
		a.indexes = append(a.indexes, j.Job.Spec.ArrayIndex(rank))
	}
	tasks := ArrayTasks(a.state, j.Key)
	a.base.Throttle = tasks.MaxParallel
	a.describeCancelled(j)
	a.held.entry = slurmEntry(a.base, &report.Job{State: report.Queued, WaitCause: report.WaitsForResume})
	a.waiting.indexes, a.held.indexes = parseIndexList(tasks.Waiting), parseIndexList(tasks.Paused)
	for _, task := range tasks.Tasks {
		a.collectDerived(task, a.state.Jobs[jobspec.Key{Namespace: j.Key.Namespace, ID: task.Job}])
	}
	if a.waiting.entry.State == "" && len(a.waiting.indexes) > 0 {
		a.waiting.entry = a.waitingWithoutJob(j, tasks.AtMaxParallel)
	}
	if a.Scope == report.SlurmActive {
		return
	}
	for outcome, list := range map[report.State]string{report.Succeeded: tasks.Succeeded, report.Failed: tasks.Failed, report.Cancelled: tasks.Cancelled} {
		for _, index := range parseIndexList(list) {
			a.collectEnded(index, &report.Job{State: outcome, ExitCode: tasks.ExitCodes[index]})
		}
	}
}

func (a *slurmArray) describeCancelled(j *state.Job) {
	array := &report.Job{State: report.Cancelled}
	reportUsers(asOfNow(a.state, j.Key), array)
	if j.Phase() == record.Done {
		array.Ended, array.EndCause = j.Record.Ended, report.EndCause(j.Record.Current.EndCause)
	}
	a.setCancelled(array)
}

// setCancelled takes from the array who has cancelled its tasks, and when. Tasks that have started don't know.
func (a *slurmArray) setCancelled(array *report.Job) {
	cancel := lastCancel(array.Changes)
	a.cancelled.entry = slurmEntry(a.base, &report.Job{
		State: report.Cancelled, Changes: array.Changes, EndCause: array.EndCause, Ended: cmp.Or(cancel.Time, array.Ended, a.now),
	})
	a.base.CancelledBy = cancel.User
}

func (a *slurmArray) collectDerived(task report.ArrayTask, derived *state.Job) {
	if task.State.Ended() && task.State != report.Invalid && a.Scope == report.SlurmActive && !derived.HoldsResources() {
		return
	}
	entry := a.orStored(a.liveEntry(a.base, derived), a.base, a.stored[task.Index])
	switch {
	case entry.Started == 0 && task.State == report.Cancelled:
		a.cancelled.indexes = append(a.cancelled.indexes, task.Index)
	case entry.State != report.SlurmPending || entry.Restarts > 0:
		a.single[task.Index] = entry
	case task.Paused:
		a.held.indexes = append(a.held.indexes, task.Index)
	default:
		a.waiting.indexes = append(a.waiting.indexes, task.Index)
		// The first task that has a reason to wait speaks for all.
		if a.waiting.entry.Reason == "" {
			a.waiting.entry = entry
		}
	}
}

// waitingWithoutJob says why tasks wait, none of which is in line.
func (a *slurmArray) waitingWithoutJob(j *state.Job, atMaxParallel bool) report.SlurmJob {
	entry := slurmEntry(a.base, &report.Job{State: report.Queued})
	switch {
	case j.Phase() == record.Queued:
		return a.liveEntry(a.base, j)
	case atMaxParallel:
		entry.Reason = slurmReasons[report.WaitsForSiblings]
	case j.Phase() == record.Split:
		if count, _ := j.MembersAwaitingArrays(); count > 0 {
			entry.Reason, entry.Dependency = slurmReasons[report.WaitsForDependency], a.openDependencies(j.Key.Namespace, a.base.Request.Dependency)
		}
	}
	return entry
}

// collectEnded adds a task that no derived job has. The history's account of it goes before its bare outcome.
func (a *slurmArray) collectEnded(index int, outcome *report.Job) {
	task := a.stored[index]
	told := task != nil && task.State.Ended()
	switch {
	case told && (!task.Started.IsZero() || task.State != report.Cancelled):
		a.single[index] = slurmEntry(a.base, &task.Job)
		return
	case outcome.State == report.Cancelled:
		a.cancelled.indexes = append(a.cancelled.indexes, index)
	case outcome.State == report.Failed && outcome.ExitCode == 0 && strings.Contains(a.base.Request.Dependency, "aftercorr"):
		// It has neither a run nor an exit code, so the task that it waited for has failed.
		a.single[index] = slurmEntry(a.base, &report.Job{State: report.Cancelled, EndCause: report.EndedByDependency, Ended: outcome.Ended})
	default:
		a.single[index] = slurmEntry(a.base, outcome)
	}
	a.lacksDetails = true
}

func (a *slurmArray) collectStored(run *history.SlurmRun) {
	a.indexes, a.base.Throttle = parseIndexList(run.Request.Array.Indexes), run.Throttle
	a.setCancelled(&run.Job)
	a.waiting.entry = slurmEntry(a.base, &report.Job{State: report.Queued})
	cancelled := parseIndexList(run.CancelledIndexes)
	for _, index := range a.indexes {
		_, wasCancelled := slices.BinarySearch(cancelled, index)
		switch task := a.stored[index]; {
		case wasCancelled || run.State == report.Cancelled:
			a.collectEnded(index, &report.Job{State: report.Cancelled})
		case run.State.Ended():
			// A task without a run of its own has failed by a dependency, or its run is lost.
			a.collectEnded(index, &report.Job{State: run.State, Ended: run.Ended})
		case task != nil:
			a.single[index] = slurmEntry(a.base, &task.Job)
		default:
			a.waiting.indexes = append(a.waiting.indexes, index)
		}
	}
}

func (a *slurmArray) keepTask(index int, entry report.SlurmJob) {
	rank, _ := slices.BinarySearch(a.indexes, index)
	if a.ranks != nil && !a.ranks[rank] {
		return
	}
	base := a.base
	if base.Indexes = strconv.Itoa(index); base.Number != 0 {
		base.Number = base.Request.TaskID(rank)
	}
	a.addRequeued(base, a.stored[index])
	entry.Indexes, entry.Number = base.Indexes, base.Number
	a.keep(entry)
}

func (a *slurmArray) keepGroup(group taskGroup) {
	slices.Sort(group.indexes)
	if a.ranks != nil {
		for _, index := range group.indexes {
			a.keepTask(index, group.entry)
		}
	} else if len(group.indexes) > 0 {
		group.entry.Indexes, group.entry.Folded = jobspec.FormatIndexes(group.indexes), true
		a.keep(group.entry)
	}
}
