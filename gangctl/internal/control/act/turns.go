package act

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/nomad"
)

// turns is a semaphore. It limits how many calls run at a time, since Nomad allows one address 100 connections.
type turns chan struct{}

func newTurns(most int) turns { return make(turns, most) }

func (t turns) take(ctx context.Context, do func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// forEach makes a call for each item, until one fails. The caller has a turn of its own, and further calls run
// side by side as far as spare turns are free. So it never waits for another job's calls.
func forEach[T any](ctx context.Context, spare turns, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	own := newTurns(1)
	for _, item := range items {
		var taken turns
		select {
		case own <- struct{}{}:
			taken = own
		case spare <- struct{}{}:
			taken = spare
		case <-ctx.Done():
			return cmp.Or(group.Wait(), ctx.Err())
		}
		group.Go(func() error {
			defer func() { <-taken }()
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// nodeTurns limits the calls that Nomad passes on to its clients. Each node has only a few of all
// turns, so one that doesn't answer leaves enough for the others.
type nodeTurns struct {
	all    turns
	mutex  sync.Mutex
	byNode map[string]turns
}

func newNodeTurns() *nodeTurns {
	return &nodeTurns{all: newTurns(2 * nomad.MaxParallelCalls), byNode: map[string]turns{}}
}

func (n *nodeTurns) take(ctx context.Context, node string, do func() error) error {
	const turnsPerNode = 4
	n.mutex.Lock()
	if n.byNode[node] == nil {
		n.byNode[node] = newTurns(turnsPerNode)
	}
	own := n.byNode[node]
	n.mutex.Unlock()
	return own.take(ctx, func() error { return n.all.take(ctx, do) })
}

// InTurn makes a call that is no part of a job's work, within the same limit.
func (a *Actor) InTurn(ctx context.Context, call func(context.Context) error) error {
	return a.lifeTurns.take(ctx, func() error { return call(ctx) })
}
