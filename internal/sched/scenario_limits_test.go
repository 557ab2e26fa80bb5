package sched

import "slices"

// doToPolicy has the verbs that change the policy of a queue, and reports whether it knows the verb.
func (s *script) doToPolicy(verb, queue string) bool {
	at := slices.IndexFunc(s.config.Queues, func(q Queue) bool { return q.Name == queue })
	switch {
	case at < 0:
		return false
	case verb == "policy":
		p := &s.config.Queues[at].QueuePolicy
		p.CPULimit, p.MemoryLimit, p.UserFairShare = optional[int64](s, "cpu"), optional[int64](s, "memory"), s.text("fair") != ""
	case verb == "model":
		p := &s.config.Queues[at].QueuePolicy
		p.Models = append(p.Models, ModelShare{Name: s.text("name"), Quota: s.number("quota", 0), Limit: optional[float64](s, "limit")})
	case verb == "user":
		p, limits := &s.config.Queues[at].QueuePolicy, UserLimits{optional[float64](s, "gpus"), optional[int](s, "running"), optional[int](s, "waiting")}
		if name := s.text("name"); name == "" {
			p.EachUser = limits
		} else {
			p.Users = map[string]UserLimits{name: limits}
		}
	default:
		return false
	}
	return true
}

func optional[T int | int64 | float64](s *script, key string) *T {
	if n := s.number(key, -1); n >= 0 {
		return new(T(n))
	}
	return nil
}
