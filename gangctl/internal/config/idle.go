package config

import (
	"time"

	"caravan/internal/sched"
)

// readIdle reads a queue's idle block.
func readIdle(s *section) *sched.IdlePolicy {
	// A missing or bad time is reported here, so the scheduler's check is given a good one.
	p := &sched.IdlePolicy{Below: 5, After: 1, Action: sched.IdleWarn, MaxRequeues: 3}
	var below float64
	if get(s, "below", &below) {
		if below >= 0.1 && below <= 100 {
			p.Below = below
		} else {
			s.report("below", "below: %g is not a percentage from 0.1 to 100", below)
		}
	}
	if !s.has("after") {
		s.report("", `an idle block needs the time after which it warns, such as after = "30m"`)
	}
	s.seconds("after", time.Second, &p.After)
	p.Grace = p.After
	s.seconds("grace", time.Second, &p.Grace)
	action := string(p.Action)
	get(s, "action", &action)
	s.oneOf("action", action, []string{string(sched.IdleWarn), string(sched.IdleRequeue), string(sched.IdleStop)})
	if known := sched.IdleAction(action); known == sched.IdleRequeue || known == sched.IdleStop {
		p.Action = known
	}
	get(s, "only_while_others_wait", &p.OnlyWhileOthersWait)
	get(s, "services", &p.Services)
	if get(s, "max_requeues", &p.MaxRequeues) && p.MaxRequeues < 1 {
		s.report("max_requeues", `max_requeues: %d must be at least 1; for none, set action = "stop"`, p.MaxRequeues)
	}
	for _, name := range []string{"grace", "only_while_others_wait", "services"} {
		if s.has(name) && action == string(sched.IdleWarn) {
			s.report(name, `%s has no effect unless action is "requeue" or "stop"`, name)
		}
	}
	if s.has("max_requeues") && action != string(sched.IdleRequeue) {
		s.report("max_requeues", `max_requeues has no effect unless action is "requeue"`)
	}
	return p
}
