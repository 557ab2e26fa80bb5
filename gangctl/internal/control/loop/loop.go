// Package loop is the control loop: it observes Nomad, moves each gang along its life, asks the scheduler,
// and starts the writes that follow. It is the only writer.
//
// One goroutine owns all of the loop's data, and never waits for Nomad while it has Nomad's events. Each
// call runs on a goroutine of its own, and its result comes back to the loop as an event does. After each
// cycle the loop publishes a state.State, from which all reads are answered.
package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Hooks are told what the controller does. They are called on the loop's goroutine, and must not block.
type Hooks interface {
	Cycled(published *state.State, took time.Duration)
	Wrote(took time.Duration)
	Started(queue string, waited time.Duration)
	Stopped(cause record.Cause)
}

// Controller is one term of leadership. It holds nothing that it can't rebuild from Nomad.
type Controller struct {
	core
	publisher publisher

	// The parts of a cycle, in their order.
	follower   follower
	lives      lives
	cleaner    cleaner
	parents    parents
	updates    updates
	decider    decider
	vetter     vetter
	stops      stops
	admissions admissions
	reuse      reuse
	downloads  downloads
	statistics statistics
	sweeper    sweeper

	reservations reservations
}

// core is what the parts share.
type core struct {
	client *nomad.Client
	store  *record.Store
	slurm  *record.SlurmStore
	log    hclog.Logger
	hooks  Hooks
	// endings and actor are set once the records are loaded.
	endings *record.EndingStore
	actor   *act.Actor
	// journal may be nil.
	journal *journal.Journal

	jobs    *jobTable
	workers *workers
	// due is when to run the next cycle, if nothing else comes first.
	due time.Time
	// replies are to be sent once the next state is published.
	replies []func()
}

// wakeAt asks for a cycle at a moment. Each cycle forgets the earlier requests, so one that still holds
// must be made again.
func (c *core) wakeAt(at time.Time) {
	if !at.IsZero() && (c.due.IsZero() || at.Before(c.due)) {
		c.due = at
	}
}

// isDue reports whether a moment has come, and otherwise asks for a cycle at it.
func (c *core) isDue(at time.Time) bool {
	if c.jobs.Now.Before(at) {
		c.wakeAt(at)
		return false
	}
	return true
}

// New returns a controller that has read nothing yet.
func New(cfg *config.Config, client *nomad.Client, log hclog.Logger, hooks Hooks) (*Controller, error) {
	c := &Controller{core: core{
		client: client, store: record.NewStore(client, cfg.StateNamespace), log: log, hooks: hooks,
		jobs: newJobTable(cfg, log), workers: newWorkers(),
	}}
	c.slurm = c.store.Slurm()
	core := &c.core
	if err := c.decider.init(core); err != nil {
		return nil, fmt.Errorf("set up the scheduler: %w", err)
	}
	c.publisher.publish(nil)
	c.follower = follower{core: core, exiting: keySet{}}
	c.cleaner = cleaner{core: core, due: map[jobspec.Key]string{}}
	c.lives = lives{core: core, cleaner: &c.cleaner}
	c.parents = parents{core: core}
	c.updates = updates{core: core, decider: &c.decider}
	c.vetter = vetter{core: core, decider: &c.decider}
	c.stops = stops{core: core, decider: &c.decider}
	c.admissions = admissions{core: core, decider: &c.decider}
	c.reuse = reuse{core: core}
	c.downloads = downloads{core: core, purgeAt: map[jobspec.Key]time.Time{}, stuck: keySet{}}
	c.statistics = statistics{core: core, decider: &c.decider}
	c.sweeper = sweeper{core: core}
	c.reservations = reservations{core: core, turn: make(chan struct{}, 1)}
	return c, nil
}

// Run works until the context ends. It outlasts any trouble with Nomad.
func (c *Controller) Run(ctx context.Context) {
	c.workers.ctx = ctx
	defer c.workers.wait()
	if !c.retryUntilDone(ctx, "load the records", c.load) {
		return
	}
	c.startJournal(ctx)
	c.follower.start(ctx)
	for first := true; ctx.Err() == nil; first = false {
		if c.follower.missedEvents {
			c.publisher.beginCatchingUp()
			if !c.follower.catchUp(ctx) {
				return
			}
			c.sweeper.sweptAt = time.Time{}
		}
		if first {
			c.decider.recallPromises()
		}
		c.cycle()
		c.follower.await(ctx)
	}
}

// load reads what earlier controllers have stored. It comes before the first list of Nomad's jobs, so that
// the mirror is never older than a record.
func (c *Controller) load(ctx context.Context) error {
	records, unreadable, err := c.store.LoadAllExcept(ctx, nil)
	if err != nil {
		return err
	}
	endings, damagedPages, err := c.store.LoadEndings(ctx)
	if err != nil {
		return err
	}
	if err := c.statistics.load(ctx); err != nil {
		return err
	}
	if err := c.reservations.load(ctx); err != nil {
		return err
	}
	for _, u := range unreadable {
		c.log.Error("a job is left alone, since its record can't be read", "error", u)
	}
	for _, u := range damagedPages {
		c.log.Error("the outcomes of some collected jobs are unknown, since a page of endings can't be read", "error", u)
	}
	for _, r := range records {
		j := c.jobs.edit(r.Key())
		j.Record, j.RecordInherited = r, !c.jobs.Offline
	}
	c.jobs.setUnreadable(unreadable)
	c.endings, c.actor = endings, act.New(c.client, c.store, endings, c.log)
	return nil
}

// cycle is one turn of the loop. It makes no call to Nomad itself.
func (c *Controller) cycle() {
	began := time.Now()
	c.due = time.Time{}
	c.advance(began)
	published := c.decide()
	c.carryOut(published)
	c.publish(published)
	c.hooks.Cycled(published, time.Since(began))
}

// advance looks at the jobs that may have changed, and starts the work that needs no decision.
func (c *Controller) advance(now time.Time) {
	c.updates.markJobs()
	c.reuse.markJobs()
	changed := c.jobs.observe(now, c.endings.Endings())
	c.showJournal(changed)
	c.follower.startDueReads(changed)
	c.downloads.interrupt(changed)
	c.updates.carryOut()
	c.lives.advance(changed)
	c.parents.advance(changed)
	c.cleaner.cleanUp()
}

// decide asks the scheduler, and returns the state that it was asked about.
func (c *Controller) decide() *state.State {
	c.decider.takeSnapshot()
	c.reservations.addTo(c.jobs.Snapshot)
	c.statistics.account()
	c.statistics.learn()
	c.decider.decide()
	return c.jobs.freeze()
}

// carryOut starts the work that a decision asks for, and the chores that are due.
func (c *Controller) carryOut(decided *state.State) {
	c.stops.carryOut(c.vetter.allowedStops())
	c.admissions.carryOut()
	c.reuse.carryOut()
	c.decider.renewPromises()
	c.statistics.saveIfDue()
	c.sweeper.sweepIfDue(decided)
	c.reviewReservationsIfDue()
	c.wakeAt(c.jobs.nextWake())
}

func (c *Controller) publish(decided *state.State) {
	decided.Promised, decided.Lagging = slices.Clone(c.decider.promised), c.jobs.lagging()
	c.publisher.publish(decided)
	for _, reply := range c.replies {
		reply()
	}
	c.replies = nil
}

// Close saves the journal and the statistics. Call it after Run has returned, while the lock is still held.
func (c *Controller) Close(ctx context.Context) (err error) {
	if c.journal != nil {
		err = c.journal.Close(ctx)
	}
	return errors.Join(err, c.statistics.saveNow(ctx))
}
