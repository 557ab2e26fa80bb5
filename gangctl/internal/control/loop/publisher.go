package loop

import (
	"context"
	"sync/atomic"
	"time"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

const (
	// freshnessPatience is how long a reader waits for the state to show a change.
	freshnessPatience = 2 * time.Second
	// staleAfter is how long the last state is still served while the controller catches up with Nomad.
	staleAfter = 5 * time.Second
)

// publisher hands the loop's states to other goroutines.
type publisher struct{ latest atomic.Pointer[publication] }

type publication struct {
	// state is nil until the first cycle has ended.
	state *state.State
	// catchingUpSince is when the loop found that it had missed events, or zero.
	catchingUpSince time.Time
	// outdated is closed when the next publication is made.
	outdated chan struct{}
}

func (p *publisher) publish(s *state.State) { p.replace(publication{state: s}) }

func (p *publisher) beginCatchingUp() {
	p.replace(publication{state: p.latest.Load().state, catchingUpSince: time.Now()})
}

func (p *publisher) replace(next publication) {
	next.outdated = make(chan struct{})
	if last := p.latest.Swap(&next); last != nil {
		close(last.outdated)
	}
}

// State returns the result of the latest cycle, without involving the loop. It waits only while there is
// none, or while the controller has long been catching up with Nomad.
func (c *Controller) State(ctx context.Context) (*state.State, error) { return c.StateAt(ctx, 0, nil) }

// StateAt is State, but first waits up to two seconds for a state that Shows Nomad's changes up to a Raft index.
// So a user who has just submitted a job sees it.
func (c *Controller) StateAt(ctx context.Context, index uint64, only *jobspec.Key) (*state.State, error) {
	patience := time.After(freshnessPatience)
	for {
		p := c.publisher.latest.Load()
		stale := !p.catchingUpSince.IsZero() && time.Since(p.catchingUpSince) > staleAfter
		if p.state != nil && !stale && (index == 0 || p.state.Shows(index, only)) {
			return p.state, nil
		}
		select {
		case <-p.outdated:
		case <-patience:
			index = 0
		case <-ctx.Done():
			return nil, catchingUpError(ctx)
		}
	}
}
