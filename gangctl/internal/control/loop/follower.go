package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// listInterval is the wait between two comparisons of Nomad's lists with what the controller knows. Those find
// the changes that Nomad sends no event for. Their cost grows with the cluster, and so does the wait.
func listInterval(s *state.State) time.Duration {
	const least, most, forEachJobOrNode = 30 * time.Second, 10 * time.Minute, 20 * time.Millisecond
	return min(max(time.Duration(len(s.Jobs)+len(s.Nodes))*forEachJobOrNode, least), most)
}

// exitCheckInterval is how often Nomad is asked about allocations that are slow to exit.
const exitCheckInterval = 2 * time.Second

// follower keeps the mirror in step with Nomad.
type follower struct {
	*core
	events chan nomad.Events
	// missedEvents says that nothing in the mirror can be trusted until catchUp has run.
	missedEvents bool

	// listedAt is when the last listing ended. It is zero while one is under way.
	listedAt time.Time

	// exiting has the jobs with an allocation that was told to stop, and has yet to. slowToExit has those
	// that had one at the last check. exitCheckAt is zero while a check is under way.
	exiting, slowToExit keySet
	exitCheckAt         time.Time
}

// start follows the events until the context ends. It returns once they have begun to come, or seem not to.
func (f *follower) start(ctx context.Context) {
	f.events, f.missedEvents, f.exitCheckAt = make(chan nomad.Events, 1024), true, time.Now()
	f.workers.running.Go(func() { f.follow(ctx) })
	// The first events only say that there was a gap. If none come, the lists are all there is.
	select {
	case <-f.events:
	case <-time.After(maxRetry):
	case <-ctx.Done():
	}
}

func (f *follower) follow(ctx context.Context) {
	for wait := time.Duration(0); ctx.Err() == nil; {
		start := time.Now()
		err := f.client.Follow(ctx, f.events)
		if err == nil || ctx.Err() != nil {
			backoff.Sleep(ctx, minRetry-time.Since(start))
			continue
		}
		if time.Since(start) > maxRetry {
			wait = 0
		}
		wait = backoff.Longer(wait, minRetry, maxRetry/3)
		f.log.Warn("the event stream broke", "error", err, "retry_in", wait)
		backoff.Sleep(ctx, wait)
	}
}

// catchUp lists Nomad's state after missed events. It is the one wait for Nomad on the loop's goroutine,
// since any gang may have changed. It returns false if the context has ended.
func (f *follower) catchUp(ctx context.Context) bool {
	for f.missedEvents {
		f.missedEvents = false
		// Nomad's servers may have restarted with ACLs.
		if !f.retryUntilDone(ctx, "find out the controller's own identity", f.identifySelf) {
			return false
		}
		if !f.retryUntilDone(ctx, "list Nomad's state", func(ctx context.Context) error { return f.jobs.mirror.List(ctx, f.client, f.jobs.retention) }) {
			return false
		}
		// A list is read piece by piece, and may show a later change without an earlier one.
		f.takeArrived()
	}
	f.listedAt = time.Now()
	return true
}

// await returns when there is news or a cycle is due, and takes all the news.
func (f *follower) await(ctx context.Context) {
	if len(f.workers.inbox)+len(f.events) > 0 {
		// A select would pick at random among them.
		f.takeArrived()
		return
	}
	var due <-chan time.Time
	if !f.due.IsZero() {
		due = time.After(time.Until(f.due))
	}
	select {
	case call := <-f.workers.inbox:
		call()
	case events := <-f.events:
		f.apply(events)
	case <-due:
	case <-ctx.Done():
		return
	}
	f.takeArrived()
}

// takeArrived takes in the results and the events that have arrived.
func (f *follower) takeArrived() {
	for range len(f.workers.inbox) {
		(<-f.workers.inbox)()
	}
	for range len(f.events) {
		f.apply(<-f.events)
	}
}

func (f *follower) apply(events nomad.Events) {
	f.missedEvents = f.missedEvents || events.Gap
	for _, lookup := range f.jobs.mirror.Apply(events) {
		f.workers.start(func(ctx context.Context) func() {
			var answer nomad.Answer
			answered := f.retryUntilDone(ctx, "read job "+lookup.Job.String(), func(ctx context.Context) error {
				return f.actor.InTurn(ctx, func(ctx context.Context) (err error) {
					answer, err = lookup.Run(ctx)
					return err
				})
			})
			return func() {
				if answered {
					f.jobs.mirror.ApplyAnswer(answer)
				}
			}
		})
	}
}

// startDueReads starts the reads that are due, for what Nomad sends no event about.
func (f *follower) startDueReads(changed []*state.Job) {
	for _, j := range changed {
		// Of jobs without the hold, only those with GPUs matter.
		f.exiting.set(j.Key, slices.ContainsFunc(j.Allocs, func(a *nomad.Alloc) bool {
			return f.jobs.mirror.Exiting(a) && (j.Job != nil && j.Job.Form != jobspec.Plain || len(a.Holdings.GPUs) > 0)
		}))
	}
	if !f.listedAt.IsZero() && f.isDue(f.listedAt.Add(listInterval(&f.jobs.State))) {
		f.list()
	}
	if !f.exitCheckAt.IsZero() && !f.jobs.Now.Before(f.exitCheckAt) {
		f.checkExiting()
	}
	if len(f.exiting) > 0 {
		f.wakeAt(f.exitCheckAt)
	}
}

func (f *follower) list() {
	listing := f.jobs.mirror.BeginListing()
	f.listedAt = time.Time{}
	f.workers.start(func(ctx context.Context) func() {
		err := listing.Fetch(ctx, f.client)
		return func() {
			f.warnOf(err, "could not list Nomad's state")
			f.jobs.mirror.ApplyListing(listing, f.jobs.retention)
			f.listedAt = time.Now()
		}
	})
}

// checkExiting asks about the allocations of the jobs that were exiting at the last check, and still are.
func (f *follower) checkExiting() {
	var slow []*state.Job
	for key := range f.exiting {
		if f.slowToExit[key] {
			slow = append(slow, new(*f.jobs.Jobs[key]))
		}
	}
	f.slowToExit, f.exitCheckAt = maps.Clone(f.exiting), f.jobs.Now.Add(exitCheckInterval)
	if len(slow) == 0 {
		return
	}
	f.exitCheckAt = time.Time{}
	f.workers.start(func(ctx context.Context) func() {
		present, err := nomad.Each(ctx, slow, func(ctx context.Context, j *state.Job) (map[string]bool, error) { return f.client.AllocIDs(ctx, j.Key) })
		return func() {
			f.warnOf(err, "could not ask about allocations that are exiting")
			f.exitCheckAt = time.Now().Add(exitCheckInterval)
			for i, j := range slow {
				f.jobs.mirror.EndExiting(j.Key, func(a *nomad.Alloc) bool {
					return err == nil && !present[i][a.ID] && slices.ContainsFunc(j.Allocs, func(asked *nomad.Alloc) bool { return asked.ID == a.ID })
				})
			}
		}
	})
}
