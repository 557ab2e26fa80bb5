package loop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// saveInterval is the least time between two writes of the books.
const saveInterval = 5 * time.Second

// books is the GPU time that has been spent, and what the policy has learned. They are written
// only when holdings change: until the next change the time can be worked out from the last write.
type books struct {
	usage record.Usage
	// places has each account's index in usage.Totals.
	places map[account]int
	// rates is what each account has held since usage.At, and has used of that, in GPUs.
	rates map[account]rate
	// busy is each GPU's utilisation, from 0 to 1, by UUID.
	busy map[string]float64
	// seen is the index of the last job that the policy has learned from.
	seen                      uint64
	usageDirty, workloadDirty bool
	saved                     time.Time
	// leftAlone has the refusals to overwrite a newer format that have been logged.
	leftAlone []string
}

type account struct{ queue, namespace string }

type rate struct {
	milli int
	used  float64
}

// loadBooks goes on without a statistic that can't be decoded, since scheduling needs neither.
func (c *Controller) loadBooks(ctx context.Context) error {
	usage, err := c.store.LoadUsage(ctx)
	if errors.As(err, new(*record.Unreadable)) {
		c.log.Error("the usage starts afresh, since what is stored can't be read", "error", err)
	} else if err != nil {
		return err
	}
	workload, err := c.store.LoadWorkload(ctx)
	if err != nil && !errors.As(err, new(*record.Unreadable)) {
		return err
	}
	c.books.usage, c.books.seen = usage, workload.Seen
	if workload.Learned != nil {
		err = c.scheduler.LoadWorkload(workload.Learned)
	}
	if err != nil {
		c.log.Error("the learned workload starts afresh, since what is stored can't be read", "error", err)
	}
	return nil
}

// learn shows the policy each job that has been submitted since it last looked.
func (c *Controller) learn() {
	seen := c.books.seen
	for _, described := range c.snapshot.Gangs {
		g := c.snapshot.gangs[described.ID]
		firstWait := g.Record == nil || g.Record.Submitted.Equal(g.Job.Submitted)
		if described.Phase == sched.Waiting && g.Job.Index > c.books.seen && firstWait && g.Job.Spec.Kind == jobspec.Gang {
			c.scheduler.Observe(described)
			seen, c.books.workloadDirty = max(seen, g.Job.Index), true
		}
	}
	c.books.seen = seen
}

// keepBooks accounts for the time up to a new snapshot, and gives that its usage.
func (c *Controller) keepBooks(s *snapshot, now time.Time) {
	b, rates, before := &c.books, c.rates(), s
	if c.snapshot != nil {
		before = c.snapshot
	} else {
		b.rates, s.Usage = rates, b.usage.Recent
	}
	elapsed := max(0, now.Sub(cmp.Or(b.usage.At, now)))
	s.Usage = c.config.Sched.AdvanceUsage(&before.Snapshot, elapsed.Seconds())
	for a, r := range b.rates {
		total := b.total(a, now.Add(-elapsed))
		total.BookedGPUHours += float64(r.milli) / names.WholeGPU * elapsed.Hours()
		total.UsedGPUHours += r.used * elapsed.Hours()
	}
	b.usageDirty = b.usageDirty || !maps.EqualFunc(rates, b.rates, func(a, b rate) bool { return a.milli == b.milli })
	b.rates, b.usage.At, b.usage.Recent = rates, now, s.Usage
}

// total returns an account's entry in the usage. One that has none gets one that starts at since.
func (b *books) total(a account, since time.Time) *record.UsageTotal {
	if b.places == nil {
		b.places = make(map[account]int, len(b.usage.Totals))
		for i, total := range b.usage.Totals {
			b.places[account{total.Queue, total.Namespace}] = i
		}
	}
	if _, known := b.places[a]; !known {
		b.places[a] = len(b.usage.Totals)
		b.usage.Totals = append(b.usage.Totals, record.UsageTotal{Queue: a.queue, Namespace: a.namespace, Since: since.UTC()})
	}
	return &b.usage.Totals[b.places[a]]
}

// rates divides a GPU's utilisation among its holders by their shares.
func (c *Controller) rates() map[account]rate {
	booked := make(map[string]int, len(c.books.busy))
	for _, entry := range c.mirror.Entries {
		for h := range holdersIn(entry) {
			booked[h.UUID] += h.Milli
		}
	}
	rates := map[account]rate{}
	for key, entry := range c.mirror.Entries {
		var job rate
		for h := range holdersIn(entry) {
			job.milli += h.Milli
			if busy := c.books.busy[h.UUID]; busy > 0 {
				job.used += busy * float64(h.Milli) / float64(booked[h.UUID])
			}
		}
		if job.milli == 0 {
			continue
		}
		a := account{namespace: key.Namespace}
		if g := c.gangs[key]; g != nil && g.description != nil {
			a.queue = g.description.gang.Queue
		}
		if a.queue == "" {
			a.queue = c.defaultQueue(a.namespace)
		}
		rates[a] = rate{rates[a].milli + job.milli, rates[a].used + job.used}
	}
	return rates
}

func (c *Controller) saveBooks(ctx context.Context) {
	b := &c.books
	if !b.usageDirty && !b.workloadDirty {
		return
	}
	if time.Since(b.saved) >= saveInterval {
		b.saved = time.Now()
		if err := c.writeBooks(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("could not save the usage and the learned workload", "error", err)
		}
	}
	c.wakeAt(b.saved.Add(saveInterval))
}

func (c *Controller) writeBooks(ctx context.Context) error {
	var errUsage, errWorkload error
	if c.books.usageDirty {
		errUsage = c.noteSave(c.store.SaveUsage(ctx, c.books.usage))
	}
	if c.books.workloadDirty {
		workload := record.Workload{Seen: c.books.seen}
		if workload.Learned, errWorkload = c.scheduler.SaveWorkload(); errWorkload == nil {
			errWorkload = c.noteSave(c.store.SaveWorkload(ctx, workload))
		}
	}
	c.books.usageDirty, c.books.workloadDirty = errUsage != nil, errWorkload != nil
	return errors.Join(errUsage, errWorkload)
}

// noteSave logs what became of a stored statistic that couldn't be read. It returns the errors
// after which another try may succeed.
func (c *Controller) noteSave(keptAt string, err error) error {
	if keptAt != "" {
		c.log.Warn("a damaged variable is replaced, and a copy of it is kept", "copy", keptAt)
	}
	if !errors.Is(err, record.ErrNewer) {
		return err
	}
	if !slices.Contains(c.books.leftAlone, err.Error()) {
		c.books.leftAlone = append(c.books.leftAlone, err.Error())
		c.log.Warn("a statistic is kept in memory only, and a newer controller's is left as it is", "error", err)
	}
	return nil
}

// Close saves the books. Call it after Run has returned, while the lock is still held.
func (c *Controller) Close(ctx context.Context) error {
	c.books.usageDirty = c.books.usageDirty || len(c.books.rates) > 0
	return c.writeBooks(ctx)
}
