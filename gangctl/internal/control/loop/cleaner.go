package loop

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// cleanupBatch is how many jobs are cleaned up together. A new job with the ID of one of them waits for all.
const cleanupBatch = 64

// cleaner moves the outcomes of jobs that have left Nomad from their records to the endings. Nomad
// collects thousands of jobs at a time, so it does that in batches, one after another.
type cleaner struct {
	*core
	// due has the jobs that wait for a batch, each with the path of its record.
	due     map[jobspec.Key]string
	running bool
	// notBefore delays the next batch after one that was put off.
	notBefore time.Time
}

// add is for a job whose next action deletes its record. The job stays free for other work until its batch begins.
func (c *cleaner) add(key jobspec.Key) { c.due[key] = record.Path(key) }

func (c *cleaner) cancel(key jobspec.Key) { delete(c.due, key) }

// cleanUp starts the next batch, unless one is running.
func (c *cleaner) cleanUp() {
	if c.running || len(c.due) == 0 || !c.isDue(c.notBefore) {
		return
	}
	// In this order a batch has few pages of endings.
	keys := slices.SortedFunc(maps.Keys(c.due), func(a, b jobspec.Key) int { return cmp.Compare(c.due[a], c.due[b]) })
	var batch []act.Cleanup
	var journalWaits []journal.Wait
	for _, key := range keys {
		if len(batch) == cleanupBatch {
			break
		}
		delete(c.due, key)
		if j := c.jobs.Jobs[key]; j.Idle() {
			action := j.Next()
			journalWaits = append(journalWaits, c.journalAhead(key, nil))
			batch = append(batch, act.Cleanup{Job: c.beginWork(key, state.Work{}), Action: action})
		}
	}
	c.running = true
	c.workers.start(func(ctx context.Context) func() {
		// No job waits for these deletions, so a record stays for as long as a new leader may need it for the history.
		var ready, putOff []act.Cleanup
		for i, wait := range journalWaits {
			if tooSoon := wait(ctx); tooSoon {
				putOff = append(putOff, batch[i])
			} else {
				ready = append(ready, batch[i])
			}
		}
		results := c.actor.CleanUp(ctx, ready)
		return func() {
			c.running = false
			for i, cleanup := range ready {
				c.finishWork(cleanup.Job, results[i])
			}
			for _, cleanup := range putOff {
				// The next cycle finds the job due again.
				c.finishWork(cleanup.Job, act.Result{})
				c.notBefore = time.Now().Add(maxRetry)
			}
		}
	})
}
