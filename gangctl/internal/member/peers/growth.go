package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// A member knows only those that the gang had when it started. So one that an elastic gang adds
// joins the server of the first worker, where runs look for it, and ends when that server does.

// added reports whether the gang grew by this member, which gave it a group of its own in Nomad.
func (g *Gang) added() bool {
	group := g.env.Get("NOMAD_GROUP_NAME")
	return group != "" && group != g.Self.Group
}

// Follow returns when the server takes no more clients. An added member may have come after the
// work was over, so it stops its server and says why if the first worker is silent for patience.
func (s *Server) Follow(ctx context.Context, patience time.Duration) error {
	g := s.gang
	if !g.added() || g.Leads() {
		<-s.stopped
		return nil
	}
	defer s.Stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.leaving:
			cancel()
		case <-ctx.Done():
		}
	}()
	for heard := time.Now(); ; {
		conn, err := g.dial(ctx, g.Workers[0])
		if err == nil {
			_, err = exchange(ctx, conn, protocol.KindJoin, g.Self, io.Discard, io.Discard)
			heard, _ = time.Now(), conn.Close() // The request has had its answer, or has failed.
		}
		switch {
		case err == nil, !pause(s.stopped):
			return nil
		case !errors.Is(err, step.ErrLost), time.Since(heard) > patience:
			return fmt.Errorf("the gang grew by this member, but rank %d has no work for it: %w", g.Workers[0].Rank, err)
		}
	}
}

// WatchGrowth calls found once for each added member that is not among Workers, until ctx ends.
func (g *Gang) WatchGrowth(ctx context.Context, found func(gate.Peer)) {
	var known []string
	for {
		peer, err := g.nextJoined(ctx, known)
		if err != nil {
			if pause(ctx.Done()) {
				continue
			}
			return
		}
		known = append(known, address(peer))
		if !slices.ContainsFunc(g.Workers, func(p gate.Peer) bool { return address(p) == address(peer) }) {
			found(peer)
		}
	}
}

func (g *Gang) nextJoined(ctx context.Context, known []string) (peer gate.Peer, err error) {
	conn, err := g.dial(ctx, g.Workers[0])
	if err != nil {
		return peer, err
	}
	defer conn.Close()
	// Unlike a step, the question leaves nothing to wait for.
	defer context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })()
	answer, err := exchange(ctx, conn, protocol.KindWatch, known, io.Discard, io.Discard)
	if err != nil {
		return peer, err
	}
	return decodePeer(answer, protocol.KindPeer)
}

func decodePeer(frame protocol.Frame, kind protocol.Kind) (peer gate.Peer, err error) {
	if err = frame.Decode(kind, &peer); err == nil && len(peer.Ports) <= gate.StepPort {
		err = fmt.Errorf("rank %d has no port for steps", peer.Rank)
	}
	return peer, err
}

// join lists an added member until it leaves or the server stops.
func (c *session) join(ctx context.Context, frame protocol.Frame) error {
	peer, err := decodePeer(frame, protocol.KindJoin)
	if err != nil {
		return err
	}
	c.server.joined.add(&peer)
	defer c.server.joined.remove(&peer)
	select {
	case <-c.server.stopped:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.out.Send(protocol.KindOK, nil)
}

func (c *session) watch(ctx context.Context, frame protocol.Frame) error {
	var known []string
	if err := frame.Decode(protocol.KindWatch, &known); err != nil {
		return err
	}
	for ctx.Err() == nil {
		peer, grown := c.server.joined.other(known)
		if peer != nil {
			return c.out.Encode(protocol.KindPeer, peer)
		}
		select {
		case <-grown:
		case <-c.server.stopped:
			return errors.New("this server has stopped")
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// joined is the added members that follow a server. It is safe for concurrent use.
type joined struct {
	mu    sync.Mutex
	peers []*gate.Peer
	grown chan struct{} // Nil while nobody has waited.
}

func (j *joined) add(peer *gate.Peer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.peers = append(j.peers, peer)
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
}

func (j *joined) remove(peer *gate.Peer) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.peers = slices.DeleteFunc(j.peers, func(p *gate.Peer) bool { return p == peer })
}

// other returns a member whose address isn't known, or else a channel that the next to join closes.
func (j *joined) other(known []string) (*gate.Peer, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if i := slices.IndexFunc(j.peers, func(p *gate.Peer) bool { return !slices.Contains(known, address(*p)) }); i >= 0 {
		return j.peers[i], nil
	}
	if j.grown == nil {
		j.grown = make(chan struct{})
	}
	return nil, j.grown
}
