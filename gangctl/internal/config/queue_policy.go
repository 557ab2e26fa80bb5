package config

import (
	"time"

	"caravan/internal/sched"
)

// readQueuePolicy leaves the checks of the amounts to sched.Config.CheckQueues.
func readQueuePolicy(p *sched.QueuePolicy, s *section) {
	s.seconds("default_walltime", time.Second, &p.DefaultWalltime)
	s.seconds("max_walltime", time.Second, &p.MaxWalltime)
	get(s, "cpu_limit", &p.CPULimit)
	get(s, "memory_limit", &p.MemoryLimit)
	get(s, "user_fair_share", &p.UserFairShare)
	s.namedBlocks("model", func(name string, s *section) {
		m := sched.ModelShare{Name: name}
		get(s, "quota", &m.Quota)
		get(s, "limit", &m.Limit)
		p.Models = append(p.Models, m)
	})
	s.singleBlock("each_user", func(s *section) { p.EachUser = readUserLimits(s) })
	s.namedBlocks("user", func(name string, s *section) {
		switch _, repeated := p.Users[name]; {
		case name == "" || name == "*":
			s.report("", "user %q is nobody's name: put the limits of all users into an each_user block", name)
		case repeated:
			s.report("", "the queue already has a block for user %q", name)
		case p.Users == nil:
			p.Users = map[string]sched.UserLimits{}
		}
		if limits := readUserLimits(s); p.Users != nil {
			p.Users[name] = limits
		}
	})
}

func readUserLimits(s *section) (limits sched.UserLimits) {
	get(s, "gpus", &limits.GPUs)
	get(s, "running_jobs", &limits.Running)
	get(s, "waiting_jobs", &limits.Waiting)
	if len(s.body.Attributes) == 0 {
		s.report("", "the block limits nothing: give it gpus, running_jobs or waiting_jobs")
	}
	return limits
}
