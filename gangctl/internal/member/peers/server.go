package peers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/step"
)

const handshakeTimeout = 30 * time.Second

// Server runs steps for the members of its gang, within this member's share.
type Server struct {
	gang      *Gang
	allocator *step.Allocator
	// oneRun makes the server stop at the first release. Otherwise it stops only at a final one.
	oneRun bool
	added  addedMembers
	// extension, if set, takes the connections whose first frame is from protocol.FirstExtensionKind on.
	extension Extension
	// leaving is closed to end each connection as soon as it runs no step.
	leaving chan struct{}

	mu       sync.Mutex
	listener net.Listener
	stopped  chan struct{}
	done     chan struct{}
	err      error
}

// Serve starts a server. It ends when it is released or stopped, and then lets its clients
// finish. When ctx ends, it kills their steps. While another process of this member has the
// port, it waits for its turn.
func (g *Gang) Serve(ctx context.Context, oneRun bool) (*Server, error) {
	return g.serve(ctx, oneRun, nil)
}

func (g *Gang) serve(ctx context.Context, oneRun bool, extension Extension) (*Server, error) {
	capacity, err := step.CapacityOf(g.env)
	if err != nil {
		return nil, err
	}
	s := &Server{gang: g, allocator: step.NewAllocator(capacity), oneRun: oneRun, stopped: make(chan struct{}), done: make(chan struct{})}
	s.leaving, s.extension = make(chan struct{}), extension
	if s.listener, err = s.listen(ctx); err != nil {
		return nil, err
	}
	go func() {
		defer close(s.done)
		defer s.Stop()
		defer context.AfterFunc(ctx, s.Stop)()
		s.err = s.accept(ctx)
	}()
	return s, nil
}

// listen returns nil if the port is taken.
func (s *Server) listen(ctx context.Context) (net.Listener, error) {
	var config net.ListenConfig
	own := address(s.gang.Self)
	listener, err := config.Listen(ctx, "tcp", own)
	if errors.Is(err, syscall.EADDRNOTAVAIL) { // Behind a bridge or NAT, the address is not the member's own.
		_, port, _ := net.SplitHostPort(own)
		listener, err = config.Listen(ctx, "tcp", ":"+port)
	}
	if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("serve steps: %w", err)
	}
	return listener, nil
}

// awaitPort returns nil if the server stops first.
func (s *Server) awaitPort(ctx context.Context) (listener net.Listener, err error) {
	for {
		s.mu.Lock()
		if s.listener == nil && !s.isStopped() {
			s.listener, err = s.listen(ctx)
		}
		listener = s.listener
		s.mu.Unlock()
		if listener != nil || err != nil || !sleepBeforeRetry(s.stopped) {
			return listener, err
		}
	}
}

func (s *Server) accept(ctx context.Context) error {
	listener, err := s.awaitPort(ctx)
	if listener == nil {
		return err
	}
	var sessions sync.WaitGroup
	defer sessions.Wait()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			sessions.Go(func() { s.handle(ctx, tls.Server(conn, s.gang.tls)) })
		case !sleepBeforeRetry(s.stopped): // While the server runs, errors such as too many open files are temporary.
			return nil
		}
	}
}

func (s *Server) handle(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	handshake, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if conn.HandshakeContext(handshake) == nil {
		s.dispatch(ctx, conn)
	}
}

// stop closes the port, and reports whether this call did so.
func (s *Server) stop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopped() {
		return false
	}
	close(s.stopped)
	if s.listener != nil {
		_ = s.listener.Close() // Nothing is written to a listener.
	}
	return true
}

func (s *Server) isStopped() bool {
	select {
	case <-s.stopped:
		return true
	default:
		return false
	}
}

// Stop closes the port. Clients that are connected may go on.
func (s *Server) Stop() { s.stop() }

// LeaveAtCheckpoint makes the server end once this member's checkpoint has begun and its steps have
// ended. Wait then returns step.ErrCheckpoint. It may be called once.
func (s *Server) LeaveAtCheckpoint(ctx context.Context) {
	go func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		select {
		case <-step.CheckpointOf(s.gang.env).Watch(ctx):
			close(s.leaving)
			s.Stop()
		case <-s.done:
		}
	}()
}

// Wait returns when the server has ended, and its last client has left.
func (s *Server) Wait() error {
	<-s.done
	select {
	case <-s.leaving:
		return errors.Join(s.err, step.ErrCheckpoint)
	default:
		return s.err
	}
}

// sleepBeforeRetry waits between two tries, and reports whether another should follow.
func sleepBeforeRetry(done <-chan struct{}) bool {
	select {
	case <-done:
		return false
	case <-time.After(50 * time.Millisecond):
		return true
	}
}
