package loop

import (
	"context"
	"time"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// interruptRetry is the time between two requests to end a download, and between two tries to purge one.
const interruptRetry = 10 * time.Second

// downloads ends the downloads of members that were told to stop, which Nomad would let finish first. Our
// driver can do that, and since none of the member's tasks is running, a small job carries the request to the node.
type downloads struct {
	*core
	// purgeAt has those jobs, each with the earliest moment for the next try to purge it.
	purgeAt map[jobspec.Key]time.Time
	// stuck has the jobs with a member that is being interrupted.
	stuck keySet
}

// interrupt runs such a job for each member that needs it, and purges those that have served.
func (d *downloads) interrupt(changed []*state.Job) {
	for _, j := range changed {
		d.interruptMembers(j)
		if j.Job == nil || j.Job.InterruptedAlloc() == "" {
			delete(d.purgeAt, j.Key)
		} else if _, known := d.purgeAt[j.Key]; !known {
			d.purgeAt[j.Key] = time.Time{}
		}
	}
	for key, at := range d.purgeAt {
		if !d.isStuck(d.jobs.Jobs[key].Job.InterruptedAlloc()) && d.isDue(at) {
			d.purgeAt[key] = d.jobs.Now.Add(interruptRetry)
			d.call(func(ctx context.Context) error { return d.client.Stop(ctx, key, true) })
		}
	}
}

func (d *downloads) interruptMembers(j *state.Job) {
	var interrupted map[string]state.Interruption
	for _, alloc := range j.Allocs {
		if !j.Managed || !alloc.Leaving || !alloc.Live() || !alloc.Downloading() || !j.CanInterrupt(alloc) {
			continue
		}
		asked, known := j.Interrupted[alloc.ID]
		if !known {
			asked.First = j.Now
		}
		if j.Now.Sub(asked.Last) >= interruptRetry {
			asked.Last = j.Now
			d.request(alloc, j.Nodes[alloc.NodeID], j.Now)
		}
		if interrupted == nil {
			interrupted = map[string]state.Interruption{}
		}
		interrupted[alloc.ID] = asked
		d.jobs.wakeJobAt(j.Key, asked.Last.Add(interruptRetry))
		d.jobs.wakeJobAt(j.Key, asked.GivenUpAt())
	}
	j.Interrupted = interrupted
	d.stuck.set(j.Key, interrupted != nil)
}

func (d *downloads) isStuck(alloc string) bool {
	for key := range d.stuck {
		if _, found := d.jobs.Jobs[key].Interrupted[alloc]; found {
			return true
		}
	}
	return false
}

func (d *downloads) request(alloc *nomad.Alloc, node *nomad.Node, now time.Time) {
	d.call(func(ctx context.Context) error {
		raw, err := jobspec.InterruptJob(alloc.Job.Namespace, alloc.ID, &node.Node, now)
		if err != nil {
			return err
		}
		return d.client.Submit(ctx, jobspec.InterruptKey(alloc.Job.Namespace, alloc.ID), raw, nil)
	})
}

func (d *downloads) call(do func(context.Context) error) {
	d.workers.start(func(ctx context.Context) func() {
		err := d.actor.InTurn(ctx, do)
		return func() { d.warnOf(err, "could not interrupt the download of a stopped member") }
	})
}
