package history

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
)

// ErrBadCursor says that a query's After is not the Next of an earlier answer.
var ErrBadCursor = errors.New("after is not the next of an earlier answer")

// encodeCursor and decodeCursor convert between the last key of a page and its form in the API.
func encodeCursor(values ...any) string {
	text, _ := json.Marshal(values) // They are strings and numbers.
	return base64.RawURLEncoding.EncodeToString(text)
}

func decodeCursor(cursor string, targets ...any) error {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if wanted := len(targets); cursor != "" && (err != nil || json.Unmarshal(text, &targets) != nil || len(targets) != wanted) {
		return ErrBadCursor
	}
	return nil
}

// Namespaces returns all that the history has ever had something of, sorted.
func (s *Store) Namespaces(ctx context.Context) (names []string, err error) {
	err = s.read(ctx, func(t *tx) (err error) {
		names, err = column[string](ctx, t, t.statement(), `SELECT name FROM namespaces ORDER BY name`)
		return err
	})
	return names, err
}

// List returns a page of the runs in some namespaces, newest submission first, without derived jobs. The
// query's Limit must be positive.
func (s *Store) List(ctx context.Context, namespaces []string, query report.HistoryQuery, now time.Time) (report.RunPage, error) {
	return s.readPage(ctx, namespaces, query, func(t *tx, runs []Run, page *report.RunPage) (err error) {
		page.Runs, err = t.summarise(ctx, runs, now)
		return err
	})
}

// readPage finds the runs of a page, and has fill report on them.
func (s *Store) readPage(ctx context.Context, namespaces []string, query report.HistoryQuery, fill func(*tx, []Run, *report.RunPage) error) (report.RunPage, error) {
	page := report.RunPage{Runs: []report.Run{}}
	var after listCursor
	if err := decodeCursor(query.After, &after.submitted, &after.id); err != nil {
		return page, err
	}
	err := s.read(ctx, func(t *tx) error {
		runs, next, err := t.listRuns(ctx, namespaces, query, after)
		if err != nil {
			return err
		}
		page.Next = next
		return fill(t, runs, &page)
	})
	return page, err
}

type listCursor struct {
	submitted int64
	id        string
}

// filter returns the conditions that lists and bills have in common.
func (q *statement) filter(namespaces []string, query report.HistoryQuery) string {
	where := q.in("namespace", keys(namespaces))
	if query.User != "" {
		where += " AND owner = " + q.arg(key(query.User))
	}
	if query.Queue != "" {
		where += " AND " + q.in("queue", keys(append([]string{query.Queue}, query.QueuesBelow...)))
	}
	return where
}

// weekMicros is the length above which a run is in the index runs_long.
const weekMicros = 7 * dayMicros

// partsSince returns two conditions: for the runs that were submitted from a week before a period on, and for the long
// ones among the older. So the time that a search takes doesn't grow with the age of the history.
func partsSince(since time.Time) []string {
	weekBefore := micros(since) - weekMicros
	return []string{
		fmt.Sprintf(`parent_run = '' AND submitted >= %d`, weekBefore),
		// As an expression parent_run is only a filter, so that no other index is used.
		fmt.Sprintf(`parent_run || '' = '' AND submitted < %d AND ended - submitted > %d`, weekBefore, weekMicros),
	}
}

func (t *tx) listRuns(ctx context.Context, namespaces []string, query report.HistoryQuery, after listCursor) (runs []Run, next string, err error) {
	for _, part := range partsSince(query.Since) {
		q := t.statement()
		found, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+part+` AND `+q.listFilter(namespaces, query, after)+
			` ORDER BY submitted DESC, id DESC LIMIT `+q.arg(query.Limit+1-len(runs)))
		if err != nil {
			return nil, "", err
		}
		if runs = append(runs, found...); len(runs) > query.Limit {
			last := runs[query.Limit-1]
			return runs[:query.Limit], encodeCursor(micros(last.Submitted), key(last.ID)), nil
		}
	}
	return runs, "", nil
}

