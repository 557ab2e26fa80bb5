package snapshot

import (
	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/record"
	"caravan/internal/sched"
)

// addIdleness tells the scheduler what is known of the gang's use of its GPUs.
func (t *translation) addIdleness() {
	r, gang := t.job.Record, &t.gang
	if r == nil {
		return
	}
	if requeues := r.IdleRequeues; requeues.Count > 0 {
		gang.Idleness.Requeues, gang.Submitted = requeues.Count, max(gang.Submitted, Seconds(requeues.Last))
		// It must not take back the room that it has just had to give up.
		gang.Idleness.Requeued = r.Current.Cause == record.Idle
		gang.NoPreempt = gang.NoPreempt || gang.Idleness.Requeued
	}
	if gang.Phase == sched.Active && len(t.state.GPUUse) > 0 && t.state.Config.Sched.IdlePolicyOf(gang.Queue) != nil {
		warning := r.Current.IdleWarning
		gang.Idleness.Warned, gang.Idleness.WarnedOf = Seconds(warning.At), sched.IdleAction(warning.Action)
		gang.Idleness.Use, gang.Idleness.SteadySince = t.useOfShares(), Seconds(t.job.Lineup.Since)
		if r.Later != nil {
			// A task doesn't answer for those that its member ran before.
			gang.Idleness.SteadySince = max(gang.Idleness.SteadySince, Seconds(r.Later.Since))
		}
	}
}

// useOfShares returns nil unless all members run their commands, each of their shares has samples, and the gang can
// be stopped just now.
func (t *translation) useOfShares() (use []sched.UseHistory) {
	j := t.job
	settled := j.Phase() == record.Running && !j.Admitting() && len(j.Record.Current.Growing) == 0 && j.Failure == nil && !j.Slow()
	if !settled || !j.RanCommands() || j.PreparationStatus() != "" {
		return nil
	}
	for _, m := range j.Members() {
		if m.Succeeded {
			continue
		}
		if m.Alloc == nil || !m.Alloc.Live() || m.Alloc.Lost() || m.Alloc.Downloading() {
			return nil
		}
		for _, share := range m.Alloc.Holdings.GPUs {
			sample, known := t.state.GPUUse[gpuuse.KeyOf(m.Alloc, share)]
			if !known {
				return nil
			}
			use = append(use, sample.History)
		}
	}
	return use
}
