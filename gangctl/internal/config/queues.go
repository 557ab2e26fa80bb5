package config

import (
	"caravan/internal/sched"
)

const maxQueues = 1000

func (c *Config) readQueues(top *section) {
	var sections []*section
	var readBelow func(parent string, outer *section)
	readBelow = func(parent string, outer *section) {
		outer.namedBlocks("queue", func(name string, s *section) {
			c.Sched.Queues = append(c.Sched.Queues, readQueue(name, parent, s))
			sections = append(sections, s)
			readBelow(name, s)
		})
	}
	readBelow("", top)
	if len(sections) > maxQueues {
		sections[maxQueues].report("", "there may be at most %d queues", maxQueues)
		return
	}
	for _, problem := range c.Sched.CheckQueues() {
		sections[problem.Index].report(problem.Setting, "%s", problem.Text)
	}
}

func readQueue(name, parent string, s *section) sched.Queue {
	q := sched.Queue{Name: name, Parent: parent, Weight: 1}
	get(s, "quota", &q.Quota)
	get(s, "limit", &q.Limit)
	get(s, "weight", &q.Weight)
	readQueueMoves(&q, s)
	get(s, "max_priority", &q.MaxPriority)
	readQueuePolicy(&q.QueuePolicy, s)
	get(s, "default_for", &q.DefaultFor)
	s.singleBlock("idle", func(s *section) { q.Idle = readIdle(s) })
	if get(s, "namespaces", &q.Namespaces) && len(q.Namespaces) == 0 {
		s.report("namespaces", "queue %q: namespaces is empty; leave it out to admit every namespace", name)
	}
	return q
}
