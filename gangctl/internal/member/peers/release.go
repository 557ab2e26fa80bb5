package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"caravan/gangctl/internal/member/protocol"
	"caravan/internal/gate"
)

// Release tells the other workers that a run is over, or with final that all are. It keeps
// trying those that don't answer for patience, since a late one would otherwise wait forever.
// It tries only once for the ranks that are gone.
func (g *Gang) Release(ctx context.Context, final bool, patience time.Duration, gone map[int]bool) error {
	// A try that has begun goes on, so that a member that is only slow is told.
	trying, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	problems := make([]error, len(g.Workers))
	var all sync.WaitGroup
	for i, peer := range g.Workers {
		if peer.Rank == g.Self.Rank {
			continue
		}
		all.Go(func() {
			try := func() error { return g.release(ctx, peer, final) }
			if gone[peer.Rank] {
				_ = try() // Its loss has been reported.
			} else if err := persist(trying, try); err != nil {
				problems[i] = fmt.Errorf("rank %d was not told that the work is over: %w", peer.Rank, err)
			}
		})
	}
	all.Wait()
	return errors.Join(problems...)
}

func (g *Gang) release(ctx context.Context, peer gate.Peer, final bool) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := g.dial(ctx, peer)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := exchange(ctx, conn, protocol.KindRelease, protocol.Release{Final: final}, io.Discard, io.Discard); err != nil {
		return lost(err) // A refusal means that the member's next server is the one to tell.
	}
	return nil
}
