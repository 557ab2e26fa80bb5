package history

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"caravan/gangctl/internal/report"
)

// Output returns the output that was kept of a run and of its derived jobs, oldest attempt first. It is that of
// the last report.MaxOutputs members.
func (s *Store) Output(ctx context.Context, query report.RunQuery) ([]report.Output, error) {
	outputs := []report.Output{}
	err := s.read(ctx, func(t *tx) error {
		run, err := t.find(ctx, query)
		if err != nil {
			return err
		}
		q := t.statement()
		id := q.arg(key(run.ID))
		ofAlloc := ""
		if query.Alloc != "" {
			// The key of a reused member's later task begins with the allocation's ID.
			ofAlloc = fmt.Sprintf(" AND %s(members.alloc_id, %s) = 1", t.dialect.position, q.arg(key(query.Alloc)))
		}
		var attemptEntry, memberEntry, stdout, stderr []byte
		return t.each(ctx, q, `SELECT attempts.entry, members.entry, stdout, stderr
			FROM attempts JOIN members ON members.attempt = attempts.id JOIN outputs ON outputs.alloc_id = members.alloc_id
			WHERE attempts.run IN (SELECT id FROM runs WHERE id = `+id+` UNION ALL SELECT id FROM runs WHERE parent_run <> '' AND parent_run = `+id+`)`+ofAlloc+`
			ORDER BY attempts.ended DESC, members.alloc_id DESC LIMIT `+q.arg(report.MaxOutputs),
			[]any{&attemptEntry, &memberEntry, &stdout, &stderr}, func() error {
				var a Attempt
				var m Member
				if err := json.Unmarshal(attemptEntry, &a); err != nil {
					return err
				}
				err := json.Unmarshal(memberEntry, &m)
				outputs = append(outputs, report.Output{
					Job: a.Job, Attempt: a.Number, Rank: m.Rank, AllocID: m.Allocation(), Ended: m.Released, Stdout: stdout, Stderr: stderr,
				})
				return err
			})
	})
	slices.Reverse(outputs)
	return outputs, err
}
