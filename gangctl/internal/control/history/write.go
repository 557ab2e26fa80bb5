package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"maps"
	"slices"
)

// Write implements Writer. It reads what is stored about the batch's entries, merges them, and stores the result.
// That is safe because writers take turns.
func (s *Store) Write(ctx context.Context, batch Batch) error {
	return s.transact(ctx, writing, func(t *tx) error {
		for _, write := range []func(context.Context, Batch) error{t.writeNamespaces, t.writeRuns, t.writeJobspecs, t.writeAttempts, t.writeOutputs} {
			if err := write(ctx, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// rowsByKey has a table's rows by their first column, so that no statement has one twice.
type rowsByKey map[string][]any

func (r rowsByKey) set(id string, rest ...any) { r[id] = append([]any{id}, rest...) }

func (r rowsByKey) sorted() (rows [][]any) {
	for _, id := range slices.Sorted(maps.Keys(r)) {
		rows = append(rows, r[id])
	}
	return rows
}

func (t *tx) writeNamespaces(ctx context.Context, batch Batch) error {
	rows := rowsByKey{}
	for _, run := range batch.Runs {
		rows.set(key(run.Namespace))
	}
	for _, attempt := range batch.Attempts {
		rows.set(key(attempt.Namespace))
	}
	return t.insert(ctx, "namespaces", rows.sorted(), "ON CONFLICT DO NOTHING")
}

func (t *tx) writeRuns(ctx context.Context, batch Batch) error {
	var ids []string
	for _, run := range batch.Runs {
		ids = append(ids, key(run.ID))
	}
	q := t.statement()
	stored, err := entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+q.in("id", ids))
	if err != nil {
		return err
	}
	runs := map[string]Run{}
	for _, run := range slices.Concat(stored, batch.Runs) {
		run.Jobspec = nil
		if old, found := runs[key(run.ID)]; found {
			run = mergeRun(old, run)
		}
		runs[key(run.ID)] = run
	}
	rows := rowsByKey{}
	for id, run := range runs {
		entry, err := json.Marshal(run)
		if err != nil {
			return err
		}
		rows.set(id, key(run.Namespace), key(run.Job), key(run.Name), key(run.ParentRun), run.ArrayIndex,
			key(run.User), key(run.Queue), key(run.State), run.ExitCode, micros(run.Submitted), microsOrNotYet(run.Ended), string(entry))
	}
	return t.upsert(ctx, "runs", "id, namespace, job, name, parent_run, array_index, owner, queue, state, exit_code, submitted, ended, entry", rows)
}

func (t *tx) writeJobspecs(ctx context.Context, batch Batch) error {
	rows, revisions := rowsByKey{}, map[string]uint64{}
	var compressor *gzip.Writer
	for _, run := range batch.Runs {
		if len(run.Jobspec) == 0 || run.Revision < revisions[key(run.ID)] {
			continue
		}
		if compressor == nil {
			compressor = gzip.NewWriter(nil)
		}
		var compressed bytes.Buffer
		compressor.Reset(&compressed)
		// Writing to memory can't fail.
		_, _ = compressor.Write(run.Jobspec)
		_ = compressor.Close()
		revisions[key(run.ID)] = run.Revision
		rows.set(key(run.ID), int64(min(run.Revision, notYet)), compressed.Bytes())
	}
	return t.insert(ctx, "jobspecs (run, revision, gzip)", rows.sorted(),
		`ON CONFLICT (run) DO UPDATE SET revision = excluded.revision, gzip = excluded.gzip WHERE excluded.revision >= jobspecs.revision`)
}

func (t *tx) writeOutputs(ctx context.Context, batch Batch) error {
	for _, attempt := range batch.Attempts {
		for _, m := range attempt.Members {
			for stream, text := range map[string][]byte{"stdout": m.Stdout, "stderr": m.Stderr} {
				if len(text) == 0 {
					continue
				}
				if err := t.upsert(ctx, "outputs", "alloc_id, "+stream, rowsByKey{"": {key(m.AllocID), text}}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
