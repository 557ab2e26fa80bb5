package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/report"
)

// controllerList has the addresses of the controllers, for jobs whose members may not read the leader's.
type controllerList struct {
	agent *agent
	own   string

	mutex  sync.Mutex
	readAt time.Time
	others []string
}

// addresses returns this controller's address, and then those of the others that have run lately.
func (l *controllerList) addresses(ctx context.Context) []string {
	// A controller in a restart loop leaves many addresses, and a member may have to try each.
	const lifetime, most = 2 * time.Second, 8
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.readAt) > lifetime {
		l.readAt = time.Now()
		// If Nomad doesn't answer, the last list serves.
		if known, _, err := report.ControllerDatabases(ctx, l.agent.client, l.agent.namespace, l.readAt); err == nil {
			l.others = nil
			for _, other := range slices.Backward(known) {
				if report.IsAddress(other.Address) && other.Address != l.own && !slices.Contains(l.others, other.Address) && len(l.others) < most {
					l.others = append(l.others, other.Address)
				}
			}
		}
	}
	return append([]string{l.own}, l.others...)
}
