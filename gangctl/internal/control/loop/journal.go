package loop

import (
	"context"

	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// KeepJournal has the controller feed, run and close a journal. Call it before Run.
func (c *Controller) KeepJournal(j *journal.Journal) { c.journal = j }

// Journal returns nil if the controller keeps none.
func (c *Controller) Journal() *journal.Journal { return c.journal }

func (c *core) startJournal(ctx context.Context) {
	if c.journal != nil {
		c.warnOf(c.journal.Load(ctx), "could not read how far the journal has come, so it repeats the jobs that Nomad has")
		c.workers.running.Go(func() { c.journal.Run(ctx) })
	}
}

// showJournal comes before any work is started on the changed jobs.
func (c *core) showJournal(changed []*state.Job) {
	if c.journal != nil {
		c.journal.Observe(&c.jobs.State, changed, c.jobs.mirror.Index)
	}
}

// journalAhead is for a job whose record is about to be replaced by next, or deleted if that is nil. The worker
// calls the result before it writes.
func (c *core) journalAhead(key jobspec.Key, next *record.Record) journal.Wait {
	if c.journal == nil {
		return journal.NoWait
	}
	return c.journal.BeforeSave(&c.jobs.State, c.jobs.Jobs[key], next)
}
