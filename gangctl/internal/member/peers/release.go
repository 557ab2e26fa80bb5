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

// Release tells the other workers that one run is over or, with final, that no more will follow. A
// worker that doesn't answer is tried until timeout, since one that starts late would otherwise wait
// forever. Those in lostRanks are tried only once.
func (g *Gang) Release(ctx context.Context, final bool, timeout time.Duration, lostRanks map[int]bool) error {
	// A try that has begun goes on, so that a member that is only slow is told.
	trying, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	problems := make([]error, len(g.Workers))
	var all sync.WaitGroup
	for i, peer := range g.Workers {
		if peer.Rank == g.Self.Rank {
			continue
		}
		all.Go(func() {
			try := func() error { return g.release(ctx, peer, final) }
			if lostRanks[peer.Rank] {
				_ = try() // Its loss has been reported.
			} else if err := retryWhileUnreachable(trying, try); err != nil {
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
		return asLost(err) // A refusal means that the member's next server is the one to tell.
	}
	return nil
}
