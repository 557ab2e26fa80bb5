package peers

import (
	"context"
	"errors"
	"fmt"
	"io"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

// session answers the requests of one authenticated connection.
type session struct {
	server *Server
	out    *protocol.Writer
	runner *step.Runner // Nil before the Open.
}

// serveSession answers the requests of one connection. It returns when either end has left and no step
// of the connection is running.
func (s *Server) serveSession(serving context.Context, conn io.ReadWriter) {
	ctx, cancel := context.WithCancel(serving)
	defer cancel()
	requests := make(chan protocol.Frame)
	go func() {
		defer close(requests)
		defer cancel()
		for {
			frame, err := protocol.Read(conn)
			if err != nil {
				return
			}
			select {
			case requests <- frame:
			case <-ctx.Done():
				return
			}
		}
	}()
	c := session{server: s, out: protocol.NewWriter(conn)}
	for {
		frame, ok := protocol.Frame{}, false
		select {
		case frame, ok = <-requests:
		case <-s.leaving:
		}
		if !ok {
			return
		}
		if err := c.answer(ctx, frame); err != nil {
			if ctx.Err() == nil {
				_ = c.out.Send(protocol.KindError, []byte(err.Error())) // The connection closes either way.
			}
			return
		}
	}
}

func (c *session) answer(ctx context.Context, frame protocol.Frame) error {
	switch {
	case frame.Kind == protocol.KindRelease:
		return c.release(frame)
	case frame.Kind == protocol.KindJoin:
		return c.join(ctx, frame)
	case frame.Kind == protocol.KindWatch:
		return c.watch(ctx, frame)
	case c.runner == nil:
		return c.open(frame)
	case frame.Kind == protocol.KindAwait:
		if err := c.runner.AwaitRoom(ctx); err != nil {
			return err
		}
		return c.out.Send(protocol.KindOK, nil)
	}
	return c.run(ctx, frame)
}

// release closes the port before it answers, so that the client's next run meets the next server.
func (c *session) release(frame protocol.Frame) error {
	var release protocol.Release
	if err := frame.Decode(protocol.KindRelease, &release); err != nil {
		return err
	}
	if (c.server.oneRun || release.Final) && !c.server.stop() {
		return errors.New("another run has released this server")
	}
	return c.out.Send(protocol.KindOK, nil)
}

func (c *session) open(frame protocol.Frame) error {
	var open protocol.Open
	if err := frame.Decode(protocol.KindOpen, &open); err != nil {
		return err
	}
	if err := open.Check(); err != nil {
		return err
	}
	env, dir, err := c.server.gang.localize(open)
	if err != nil {
		return err
	}
	c.runner = step.NewRunner(c.server.allocator, open.Need, env, dir)
	return c.out.Encode(protocol.KindCapacity, c.server.allocator.Capacity())
}

func (c *session) run(ctx context.Context, frame protocol.Frame) error {
	var run protocol.Run
	if err := frame.Decode(protocol.KindRun, &run); err != nil {
		return err
	}
	spec := step.Spec{Command: string(run.Command), Seq: run.Seq, Slot: run.Slot, Timeout: run.Timeout, Resumable: run.Resumable}
	result, err := c.runner.Run(ctx, spec, c.out.Stream(protocol.KindStdout), c.out.Stream(protocol.KindStderr))
	switch {
	case errors.Is(err, step.ErrFull):
		return c.out.Send(protocol.KindFull, nil)
	case errors.Is(err, step.ErrCheckpoint):
		return c.out.Send(protocol.KindCheckpoint, nil)
	case err != nil:
		return fmt.Errorf("run it: %w", err)
	}
	return c.out.Encode(protocol.KindResult, result)
}
