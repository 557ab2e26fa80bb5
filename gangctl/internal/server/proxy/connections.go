package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Nomad takes 100 connections from one address, and all of the proxy's callers would share the controller's. This
// file keeps the proxy within a budget for each address that it connects from.

const (
	// sharedBudget leaves the controller most of an address that the two share. ownBudget leaves a margin for
	// connections whose end Nomad has yet to notice.
	sharedBudget = 40
	ownBudget    = 90
	// keptForShortRequests is how many connections no stream may take.
	keptForShortRequests = 8
	// loopbackSources is how many addresses the proxy takes for a Nomad on its own machine.
	loopbackSources = 16
	// longestBlock is the longest that a blocking query waits. Nomad counts its connection until then, even
	// if the caller has left.
	longestBlock = time.Minute
	dialTimeout  = 30 * time.Second
	// idlePatience is how long a new connection waits for its turn before the idle ones are closed to make room.
	idlePatience = 50 * time.Millisecond
)

var errTooManyStreams = errors.New("Caravan's proxy has as many blocking queries and streams open as it may: " + //nolint:staticcheck // Caravan is a name.
	"try again later, and ask the operator to run gangctl doctor")

// budget says how many connections the proxy may open to Nomad, and from where.
type budget struct {
	// sources has one invalid address where the system is to choose.
	sources   []netip.Addr
	perSource int
	// shared says that Nomad counts some of them together with the controller's.
	shared bool
}

func (b budget) total() int { return len(b.sources) * b.perSource }

// newBudget works the budget out. port is the one that the proxy listens on.
func newBudget(o *Options, port uint16) budget {
	b := budget{sources: o.Serving.SourceAddresses}
	host, _ := netip.ParseAddr(o.Nomad.Hostname()) // A name gives an address that is not on loopback.
	// Linux has all of 127.0.0.0/8 without any set-up. The port keeps two proxies of one machine apart.
	if b.sources == nil && runtime.GOOS == "linux" && (host.Is4() && host.IsLoopback() || o.Nomad.Hostname() == "localhost") {
		for i := range byte(loopbackSources) {
			b.sources = append(b.sources, netip.AddrFrom4([4]byte{127, byte(port >> 8), byte(port), i + 1}))
		}
	}
	b.shared = o.SameAgent && (b.sources == nil || len(o.Serving.SourceAddresses) > 0 && slices.Contains(b.sources, defaultSource(o.Nomad)))
	if b.sources == nil {
		b.sources = []netip.Addr{{}}
	}
	b.perSource = cmp.Or(o.Serving.MaxConnections, ownBudget)
	if b.shared {
		b.perSource = cmp.Or(o.Serving.MaxConnections, sharedBudget)
	}
	return b
}

// defaultSource returns the address from which the system connects to a host, or the invalid one. It sends nothing.
func defaultSource(target *url.URL) netip.Addr {
	conn, err := net.DialTimeout("udp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "80")), dialTimeout)
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

// checkSources fails if this machine lacks one of some addresses.
func checkSources(sources []netip.Addr) error {
	for _, source := range sources {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 0)))
		if err != nil {
			return fmt.Errorf("source_addresses: %s is not an address of this machine: %w", source, err)
		}
		_ = conn.Close() // Nothing was sent.
	}
	return nil
}

// connections sends requests to Nomad within a budget. A short request waits for a connection, and a stream for which
// there is none is refused.
type connections struct {
	budget    budget
	transport *http.Transport
	// free has a source address for each connection that may still be opened, and streams an item for each open stream.
	free    chan netip.Addr
	streams chan struct{}
	refused atomic.Uint64
}

func newConnections(b budget, secure *tls.Config) *connections {
	c := &connections{budget: b, free: make(chan netip.Addr, b.total()), streams: make(chan struct{}, b.total()-keptForShortRequests)}
	for i := range b.total() {
		c.free <- b.sources[i%len(b.sources)]
	}
	// It has no Proxy, so that requests and their tokens go to Nomad and nowhere else.
	c.transport = &http.Transport{
		DialContext: c.dial, TLSClientConfig: secure, TLSHandshakeTimeout: dialTimeout, DisableCompression: true,
		MaxConnsPerHost: b.total(), MaxIdleConnsPerHost: 2 * keptForShortRequests, IdleConnTimeout: longestBlock,
	}
	return c
}

// takeSource waits until a connection may be opened, and returns the address to open it from.
func (c *connections) takeSource(ctx context.Context) (netip.Addr, error) {
	for {
		select {
		case source := <-c.free:
			return source, nil
		case <-time.After(idlePatience):
			// The transport keeps the connections of websockets apart from the rest. So idle connections
			// of one kind can use up the budget, and be of no use to a request of the other.
			c.transport.CloseIdleConnections()
		case <-ctx.Done():
			return netip.Addr{}, fmt.Errorf("wait for one of %d connections: %w", c.budget.total(), ctx.Err())
		}
	}
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	source, err := c.takeSource(ctx)
	if err != nil {
		return nil, err
	}
	release := sync.OnceFunc(func() { c.free <- source })
	var dialer net.Dialer
	if source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(source, 0))
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		release()
		return nil, err
	}
	return &countedConn{conn, release}, nil
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// openStream counts a request among the streams until the caller calls done.
func (c *connections) openStream() (done func(), err error) {
	select {
	case c.streams <- struct{}{}:
		return func() { <-c.streams }, nil
	default:
		c.refused.Add(1)
		return nil, errTooManyStreams
	}
}

// isStream reports whether a request's answer goes on until one side ends it.
func isStream(r *http.Request) bool {
	return r.Header.Get("Upgrade") != "" || slices.ContainsFunc(
		[]string{"/v1/event/stream", "/v1/agent/monitor", "/v1/client/fs/logs/", "/v1/client/fs/stream/"},
		func(route string) bool { return strings.Contains(r.URL.Path, route) })
}

// isBlocking reports whether a request is a blocking query. Every index in Nomad is at least 1.
func isBlocking(query url.Values) bool {
	return !slices.Contains([]string{"", "0"}, query.Get("index"))
}

// RoundTrip implements http.RoundTripper.
func (c *connections) RoundTrip(r *http.Request) (*http.Response, error) {
	query := r.URL.Query()
	if !isBlocking(query) {
		return c.transport.RoundTrip(r)
	}
	// Nomad doesn't notice that the caller of a blocking query has left. So the query runs on here too
	// until Nomad begins its answer, and the two counts of connections agree.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	overdue := time.AfterFunc(2*longestBlock, cancel)
	defer overdue.Stop()
	detached := r.Clone(ctx)
	if wait, err := time.ParseDuration(cmp.Or(query.Get("wait"), "0")); err == nil && (wait <= 0 || wait > longestBlock) {
		query.Set("wait", longestBlock.String())
		detached.URL.RawQuery = query.Encode()
	}
	response, err := c.transport.RoundTrip(detached)
	// From here on a caller who leaves ends the answer, which matters for a stream of events from an index.
	context.AfterFunc(r.Context(), cancel)
	return response, err
}
