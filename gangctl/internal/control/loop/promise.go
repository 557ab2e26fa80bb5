package loop

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/internal/sched"
)

// owedFor is how long free room is kept for a preemptor whose admission fails.
const owedFor = 30 * time.Second

// withPromise notes in a victim's record whom it is stopped for. That lasts for its grace, the longest
// kill_timeout that Nomad allows by default, and the start of the other job.
func (c *Controller) withPromise(stop *life.Action, preemptor *gang) *life.Action {
	const killTimeout = 30 * time.Second
	current := &stop.Save.Current
	grace := max(0, time.Until(current.StopAt))
	current.Promise = record.Promise{JobIndex: preemptor.Job.Index, Until: time.Now().Add(grace + killTimeout + c.config.StartTimeout)}
	return stop
}

// recallPromises takes up those that earlier controllers have made.
func (c *Controller) recallPromises() {
	owed := map[uint64]bool{}
	for _, g := range c.gangs {
		if g.Record != nil && time.Now().Before(g.Record.Current.Promise.Until) {
			owed[g.Record.Current.Promise.JobIndex] = true
		}
	}
	for _, entry := range c.mirror.Entries {
		if entry.Job != nil && owed[entry.Job.Index] {
			c.decision.Promised = append(c.decision.Promised, entry.Job.String())
		}
	}
}

// renewPromises keeps the promise to a preemptor until it runs, through admissions that fail or are
// rolled back. The scheduler ends it with the admission, and the victims would take their room back.
func (c *Controller) renewPromises() {
	for _, id := range c.snapshot.Promised {
		g := c.snapshot.gangs[id]
		if g == nil || !g.held() {
			continue
		}
		promised := slices.Contains(c.decision.Promised, id)
		admitted := slices.ContainsFunc(c.decision.Admissions, func(a sched.Admission) bool { return a.Gang == id })
		switch owed := g.stillOwed(promised, admitted); {
		case owed && !promised:
			c.decision.Promised = append(c.decision.Promised, id)
		case promised && !owed:
			c.decision.Promised = slices.DeleteFunc(c.decision.Promised, func(other string) bool { return other == id })
			c.wakeAt(time.Now())
		}
	}
}

// stillOwed reports whether a gang that others were stopped for still goes first. promised and
// admitted are what the decision has for it.
func (g *gang) stillOwed(promised, admitted bool) bool {
	if g.trouble != nil && (admitted || g.refusal != nil && !g.refusal.owedSince.IsZero()) {
		notes := g.notes()
		if notes.owedSince.IsZero() {
			notes.owedSince = time.Now()
		}
		if time.Since(notes.owedSince) > owedFor {
			notes.inVain, notes.owedSince = true, time.Time{}
			return false
		}
		return true
	}
	switch phase := g.Phase(); {
	case !g.MayPreempt(), g.refusal != nil && g.refusal.reason != "":
		return false
	case phase == record.Queued:
		return promised || admitted
	default:
		return phase == record.Starting || phase == record.Stopping && g.Record.Current.Cause == record.PlacementFailed
	}
}
