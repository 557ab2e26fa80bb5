package journal

import (
	"context"
	"encoding/json"
	"time"

	"caravan/gangctl/internal/control/history"
)

const (
	// writeTimeout limits one call to the database.
	writeTimeout = time.Minute
	// maxJobspecBytes is the largest jobspec that is kept.
	maxJobspecBytes = 4 << 20
)

// historyEntry is an entry of the history's outbox. It has a run or an attempt.
type historyEntry struct {
	Run *history.Run `json:"run,omitempty"`
	// Jobspec is the run's. As text it compresses far better than as base64.
	Jobspec string           `json:"jobspec,omitempty"`
	Attempt *history.Attempt `json:"attempt,omitempty"`
}

// database is the receiver that writes to the history.
type database struct{ writer history.Writer }

func (d database) enabled() bool { return d.writer != nil }

func (d database) receive(ctx context.Context, entries [][]byte) (int, error) {
	var batch history.Batch
	for _, line := range entries {
		var entry historyEntry
		if err := json.Unmarshal(line, &entry); err != nil {
			return 0, err
		}
		if entry.Run != nil {
			if entry.Jobspec != "" {
				entry.Run.Jobspec = []byte(entry.Jobspec)
			}
			batch.Runs = append(batch.Runs, *entry.Run)
		}
		if entry.Attempt != nil {
			batch.Attempts = append(batch.Attempts, *entry.Attempt)
		}
	}
	if err := d.write(ctx, batch); err != nil {
		return 0, err
	}
	return len(entries), nil
}

func (d database) write(ctx context.Context, batch history.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return d.writer.Write(ctx, batch)
}
