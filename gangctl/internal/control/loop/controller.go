// Package loop runs the loop: observe Nomad, move each gang along its life, ask the
// scheduler, and apply what it decides. One goroutine owns all state; others reach it with ask.
package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

const (
	// listInterval bounds how long the mirror lacks what Nomad sends no event for.
	listInterval = 30 * time.Second
	minRetry     = 250 * time.Millisecond
	maxRetry     = 15 * time.Second
)

// Hooks are told what the controller does. They must not block, and may be called concurrently.
type Hooks interface {
	Cycled(took time.Duration)
	Started(queue string, waited time.Duration)
	Stopped(cause record.Cause)
	Lacking(lacks map[jobspec.Key][]sched.Lack)
}

// Controller is one term of leadership. It holds nothing that it can't rebuild from Nomad.
type Controller struct {
	config *config.Config
	client *nomad.Client
	store  *record.Store
	log    hclog.Logger
	hooks  Hooks

	mirror    *nomad.Mirror
	history   *record.History
	scheduler *sched.Scheduler
	queueFor  sched.QueueFinder
	gangs     map[jobspec.Key]*gang
	// families has the derived jobs by parent, in the order of their groups and numbers.
	families map[jobspec.Key][]*gang
	// unreadable has the paths of the records that this version can't read, with why.
	unreadable map[string]string
	books      books
	plain      plainEndings

	// cluster is made anew when the nodes or the config change.
	cluster     *fit.Cluster
	nodeChanges uint64
	snapshot    *snapshot
	decision    sched.Decision
	// waiting counts the jobs that the limit on the line applies to.
	waiting int
	// interruptions is by the ID of an allocation that was told to stop, and still downloads.
	interruptions map[string]interruption
	// exiting has the jobs whose allocations were exiting at exitingAt.
	exiting   map[jobspec.Key]bool
	exitingAt time.Time
	// rollCalls counts those that are under way.
	rollCalls int
	// offline is set for a controller that only looks, and doesn't know the real one's config.
	offline bool

	requests chan func()
	// cycled is closed, and replaced, after each cycle.
	cycled chan struct{}
	// due is when to run a cycle if no event comes first.
	due time.Time
}

// New returns a controller that has read nothing yet.
func New(cfg *config.Config, client *nomad.Client, log hclog.Logger, hooks Hooks) (*Controller, error) {
	scheduler, err := sched.New(cfg.Sched)
	if err != nil {
		return nil, fmt.Errorf("set up the scheduler: %w", err)
	}
	c := &Controller{
		config: cfg, client: client, store: record.NewStore(client, cfg.StateNamespace), log: log, hooks: hooks,
		mirror: nomad.NewMirror(), scheduler: scheduler, gangs: map[jobspec.Key]*gang{}, unreadable: map[string]string{},
		queueFor: cfg.Sched.QueueFinder(), requests: make(chan func()), cycled: make(chan struct{}),
		interruptions: map[string]interruption{},
		plain:         plainEndings{noted: map[jobspec.Key]uint64{}, unsaved: map[jobspec.Key]record.Outcome{}},
	}
	c.mirror.Needed = c.needsAllocs
	return c, nil
}

// Run works until the context ends. It outlasts any trouble with Nomad.
func (c *Controller) Run(ctx context.Context) {
	if !c.persist(ctx, "load the records", c.load) {
		return
	}
	events := make(chan nomad.Events, 1024)
	go c.follow(ctx, events)
	var listAt time.Time
	// The first events say that there was a gap. If none come, the list is all there is.
	select {
	case <-events:
	case <-time.After(maxRetry):
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if !time.Now().Before(listAt) {
			if !c.persist(ctx, "list Nomad's state", func(ctx context.Context) error { return c.mirror.List(ctx, c.client) }) {
				return
			}
			if c.snapshot == nil {
				c.recallPromises()
			}
			listAt = time.Now().Add(listInterval)
			if err := errors.Join(c.sweepRecords(ctx), c.sweepGates(ctx)); err != nil && ctx.Err() == nil {
				c.log.Warn("could not remove old records and gate variables", "error", err)
			}
			// A list is read piece by piece, and may show a later change without an earlier one.
			if gap := c.takeNews(events); gap {
				listAt = time.Now()
			}
		}
		c.due = listAt
		c.checkExiting(ctx)
		c.cycle(ctx)
		if gap := c.await(ctx, events); gap {
			listAt = time.Time{}
		}
	}
}

