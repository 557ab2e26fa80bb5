package act

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// This file has the calls that Nomad passes on to the clients of a gang's members.

// SignalPatience is how long a task has to take a signal.
const SignalPatience = 5 * time.Second

// signal returns no error: a task that can't be reached is tried again, or stopped all the same.
func (c *call) signal(ctx context.Context, signals []life.Signal) {
	if len(signals) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, SignalPatience)
	defer cancel()
	nodes := make(map[string]string, len(c.gang.Allocs))
	for _, alloc := range c.gang.Allocs {
		nodes[alloc.ID] = alloc.NodeID
	}
	errs := make([]error, len(signals))
	var all sync.WaitGroup
	for i, s := range signals {
		all.Go(func() {
			errs[i] = c.nodeTurns.take(ctx, nodes[s.Alloc], func() error { return c.client.Signal(ctx, c.key.Namespace, s.Alloc, s.Task, s.Name) })
		})
	}
	all.Wait()
	c.result.Signals = make(map[life.Signal]error, len(signals))
	for i, s := range signals {
		c.result.Signals[s] = errs[i]
	}
}

// sendRosters opens those gates of some groups that have no variable.
func (c *call) sendRosters(ctx context.Context, rosters map[string]string) error {
	if len(rosters) == 0 {
		return nil
	}
	members := slices.DeleteFunc(c.gang.Members(), func(m life.Member) bool {
		return rosters[m.Group] == "" || m.Alloc == nil || m.Alloc.Tasks[names.GateTask].Ended || jobspec.GateHasVariable(c.key.ID, m.Group)
	})
	return nomad.ForEach(ctx, members, func(ctx context.Context, m life.Member) error {
		return c.nodeTurns.take(ctx, m.Alloc.NodeID, func() error { return c.sendRoster(ctx, m.Alloc, rosters[m.Group]) })
	})
}

func (c *call) sendRoster(ctx context.Context, alloc *nomad.Alloc, roster string) error {
	ctx, cancel := context.WithTimeout(ctx, SignalPatience)
	defer cancel()
	offer := c.client.Signal(ctx, alloc.Job.Namespace, alloc.ID, names.GateTask, gate.KeySignal)
	sealed, err := gate.Seal(roster, fmt.Sprint(offer))
	if err == nil {
		err = c.client.Signal(ctx, alloc.Job.Namespace, alloc.ID, names.GateTask, gate.RosterSignal+sealed)
	}
	if err != nil {
		// The error of a signal repeats it, and this one is long.
		return fmt.Errorf("open the gate of allocation %.8s: %s", alloc.ID, strings.ReplaceAll(err.Error(), gate.RosterSignal+sealed, "the roster"))
	}
	return nil
}

// AwaitOnClients reports whether the clients of some new allocations all have them. It gives up after the
// second in which they would have told Nomad's servers anyway.
func (a *Actor) AwaitOnClients(ctx context.Context, allocs []*nomad.Alloc) bool {
	const reportInterval = time.Second
	ctx, cancel := context.WithTimeout(ctx, reportInterval)
	defer cancel()
	return nomad.ForEach(ctx, allocs, func(ctx context.Context, alloc *nomad.Alloc) error {
		return a.nodeTurns.take(ctx, alloc.NodeID, func() error {
			// An idle client has an allocation some 20 ms after its placement.
			for pause := time.Duration(0); !a.client.OnClient(ctx, alloc) && ctx.Err() == nil; {
				pause = backoff.Longer(pause, reportInterval/100, reportInterval/20)
				backoff.Sleep(ctx, pause)
			}
			return ctx.Err()
		})
	}) == nil
}
