package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// plainEndings is on its way to the history: how jobs without the hold have ended. A gang may
// come to depend on one after Nomad has collected it.
type plainEndings struct {
	// noted has the index of the version that each has ended with.
	noted   map[jobspec.Key]uint64
	unsaved map[jobspec.Key]record.Outcome
	saved   time.Time
}

// plainOutcome judges a job without the hold by the last allocation of each of its members.
func plainOutcome(job *jobspec.Job, allocs []*nomad.Alloc) report.State {
	if !job.Dead {
		return report.Running
	}
	last := map[plainMember]*nomad.Alloc{}
	for _, alloc := range allocs {
		member := plainMember{group: alloc.Group, number: alloc.Number}
		if job.Type == api.JobTypeSysbatch {
			member.node = alloc.NodeID
		}
		if alloc.CreateIndex > job.CreateIndex {
			last[member] = alloc
		}
	}
	finished, cutShort := map[string]int{}, false
	for member, alloc := range last {
		i := slices.IndexFunc(job.PlainGroups, func(group jobspec.Group) bool { return group.Name == member.group })
		switch {
		case alloc.Status == api.AllocClientStatusFailed || alloc.Lost() || alloc.TimedOut:
			return report.Failed
		case i < 0 || member.number >= job.PlainGroups[i].Count:
		case slices.ContainsFunc(job.PlainGroups[i].DecidingTasks(), func(task string) bool { return !alloc.Tasks[task].EndedWell() }):
			cutShort = true
		default:
			finished[member.group]++
		}
	}
	if cutShort || len(finished) == 0 || slices.ContainsFunc(job.PlainGroups, func(group jobspec.Group) bool { return finished[group.Name] < group.Count }) {
		return report.Cancelled
	}
	return report.Succeeded
}

// plainMember is what a job without the hold runs once. A sysbatch job runs on every node.
type plainMember struct {
	group, node string
	number      int
}

// lastPlainJob returns an entry's job, or the one that has left it, if that is one without the hold.
func lastPlainJob(entry *nomad.Entry) *jobspec.Job {
	job := entry.Job
	if job == nil && entry.Removal != nil {
		job = entry.Removal.Job
	}
	if job == nil || job.Form != jobspec.Plain {
		return nil
	}
	return job
}

// notePlainEndings looks for jobs without the hold that have ended, or have left Nomad.
func (c *Controller) notePlainEndings() {
	p := &c.plain
	for key, entry := range c.mirror.Entries {
		job := lastPlainJob(entry)
		if job == nil || p.noted[key] == job.Index {
			continue
		}
		// Nomad calls a job dead as soon as it is stopped, though its members may yet finish.
		lingers := slices.ContainsFunc(entry.Allocs, func(a *nomad.Alloc) bool { return a.Live() && !a.Lost() })
		if entry.Job != nil && (!job.Dead || lingers) {
			continue
		}
		p.noted[key] = job.Index
		outcome := plainOutcome(job, entry.Allocs)
		if outcome == report.Running {
			outcome = report.Cancelled
		}
		// Stopping a job that has ended lets Nomad collect its allocations first, and changes no outcome.
		if known := c.remembered(key); job.InterruptedAlloc() == "" && (known == "" || known != outcome && (len(entry.Allocs) > 0 || entry.Job == nil)) {
			p.unsaved[key] = record.Outcome(outcome)
		}
	}
	maps.DeleteFunc(p.noted, func(key jobspec.Key, _ uint64) bool { return c.mirror.Entries[key] == nil })
}

// savePlainEndings writes in batches, as the books do.
func (c *Controller) savePlainEndings(ctx context.Context) {
	p := &c.plain
	if len(p.unsaved) == 0 {
		return
	}
	if now := time.Now(); now.Sub(p.saved) >= saveInterval {
		p.saved = now
		err := c.history.AddPlain(ctx, p.unsaved, now)
		if err == nil {
			clear(p.unsaved)
			return
		}
		if ctx.Err() == nil {
			c.log.Warn("could not save the outcomes of jobs without the hold", "error", err)
		}
	}
	c.wakeAt(p.saved.Add(saveInterval))
}
