package sched

import (
	"cmp"
	"slices"
)

// IdleAction is what happens to a gang that stays idle after its warning.
type IdleAction string

// The actions.
const (
	IdleWarn    IdleAction = "warn"
	IdleRequeue IdleAction = "requeue"
	IdleStop    IdleAction = "stop"
)

// IdlePolicy is what a queue does about gangs that don't use their GPUs.
type IdlePolicy struct {
	// A gang is warned once it has used less than Below percent of each of its shares for After.
	Below float64
	After Seconds
	// Action follows if it then stays idle for Grace.
	Action IdleAction
	Grace  Seconds
	// OnlyWhileOthersWait holds the action back until it lets a waiting gang start.
	OnlyWhileOthersWait bool
	// MaxRequeues is how often one gang is requeued. The next time it is stopped.
	MaxRequeues int
	// Services applies the action to Endless gangs too. Otherwise those are only warned.
	Services bool
}

// IdlePolicyOf returns the policy of a queue, or else that of its nearest ancestor with one, or nil.
func (c Config) IdlePolicyOf(queue string) *IdlePolicy {
	queue = cmp.Or(queue, DefaultQueue)
	for i := len(c.Queues) - 1; i >= 0; i-- {
		if q := &c.Queues[i]; q.Name == queue {
			if q.Idle != nil {
				return q.Idle
			}
			queue = q.Parent
		}
	}
	return nil
}

func checkIdlePolicy(p *IdlePolicy, report reporter) {
	if p == nil {
		return
	}
	if valid := p.Below >= 0.1 && p.Below <= 100; !valid {
		report("", "idle: below is %g, and must be a percentage from 0.1 to 100", p.Below)
	}
	if positive := p.After > 0 && p.Grace > 0; !positive {
		report("", "idle: after and grace must be more than 0")
	}
	if !slices.Contains([]IdleAction{IdleWarn, IdleRequeue, IdleStop}, p.Action) {
		report("", "idle: the action %q is not one of warn, requeue, stop", p.Action)
	}
}
