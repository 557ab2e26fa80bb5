package sched

import (
	"fmt"
	"slices"
)

// A gang is idle while samples show that it uses too little of every one of its shares. Only time that samples cover
// counts, so no clock alone ever warns or stops a gang:
//
//  1. Once it has been idle for its policy's After, it is in Decision.Idle, and due a warning.
//  2. The caller warns its owner, and notes when in Idleness.Warned.
//  3. If it is still idle Grace after that, it is requeued or stopped: at once, or by takeIdleRoom.
//
// One busy sample, or a break in the samples, starts all of that again.

// Idleness is what is known of a gang's use of its GPUs.
type Idleness struct {
	// Use has an entry for each share of an Active gang that runs. It is nil if any share has no samples.
	Use []UseHistory
	// SteadySince is when a member last came, went or began to run. Earlier samples don't count: the other members may
	// rightly have been waiting for that one.
	SteadySince Seconds
	// Warned is when the owner was last warned, or 0, and WarnedOf is the Action of that notice.
	Warned   Seconds
	WarnedOf IdleAction
	// Requeues counts the gang's stops of the kind RequeueIdle, and Requeued says that it hasn't started since the last.
	Requeues int
	Requeued bool
}

// IdleNotice is about a gang that has been idle for long enough to be warned.
type IdleNotice struct {
	// Since is when it became idle.
	Since Seconds
	// Text says so with numbers, and what will follow.
	Text string
	// Action is what will follow.
	Action IdleAction
	// WarningDue is false once the owner has been warned of this time of idleness.
	WarningDue bool
}

// idleOccupant is a gang that has stayed idle for all its grace.
type idleOccupant struct {
	*occupant
	since Seconds
	stop  Stop
}

// idleSpan returns the time for which all of a gang's shares are known to have been used too little. It returns false
// unless that lasts.
func idleSpan(g *Gang, limit float64, now Seconds) (since, until Seconds, idle bool) {
	since, until = max(g.Started, g.Idleness.SteadySince), now
	for _, use := range g.Idleness.Use {
		from, below := use.belowSince(limit)
		if !below {
			return 0, 0, false
		}
		since, until = max(since, from), min(until, use.Until)
	}
	return since, until, now-until <= MaxSampleAge
}

// enforceIdlePolicy warns or stops a gang that is idle, and reports whether it goes on.
func enforceIdlePolicy(c *cycle, o *occupant) bool {
	g := o.gang
	if len(g.Idleness.Use) == 0 || g.Preparing || !slices.ContainsFunc(g.Members, func(m Member) bool { return !m.Leaving }) {
		return true
	}
	policy := c.config.IdlePolicyOf(g.Queue)
	if policy == nil {
		return true
	}
	since, until, idle := idleSpan(g, policy.Below, c.now)
	if !idle {
		return true
	}
	if until < since+policy.After {
		c.wakeAt(since + policy.After)
		return true
	}
	finding := fmt.Sprintf("it has used under %g%% of its GPUs for %s", policy.Below, durationText(max(policy.After, float64(int64(until-since)))))
	action := policy.actionOn(g)
	// A warning doesn't count if it was about an earlier time, or threatened something else.
	warned := g.Idleness.Warned >= since+policy.After && g.Idleness.WarnedOf == action
	if c.decision.Idle == nil {
		c.decision.Idle = map[string]IdleNotice{}
	}
	c.decision.Idle[g.ID] = IdleNotice{Since: since, Text: finding + policy.threat(o.queue.name, action), Action: action, WarningDue: !warned}
	switch {
	case action == IdleWarn:
		return true
	case !warned:
		c.wakeAt(c.now + policy.Grace)
		return true
	case until < g.Idleness.Warned+policy.Grace:
		c.wakeAt(g.Idleness.Warned + policy.Grace)
		return true
	}
	stop := policy.stopOf(g, action, finding)
	if policy.OnlyWhileOthersWait {
		c.idle.occupants = append(c.idle.occupants, idleOccupant{o, since, stop})
		return true
	}
	c.decision.Stops = append(c.decision.Stops, stop)
	return false
}

func (p *IdlePolicy) actionOn(g *Gang) IdleAction {
	switch {
	case g.Endless && !p.Services:
		return IdleWarn
	case p.Action == IdleRequeue && g.Idleness.Requeues >= p.MaxRequeues:
		return IdleStop
	}
	return p.Action
}

// threat ends a notice with what will follow.
func (p *IdlePolicy) threat(queue string, action IdleAction) string {
	if action == IdleWarn {
		return ""
	}
	text := fmt.Sprintf("; queue %q will %s it if it stays idle for %s after the warning", queue, action, durationText(p.Grace))
	if p.OnlyWhileOthersWait {
		text += ", once another job needs its room"
	}
	return text
}

func (p *IdlePolicy) stopOf(g *Gang, action IdleAction, finding string) Stop {
	if action == IdleRequeue {
		return Stop{Gang: g.ID, Kind: RequeueIdle, Reason: fmt.Sprintf("requeued as idle (%d of at most %s): %s", g.Idleness.Requeues+1, plural(p.MaxRequeues, "time"), finding)}
	}
	if p.Action == IdleRequeue {
		finding += fmt.Sprintf(", and was requeued for that %s before", plural(g.Idleness.Requeues, "time"))
	}
	return Stop{Gang: g.ID, Kind: StopIdle, Reason: "stopped as idle: " + finding}
}
