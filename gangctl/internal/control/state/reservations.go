package state

import (
	"time"

	"caravan/internal/reserve"
)

// ClusterToReserve returns what advance reservations are booked in, at a moment.
func (s *State) ClusterToReserve(now time.Time) reserve.Cluster {
	c := reserve.Cluster{Now: now, Config: s.Config.Sched, Snapshot: s.Snapshot}
	for _, node := range s.Cluster.Nodes {
		c.OutOfService = append(c.OutOfService, node.Unavailable() != "")
	}
	return c
}
