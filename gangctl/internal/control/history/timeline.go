package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"caravan/gangctl/internal/report"
)

// Timeline returns who held GPUs in the query's period, on some nodes or else on all. The period should be days, not years.
func (s *Store) Timeline(ctx context.Context, namespaces, nodes []string, query report.HistoryQuery, now time.Time) (report.Timeline, error) {
	out := report.Timeline{Spans: []report.Span{}}
	since, until := micros(query.Since), min(microsOrNotYet(query.Until), micros(now))
	err := s.read(ctx, func(t *tx) error {
		q := t.statement()
		where := fmt.Sprintf(`members.alloc_id IN (SELECT alloc_id FROM charges WHERE day IN (%s) AND ended > %s AND started < %s AND %s)`,
			strings.Join(chargeDays(since, until), ", "), q.arg(since), q.arg(until), q.filter(namespaces, query))
		if len(nodes) > 0 {
			where += " AND " + q.in(fmt.Sprintf(t.dialect.jsonText, "members.entry", "node"), nodes)
		}
		var memberEntry, attemptEntry []byte
		var parentRun string
		return t.each(ctx, q, `SELECT members.entry, attempts.entry, coalesce(runs.parent_run, '')
			FROM members JOIN attempts ON attempts.id = members.attempt LEFT JOIN runs ON runs.id = attempts.run
			WHERE `+where+` ORDER BY members.ended DESC, members.alloc_id LIMIT `+q.arg(report.MostSpans+1),
			[]any{&memberEntry, &attemptEntry, &parentRun}, func() error {
				var m Member
				var a Attempt
				err := cmp.Or(json.Unmarshal(memberEntry, &m), json.Unmarshal(attemptEntry, &a))
				out.Spans = append(out.Spans, report.Span{
					Namespace: a.Namespace, Job: cmp.Or(a.ParentJob, a.Job), Run: cmp.Or(parentRun, a.Run), User: a.User, AllocID: m.Allocation(),
					Node: m.Node, GPUs: reportMember(&a, m).GPUs, From: m.Booked, Until: m.Released, Cause: cmp.Or(m.Cause, a.Cause),
				})
				return err
			})
	})
	if len(out.Spans) > report.MostSpans {
		out.Spans, out.Cut = out.Spans[:report.MostSpans], true
	}
	return out, err
}