func (q *statement) listFilter(namespaces []string, query report.HistoryQuery, after listCursor) string {
	where := q.filter(namespaces, query)
	if len(query.States) > 0 {
		where += " AND " + q.in("state", keys(query.States))
	}
	for word := range strings.FieldsSeq(query.Search) {
		// Both databases lower only ASCII's letters, so they do that to the word too.
		where += fmt.Sprintf(` AND %s(lower(job || ' ' || name || ' ' || owner || ' ' || queue), lower(CAST(%s AS TEXT)%s)) > 0`,
			q.dialect.position, q.arg(key(word)), q.dialect.bytewise)
	}
	if !query.Since.IsZero() {
		// As an expression the end is only a filter too.
		where += " AND ended + 0 >= " + q.arg(micros(query.Since))
	}
	if !query.Until.IsZero() {
		where += " AND submitted < " + q.arg(micros(query.Until))
	}
	if query.After != "" {
		where += fmt.Sprintf(" AND (submitted, id) < (%s, %s)", q.arg(after.submitted), q.arg(key(after.id)))
	}
	return where
}

// summarise reports on runs, with the sums of their attempts and charges, and of those of their derived jobs.
func (t *tx) summarise(ctx context.Context, runs []Run, now time.Time) ([]report.Run, error) {
	reports, byID, ids := make([]report.Run, len(runs)), map[string]*report.Run{}, []string{}
	for i := range runs {
		reports[i] = reportRun(&runs[i])
		byID[key(runs[i].ID)] = &reports[i]
		ids = append(ids, key(runs[i].ID))
	}
	if err := t.addRunTimes(ctx, byID, now); err != nil {
		return nil, err
	}

	var id string
	var sum gpuTime
	sums := map[string]gpuTime{}
	q := t.statement()
	ofRuns, amounts := q.in("", ids), q.sumCharges("charges", 0, micros(now))
	err := t.each(ctx, q, `SELECT run, `+amounts+` FROM charges WHERE run`+ofRuns+` GROUP BY run UNION ALL
		SELECT parent_run, `+amounts+` FROM runs JOIN charges ON charges.run = runs.id WHERE parent_run <> '' AND parent_run`+ofRuns+` GROUP BY parent_run`,
		[]any{&id, &sum.booked, &sum.sampled, &sum.used}, func() error {
			sums[id] = sums[id].plus(sum)
			return nil
		})
	for i := range reports {
		reports[i].GPUHours = sums[ids[i]].hours()
	}
	return reports, err
}

// addRunTimes gives runs, which are by their keys, their Attempt and RunSeconds, as live reports have them.
func (t *tx) addRunTimes(ctx context.Context, runs map[string]*report.Run, now time.Time) error {
	var id string
	var number, arrayMembers int
	var ran float64
	var firstStart int64
	var isParent bool
	q := t.statement()
	ofRuns := q.in("", slices.Sorted(maps.Keys(runs)))
	sums := fmt.Sprintf(`max(number), min(started), sum(%s(%s(attempts.ended, %d) - started, 0))`, t.dialect.greatest, t.dialect.least, micros(now))
	return t.each(ctx, q, `SELECT run, false, 0, `+sums+` FROM attempts WHERE number > 0 AND run`+ofRuns+` GROUP BY run UNION ALL
		SELECT parent_run, true, count(array_index), `+sums+` FROM runs JOIN attempts ON attempts.run = runs.id
		WHERE number > 0 AND parent_run <> '' AND parent_run`+ofRuns+` GROUP BY parent_run`,
		[]any{&id, &isParent, &arrayMembers, &number, &firstStart, &ran}, func() error {
			run := runs[id]
			// Any other parent is a launch, whose one derived job has its attempts.
			if isParent && (arrayMembers > 0 || run.Type == api.JobTypeService) {
				ran = float64(max(min(microsOrNotYet(run.Ended), micros(now))-firstStart, 0))
			}
			run.Attempt, run.RunSeconds = number, ran/1e6
			return nil
		})
}

func reportRun(r *Run) report.Run {
	out := report.Run{Command: r.Command, FailedIndexes: r.FailedIndexes, CancelledIndexes: r.CancelledIndexes, Job: report.Job{
		Run: r.ID, ID: r.Job, Namespace: r.Namespace, Name: r.Name, Type: r.Type, Parent: r.ParentJob, User: r.User, UserUnverified: r.Unverified,
		State: report.State(r.State), Reason: r.Reason, ExitCode: r.ExitCode, Restarts: r.Restarts,
		Signal: r.Signal, EndCause: report.EndCause(r.EndCause),
		Queue: r.Queue, Priority: r.Priority, Size: r.Size, GPUMilli: r.GPUMilli, WalltimeSeconds: r.WalltimeSeconds,
		Submitted: r.Submitted, Started: r.Started, Ended: r.Ended, Members: []report.Member{},
	}}
	for _, c := range r.Changes {
		out.Changes = append(out.Changes, report.Change{Time: c.Time, User: c.User, Action: c.Action, Detail: c.Detail})
	}
	return out
}
