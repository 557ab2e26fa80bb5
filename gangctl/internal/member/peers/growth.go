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

// A member knows only the members that the gang had when it started. A member that an elastic gang
// adds later therefore announces itself to the first worker's server. Runs ask that server for new
// members, and the added member ends when that server does.

// wasAdded reports whether this member was added to a running gang. Such a member has a Nomad group of
// its own.
func (g *Gang) wasAdded() bool {
	group := g.env.Get("NOMAD_GROUP_NAME")
	return group != "" && group != g.Self.Group
}

// WaitForRelease returns when the server takes no more clients. A member that was added may have come
// after the work was over. If the first worker does not answer it for timeout, it stops its server and
// returns an error that says so.
func (s *Server) WaitForRelease(ctx context.Context, timeout time.Duration) error {
	g := s.gang
	if !g.wasAdded() || g.IsLeader() {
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
	for lastAnswer := time.Now(); ; {
		conn, err := g.dial(ctx, g.Workers[0])
		if err == nil {
			_, err = exchange(ctx, conn, protocol.KindJoin, g.Self, io.Discard, io.Discard)
			lastAnswer = time.Now()
			_ = conn.Close() // The request has had its answer, or has failed.
		}
		switch {
		case err == nil, !sleepBeforeRetry(s.stopped):
			return nil
		case !errors.Is(err, step.ErrLost), time.Since(lastAnswer) > timeout:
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
			if sleepBeforeRetry(ctx.Done()) {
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
	c.server.added.add(&peer)
	defer c.server.added.remove(&peer)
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
		peer, grown := c.server.added.firstUnknown(known)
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

// addedMembers lists the added members that have announced themselves to a server. It is safe for
// concurrent use.
type addedMembers struct {
	mu     sync.Mutex
	peers  []*gate.Peer
	joined chan struct{} // Nil while nobody has waited.
}

func (a *addedMembers) add(peer *gate.Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.peers = append(a.peers, peer)
	if a.joined != nil {
		close(a.joined)
		a.joined = nil
	}
}

func (a *addedMembers) remove(peer *gate.Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.peers = slices.DeleteFunc(a.peers, func(p *gate.Peer) bool { return p == peer })
}

// firstUnknown returns a member whose address is not in known. If there is none, it returns a channel
// that is closed when the next member joins.
func (a *addedMembers) firstUnknown(known []string) (*gate.Peer, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.peers, func(p *gate.Peer) bool { return !slices.Contains(known, address(*p)) }); i >= 0 {
		return a.peers[i], nil
	}
	if a.joined == nil {
		a.joined = make(chan struct{})
	}
	return nil, a.joined
}
