package peers

import (
	"bufio"
	"context"
	"io"
	"net"

	"caravan/gangctl/internal/member/protocol"
	"caravan/internal/gate"
)

// Extension answers an authenticated connection that speaks another protocol in the same frames. Its reads and writes
// fail once the server's context has ended.
type Extension func(conn io.ReadWriter)

// ServeWith is Serve until a final release, for a member that also serves an extension.
func (g *Gang) ServeWith(ctx context.Context, extension Extension) (*Server, error) {
	return g.serve(ctx, false, extension)
}

func (s *Server) dispatch(ctx context.Context, conn io.ReadWriter) {
	reader := bufio.NewReader(conn)
	both := struct {
		io.Reader
		io.Writer
	}{reader, conn}
	if first, err := reader.Peek(1); err == nil && s.extension != nil && protocol.Kind(first[0]) >= protocol.FirstExtensionKind {
		s.extension(both)
	} else {
		s.serveSession(ctx, both)
	}
}

// Stopped is closed once the server has been released or stopped.
func (s *Server) Stopped() <-chan struct{} { return s.stopped }

// Dial connects to a member, for an extension. It waits for the member to serve, until ctx ends.
func (g *Gang) Dial(ctx context.Context, peer gate.Peer) (conn net.Conn, err error) {
	err = retryWhileUnreachable(ctx, func() error {
		secured, err := g.dial(ctx, peer)
		if err == nil {
			conn = secured
		}
		return err
	})
	return conn, err
}
