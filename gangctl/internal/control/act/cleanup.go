package act

import (
	"context"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
)

// Cleanup is the last action of a job that has left Nomad: the one that deletes its record.
type Cleanup struct {
	Job    *state.Job
	Action *life.Action
}

// CleanUp carries out many of those, and returns a result for each. It writes each page of endings once.
// Nobody waits for it, so it makes one call at a time, and takes no turn from other work.
func (a *Actor) CleanUp(ctx context.Context, cleanups []Cleanup) []Result {
	var ended []*record.Record
	for _, cleanup := range cleanups {
		if cleanup.Action.StoreEnding != nil {
			ended = append(ended, cleanup.Action.StoreEnding)
		}
	}
	errEndings := a.endings.Add(ctx, ended...)
	results := make([]Result, len(cleanups))
	for i, cleanup := range cleanups {
		c, rest := a.begin(cleanup.Job), *cleanup.Action
		if rest.StoreEnding != nil && errEndings != nil {
			results[i] = c.end(errEndings)
			continue
		}
		rest.StoreEnding = nil
		results[i] = c.end(c.write(ctx, &rest))
	}
	return results
}
