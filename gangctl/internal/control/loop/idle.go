package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// SetGPUUse says what is known of each task's use of its GPUs from now on. The history takes the samples to stand for
// some length of time.
func (c *Controller) SetGPUUse(ctx context.Context, samples gpuuse.Samples, length time.Duration) error {
	if c.journal != nil {
		c.journal.Sample(samples.ByAlloc(), length)
	}
	return c.workers.ask(ctx, func(reply func(error)) {
		t := c.jobs
		t.GPUUse = samples
		c.statistics.ledger.SetUse(samples)
		// The samples are a part of the snapshot only for the gangs of queues with an idle block.
		for key, j := range t.Jobs {
			if gang := c.decider.builder.Gang(key); gang != nil && j.Phase() == record.Running && t.Config.Sched.IdlePolicyOf(gang.Queue) != nil {
				t.edit(key)
			}
		}
		reply(nil)
	})
}

// warnOfIdleness records the warnings that are due. The journal passes them on to the job webhook.
func (s stops) warnOfIdleness() {
	notices := s.jobs.Decision.Idle
	for _, id := range slices.Sorted(maps.Keys(notices)) {
		if j := s.decider.idleJob(id); notices[id].WarningDue && j != nil && j.Phase() == record.Running {
			j = s.jobs.edit(j.Key)
			j.Now = s.jobs.Now
			s.log.Warn("job is idle", "namespace", j.Key.Namespace, "job", j.Key.ID, "user", j.Owner().User, "warning", notices[id].Text)
			s.startAction(j.Key, j.WarnOfIdleness(notices[id].Text, string(notices[id].Action)))
		}
	}
}

// stopIdle returns the action for a stop of the kind RequeueIdle or StopIdle.
func (s stops) stopIdle(j *state.Job, stop sched.Stop) *life.Action {
	action := j.RequeueIdle(stop.Reason)
	if stop.Kind == sched.StopIdle {
		action = j.StopIdle(stop.Reason)
	}
	return s.withPromiseIfAny(j, stop, action)
}

// refreshLineup notes when a job's members change, from which moment on its idle time counts.
func refreshLineup(j *state.Job) {
	lineup := state.Lineup{Since: j.Lineup.Since}
	for _, alloc := range j.Allocs {
		if alloc.Live() && !alloc.Leaving && len(alloc.Holdings.GPUs) > 0 {
			lineup.Members++
		}
	}
	lineup.Preparing = j.Record != nil && slices.ContainsFunc(j.Record.Current.Groups, func(g record.Group) bool { return g.Stage != "" })
	if lineup != j.Lineup {
		lineup.Since = j.Now
		j.Lineup = lineup
	}
}
