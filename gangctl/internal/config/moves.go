package config

import (
	"time"

	"caravan/internal/sched"
)

const defaultRoundLength = 6 * time.Minute

func (c *Config) readMoves(s *section) {
	if get(s, "max_per_job", &c.Sched.Moves.MaxPerGang) && c.Sched.Moves.MaxPerGang < 0 {
		s.report("max_per_job", "max_per_job: %d must not be negative", c.Sched.Moves.MaxPerGang)
	}
	s.seconds("restart_cost", 0, &c.Sched.Moves.RestartCost)
}

func readQueueMoves(q *sched.Queue, s *section) {
	get(s, "movable", &q.Movable)
	s.singleBlock("rounds", func(s *section) {
		q.RoundLength = defaultRoundLength.Seconds()
		s.seconds("length", time.Second, &q.RoundLength)
	})
}
