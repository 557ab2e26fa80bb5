package life

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Stop ends the attempt. What follows is decided once every member has exited.
func (g *Gang) Stop(cause record.Cause, reason string) *Action {
	r := g.EditRecord()
	r.Phase, r.Reason = record.Stopping, reason
	r.Current.Cause, r.Current.Growing = cause, nil
	r.Current.StopAt, r.Current.HandOverUntil = time.Time{}, time.Time{}
	if g.RanCommands() && !g.commandsStarted() {
		// Only the allocations show that so far, and Nomad may collect them before the attempt is concluded.
		r.Current.CommandsStarted = true
	}
	g.expectOwnHold(r)
	if !r.Current.Shrinking {
		r.Current.GraceSignal = ""
	}
	if cause.Voluntary() && g.Record.Phase == record.Running && g.RanCommands() {
		g.grantGrace(r)
	}
	return &Action{Save: r}
}

// RequeueWithoutGrace ends the attempt with no checkpoint signal and no time to save, and puts the gang back in line.
func (g *Gang) RequeueWithoutGrace(reason string) *Action {
	action := g.Stop(record.Requeued, reason)
	action.Save.Current.GraceSignal, action.Save.Current.StopAt = "", time.Time{}
	return action
}

func (g *Gang) stopFor(reason *stopReason) *Action {
	action := g.Stop(reason.cause, reason.text)
	action.Save.Current.ExitCode, action.Save.Current.Signal = reason.failed.ExitCode, reason.failed.ExitSignal
	if reason.failed.OutOfMemory {
		action.Save.Current.EndCause = record.EndedByMemory
	}
	if reason.cause == record.MemberFailed {
		action.Save.Current.GPUFaultDeadline = g.Now.Add(faultReportedWithin)
	}
	return action
}

// nextWhileStopping holds the job again, and then stops the members. The job itself is never stopped on the
// way back to the queue, so no crash can lose it.
func (g *Gang) nextWhileStopping() *Action {
	// Nomad may place the only member just as its start is given up, and it may then finish.
	if action := g.adoptSolo(); action != nil {
		action.Save.Phase, action.Save.Reason = record.Stopping, g.Record.Reason
		return action
	}
	if g.Job.Stop {
		return g.endAsCancelled()
	}
	if g.Job.Form == jobspec.Admitted {
		// The held form lacks added groups, so Nomad would stop their members before they have saved.
		if slices.ContainsFunc(g.Job.Mark.Groups, func(group jobspec.MarkedGroup) bool { return group.Added && group.Count > 0 }) {
			if action, wait := g.awaitGrace(g.stayingAllocs()); wait {
				return action
			}
		}
		action := g.holdDuringAttempt()
		if !g.Record.Current.Cause.Voluntary() {
			// The survivors of a broken gang must not run on. Nomad's replacements don't pass the gate.
			action.IfRefused = g.stopAllocs(g.stayingMembers())
		}
		return action
	}
	if action, wait := g.awaitGrace(g.stayingAllocs()); wait {
		return action
	}
	if action := g.stopAll(); action != nil || g.HoldsResources() || !g.Settled {
		return action
	}
	return g.concludeAttempt()
}

// stayingAllocs returns the live allocations that Nomad isn't stopping.
func (g *Gang) stayingAllocs() []*nomad.Alloc {
	var staying []*nomad.Alloc
	for _, alloc := range g.Allocs {
		if alloc.Live() && !alloc.Leaving && !g.HandsOverDisk(alloc) {
			staying = append(staying, alloc)
		}
	}
	return staying
}

func (g *Gang) stayingMembers() []*nomad.Alloc {
	members := g.Members()
	return slices.DeleteFunc(g.stayingAllocs(), func(a *nomad.Alloc) bool {
		return !slices.ContainsFunc(members, func(m Member) bool { return m.Alloc == a })
	})
}

func (g *Gang) stopAll() *Action { return g.stopAllocs(g.stayingAllocs()) }

// stopShowsWithin is how long an allocation may go on without a sign of the stop that it was sent. Nomad can
// lose a stop: a plan that updates the allocation in place at the same moment writes it back as it was.
const stopShowsWithin = 5 * time.Second

// stopAllocs stops those of some allocations that haven't just been sent a stop, or returns nil. None of them
// may be leaving already. It reuses the slice.
func (g *Gang) stopAllocs(allocs []*nomad.Alloc) *Action {
	justSent := func(a *nomad.Alloc) bool { return g.Now.Before(g.StopSent[a.ID].Add(stopShowsWithin)) }
	if due := slices.DeleteFunc(allocs, justSent); len(due) > 0 {
		return &Action{StopAllocs: due}
	}
	return nil
}

// gatedGroups names the groups that may have a gate variable.
func (g *Gang) gatedGroups() []string {
	if g.Record == nil || !g.Record.Current.Gated {
		return nil
	}
	var groups []string
	for _, group := range g.Record.Current.Groups {
		groups = append(groups, group.Name)
	}
	return groups
}
