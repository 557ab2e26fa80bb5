package peers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// killWait is how long a member may take to end a step.
const killWait = 10 * time.Second

// Link runs one step at a time on a member. It connects when first used. An error that wraps
// step.ErrLost means that the connection failed. Any other means that the request did.
type Link struct {
	gang    *Gang
	peer    gate.Peer
	request protocol.Open

	mu       sync.Mutex
	conn     *tls.Conn
	capacity step.Capacity
}

// Link returns a link to a member, for the steps of a request.
func (g *Gang) Link(peer gate.Peer, open protocol.Open) *Link {
	return &Link{gang: g, peer: peer, request: open}
}

func asLost(err error) error { return fmt.Errorf("%w: %w", step.ErrLost, err) }

func (g *Gang) dial(ctx context.Context, peer gate.Peer) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: g.tls}).DialContext(ctx, "tcp", address(peer))
	if err != nil {
		return nil, asLost(err)
	}
	return conn.(*tls.Conn), nil
}

// exchange sends a request, copies any output, and returns the answer. If ctx ends, it closes
// its half of the connection, and waits for the member to close the other.
func exchange(ctx context.Context, conn *tls.Conn, kind protocol.Kind, request any, stdout, stderr io.Writer) (protocol.Frame, error) {
	hangUp := func() {
		_ = conn.SetReadDeadline(time.Now().Add(killWait)) // A broken connection ends the read as well.
		_ = conn.CloseWrite()
	}
	defer context.AfterFunc(ctx, hangUp)()
	if err := protocol.NewWriter(conn).Encode(kind, request); err != nil {
		return protocol.Frame{}, asLost(err)
	}
	for {
		frame, err := protocol.Read(conn)
		switch {
		case err != nil:
			return frame, asLost(err)
		case frame.Kind == protocol.KindError:
			return frame, errors.New(string(frame.Payload))
		case frame.Kind == protocol.KindStdout:
			_, err = stdout.Write(frame.Payload)
		case frame.Kind == protocol.KindStderr:
			_, err = stderr.Write(frame.Payload)
		default:
			return frame, nil
		}
		if err != nil {
			hangUp()
			_, _ = io.Copy(io.Discard, conn) // This waits for the member to close its half.
			return frame, err
		}
	}
}

// retryWhileUnreachable repeats try while it can't reach the member, until ctx ends.
func retryWhileUnreachable(ctx context.Context, try func() error) error {
	err := try()
	for errors.Is(err, step.ErrLost) && sleepBeforeRetry(ctx.Done()) {
		if next := try(); ctx.Err() == nil || next == nil {
			err = next
		}
	}
	return err
}

// Connect waits for the member to serve, until ctx ends, and returns its capacity.
func (l *Link) Connect(ctx context.Context) (step.Capacity, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := retryWhileUnreachable(ctx, func() error { return l.connect(ctx) })
	return l.capacity, err
}

func (l *Link) connect(ctx context.Context) error {
	conn, err := l.gang.dial(ctx, l.peer)
	if err != nil {
		return err
	}
	answer, err := exchange(ctx, conn, protocol.KindOpen, l.request, io.Discard, io.Discard)
	if err == nil {
		err = answer.Decode(protocol.KindCapacity, &l.capacity)
	}
	if err != nil {
		_ = conn.Close() // The first error says more.
		return err
	}
	l.conn = conn
	return nil
}

func (l *Link) send(ctx context.Context, kind protocol.Kind, send any, stdout, stderr io.Writer) (answer protocol.Frame, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		// The port is closed for a moment when one server of the member takes over from another.
		limited, cancel := context.WithTimeout(ctx, killWait)
		err = retryWhileUnreachable(limited, func() error { return l.connect(ctx) })
		cancel()
	}
	if err == nil {
		answer, err = exchange(ctx, l.conn, kind, send, stdout, stderr)
	}
	if err != nil {
		l.disconnect()
	}
	return answer, err
}

// Run runs a step on the member, as step.Runner.Run does on this machine.
func (l *Link) Run(ctx context.Context, spec step.Spec, stdout, stderr io.Writer) (result step.Result, err error) {
	run := protocol.Run{Command: []byte(spec.Command), Seq: spec.Seq, Slot: spec.Slot, Timeout: spec.Timeout, Resumable: spec.Resumable}
	answer, err := l.send(ctx, protocol.KindRun, run, stdout, stderr)
	switch {
	case err != nil:
		return result, err
	case answer.Kind == protocol.KindFull:
		return result, step.ErrFull
	case answer.Kind == protocol.KindCheckpoint:
		return result, step.ErrCheckpoint
	}
	err = answer.Decode(protocol.KindResult, &result)
	return result, err
}

// AwaitRoom returns when a step would fit on the member.
func (l *Link) AwaitRoom(ctx context.Context) error {
	_, err := l.send(ctx, protocol.KindAwait, nil, io.Discard, io.Discard)
	return err
}

// Close waits for the call in progress, if any, and disconnects.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disconnect()
}

func (l *Link) disconnect() {
	if l.conn != nil {
		_ = l.conn.Close() // Every request has had its answer, or has failed.
		l.conn = nil
	}
}