// checkExiting asks about the allocations of jobs that were exiting at the last check, and still are.
func (c *Controller) checkExiting(ctx context.Context) {
	const interval = 2 * time.Second
	now := time.Now()
	if due := c.exitingAt.Add(interval); len(c.exiting) > 0 && now.Before(due) {
		c.wakeAt(due)
		return
	}
	exiting, slow := map[jobspec.Key]bool{}, []jobspec.Key(nil)
	for _, key := range c.mirror.Exiting() {
		exiting[key] = true
		if c.exiting[key] {
			slow = append(slow, key)
		}
	}
	if err := c.mirror.CheckExiting(ctx, c.client, slow); err != nil && ctx.Err() == nil {
		c.log.Warn("could not ask about allocations that are exiting", "error", err)
	}
	c.exiting, c.exitingAt = exiting, now
	if len(exiting) > 0 {
		c.wakeAt(now.Add(interval))
	}
}

// cycle is one turn of the loop.
func (c *Controller) cycle(ctx context.Context) {
	start := time.Now()
	c.decide(ctx)
	c.callRolls(ctx)
	c.apply(ctx)
	c.interruptDownloads(ctx)
	c.saveBooks(ctx)
	c.savePlainEndings(ctx)
	c.hooks.Lacking(c.lacks())
	c.hooks.Cycled(time.Since(start))
	close(c.cycled)
	c.cycled = make(chan struct{})
}

// decide moves every gang along, and then asks the scheduler.
func (c *Controller) decide(ctx context.Context) {
	c.observe()
	c.notePlainEndings()
	c.advance(ctx, c.allGangs())
	c.keepOutcomes(ctx)
	c.directFamilies(ctx)
	c.evictUnheld(ctx)

	c.takeSnapshot()
	c.learn()
	c.decision = c.scheduler.Decide(&c.snapshot.Snapshot)
	c.wakeAt(moment(c.decision.Wake))
}

// await serves requests until there is news or a cycle is due, and then takes all the news.
func (c *Controller) await(ctx context.Context, events <-chan nomad.Events) (gap bool) {
	timer := time.NewTimer(time.Until(c.due))
	defer timer.Stop()
	for news := false; !news; {
		select {
		case request := <-c.requests:
			request()
			timer.Reset(time.Until(c.due))
		case e := <-events:
			c.mirror.Apply(e)
			gap, news = e.Gap, true
		case <-timer.C:
			news = true
		case <-ctx.Done():
			return false
		}
	}
	return c.takeNews(events) || gap
}

// takeNews applies the events that have arrived.
func (c *Controller) takeNews(events <-chan nomad.Events) (gap bool) {
	for range len(events) {
		e := <-events
		c.mirror.Apply(e)
		gap = gap || e.Gap
	}
	return gap
}

func (c *Controller) wakeAt(at time.Time) {
	if !at.IsZero() && at.Before(c.due) {
		c.due = at
	}
}

// ask runs a function in the loop, between cycles.
func (c *Controller) ask(ctx context.Context, do func()) error {
	done := make(chan struct{})
	select {
	case c.requests <- func() { do(); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the controller is still catching up with Nomad: %w", ctx.Err())
	}
}

func (c *Controller) follow(ctx context.Context, events chan<- nomad.Events) {
	for wait := time.Duration(0); ctx.Err() == nil; {
		start := time.Now()
		err := c.client.Follow(ctx, events)
		if err == nil || ctx.Err() != nil {
			backoff.Sleep(ctx, minRetry-time.Since(start))
			continue
		}
		if time.Since(start) > maxRetry {
			wait = 0
		}
		wait = backoff.Longer(wait, minRetry, maxRetry/3)
		c.log.Warn("the event stream broke", "error", err, "retry_in", wait)
		backoff.Sleep(ctx, wait)
	}
}

// persist tries until it succeeds or the context ends, and reports which.
func (c *Controller) persist(ctx context.Context, what string, try func(context.Context) error) bool {
	for wait := time.Duration(0); ; {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		wait = backoff.Longer(wait, minRetry, maxRetry)
		c.log.Error("could not "+what, "error", err, "retry_in", wait)
		backoff.Sleep(ctx, wait)
	}
}
