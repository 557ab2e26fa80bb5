package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// SlurmRun is the run of a job of Slurm's commands, or of a task of its array. Its Started and its Members are those of
// its last attempt, and its Attempts are the earlier ones.
type SlurmRun struct {
	report.Job
	// Request and Tasks are set for a job, and Index for a task.
	Request *slurmjob.Job
	Tasks   []SlurmRun
	Index   int
	// These are as in Run.
	CancelledIndexes string
	Throttle         int
}

// maxSlurmRuns is the most jobs and tasks in one answer.
const maxSlurmRuns = 100_000

// ErrTooMany says that a query must be narrowed.
var ErrTooMany = fmt.Errorf("over %d jobs and tasks match: ask for a shorter period, or for fewer users", maxSlurmRuns)

// isSlurm spares the decoding of other runs. Within a string of JSON the quotes would be escaped.
const isSlurm = `entry LIKE '%"slurm":{%'`

// SlurmRuns returns the runs that a query may be about, oldest first. Of a query with Numbers it heeds only those,
// which must be sorted. It reads no jobspec.
func (s *Store) SlurmRuns(ctx context.Context, namespaces []string, query report.SlurmQuery) (found []SlurmRun, err error) {
	err = s.read(ctx, func(t *tx) error {
		find := t.slurmRunsInPeriod
		if len(query.Numbers) > 0 {
			find = t.slurmRunsByNumber
		}
		runs, err := find(ctx, namespaces, query)
		if err == nil {
			slices.SortFunc(runs, func(a, b Run) int { return a.Submitted.Compare(b.Submitted) })
			found, err = t.withTasksAndAttempts(ctx, runs)
		}
		return err
	})
	return found, err
}

func (t *tx) slurmRunsInPeriod(ctx context.Context, namespaces []string, query report.SlurmQuery) (runs []Run, err error) {
	for _, part := range partsSince(query.Since) {
		q := t.statement()
		where := q.listFilter(namespaces, report.HistoryQuery{Since: query.Since, Until: query.Until}, listCursor{})
		if len(query.Users) > 0 {
			where += " AND " + q.in("owner", keys(query.Users))
		}
		if len(query.Names) > 0 {
			where += " AND " + q.in("name", keys(query.Names))
		}
		found, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+part+` AND `+where+` AND `+isSlurm+` LIMIT `+q.arg(maxSlurmRuns+1))
		if err != nil {
			return nil, err
		}
		runs = append(runs, found...)
	}
	return runs, nil
}

func (t *tx) slurmRunsByNumber(ctx context.Context, namespaces []string, query report.SlurmQuery) ([]Run, error) {
	ids := make([]string, len(query.Numbers))
	for i, number := range query.Numbers {
		ids[i] = slurmjob.NomadID(number)
	}
	q := t.statement()
	runs, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+q.in("job", ids)+` AND `+q.in("namespace", keys(namespaces))+` AND `+isSlurm)
	known := map[int64]bool{}
	for _, run := range runs {
		known[run.Slurm.ID] = true
	}
	// Each other number may be that of a task. No job lies between the last one that was found below and its number.
	searchedDownTo := int64(-1)
	for _, number := range slices.Backward(query.Numbers) {
		if err != nil || known[number] || searchedDownTo >= 0 && number > searchedDownTo {
			continue
		}
		var below *Run
		below, searchedDownTo, err = t.slurmRunBelow(ctx, namespaces, number)
		if below != nil && below.Slurm.Array != nil && !known[below.Slurm.ID] {
			runs, known[below.Slurm.ID] = append(runs, *below), true
		}
	}
	return runs, err
}

// slurmRunBelow returns the job with the next lower number, if that is near enough to be an array with such a task. It
// also returns the lowest number that it has looked at.
func (t *tx) slurmRunBelow(ctx context.Context, namespaces []string, number int64) (*Run, int64, error) {
	lowest := max(0, number-jobspec.MaxIndependent)
	// The IDs are text, whose order is that of the numbers only among those of one length.
	for high := number - 1; high >= max(1, lowest); {
		text, shortest := slurmjob.NomadID(high), int64(1)
		for range len(text) - 1 {
			shortest *= 10
		}
		q := t.statement()
		found, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE job <= `+q.arg(text)+` AND job >= `+q.arg(slurmjob.NomadID(max(lowest, shortest)))+
			` AND length(job) = `+strconv.Itoa(len(text))+` AND `+q.in("namespace", keys(namespaces))+` AND `+isSlurm+` ORDER BY job DESC LIMIT 1`)
		if err != nil {
			return nil, lowest, err
		}
		if len(found) > 0 {
			return &found[0], found[0].Slurm.ID, nil
		}
		high = shortest - 1
	}
	// An array below lowest may still have the task with the next lower number.
	return nil, number - 1, nil
}

func (t *tx) withTasksAndAttempts(ctx context.Context, runs []Run) ([]SlurmRun, error) {
	var ids, arrays []string
	for _, run := range runs {
		if ids = append(ids, key(run.ID)); run.Slurm.Array != nil {
			arrays = append(arrays, key(run.ID))
		}
	}
	q := t.statement()
	tasks, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE parent_run <> '' AND array_index IS NOT NULL AND `+q.in("parent_run", arrays)+
		` ORDER BY ended LIMIT `+q.arg(maxSlurmRuns+1))
	if err != nil {
		return nil, err
	}
	if len(runs)+len(tasks) > maxSlurmRuns {
		return nil, ErrTooMany
	}
	for _, task := range tasks {
		ids = append(ids, key(task.ID))
	}
	attempts, err := t.attemptsOf(ctx, ids)
	attemptsOf, tasksOf := map[string][]Attempt{}, map[string][]SlurmRun{}
	for _, a := range attempts {
		if a.Number > 0 {
			attemptsOf[a.Run] = append(attemptsOf[a.Run], a)
		}
	}
	for _, task := range tasks {
		tasksOf[task.ParentRun] = append(tasksOf[task.ParentRun], slurmRunOf(&task, attemptsOf[task.ID]))
	}
	found := make([]SlurmRun, len(runs))
	for i := range runs {
		found[i] = slurmRunOf(&runs[i], attemptsOf[runs[i].ID])
		found[i].Tasks = tasksOf[runs[i].ID]
	}
	return found, err
}

func slurmRunOf(run *Run, attempts []Attempt) SlurmRun {
	out := SlurmRun{Job: reportRun(run).Job, Request: run.Slurm, CancelledIndexes: run.CancelledIndexes, Throttle: run.Throttle}
	if run.ArrayIndex != nil {
		out.Index = *run.ArrayIndex
	}
	for i, a := range attempts {
		var members []report.Member
		for _, m := range a.Members {
			if m.Rank >= 0 {
				members = append(members, reportMember(&a, m))
			}
		}
		out.Attempt, out.Started, out.Members = a.Number, a.Started, members
		// A job that waits to run again has no last attempt, and nor has one that was cancelled meanwhile.
		cause := record.Cause(a.Cause)
		if i == len(attempts)-1 && cause != "" && !a.Ended.IsZero() && !out.State.Ended() {
			out.State = report.Queued
		}
		if i < len(attempts)-1 || out.State == report.Queued || out.State == report.Cancelled && out.EndCause == "" && (cause.Voluntary() || cause == record.Displaced) && a.Ended.Before(run.Ended) {
			out.Attempts = append(out.Attempts, report.Attempt{Attempt: a.Number, Started: a.Started, Ended: a.Ended, Cause: a.Cause, Members: members})
			out.Started, out.Members = time.Time{}, nil
		}
	}
	return out
}
