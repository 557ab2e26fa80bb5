// Package proxy stands in front of Nomad's HTTP API, so that the stock nomad command works on gangs. It adds the
// hold to submissions, shows jobs as their users wrote them, and keeps an evaluation pending until its gang runs.
//
// It stores nothing, so any controller's proxy can answer any request. All that it asks of Nomad or of the leader for
// a caller, it asks with that caller's token. routes.go lists what it handles; everything else passes through.
package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/golang-lru/v2/expirable"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const (
	// bodyTimeout is how long a caller may take to send a request's body.
	bodyTimeout = 2 * time.Minute
	// bodiesAtOnce is how many bodies of the largest size the proxy keeps in memory. It reads a body before Nomad
	// has seen the token, so without a bound anybody could make the controller run out of memory.
	bodiesAtOnce = 32
)

var errTooManyBodies = errors.New("too many bodies are in memory")

// remembered is the most evaluations, and the most plain jobs, that the proxy keeps in mind. Views are whole jobs, so it keeps fewer.
const remembered, rememberedViews = 20000, 128

// Options say how to run a proxy.
type Options struct {
	Serving config.ProxyServing
	// Address is the URL at which the proxy listens, and Port its port.
	Address string
	Port    uint16
	// Nomad is the agent to forward to, and TLS says how to reach it. SameAgent says that the controller uses it too.
	Nomad     *url.URL
	TLS       *tls.Config
	SameAgent bool
	// Regions returns the region of that agent, and the one that the controller schedules.
	Regions func(context.Context) (agent, scheduled string, err error)
	// Config returns the controller's config as it is now.
	Config func() *config.Config
	// Controller is the controller's HTTP API, which a standby forwards to the leader.
	Controller http.Handler
	Log        hclog.Logger
}

// Proxy is an http.Handler.
type Proxy struct {
	options     Options
	connections *connections
	passThrough *httputil.ReverseProxy
	// followed is by the ID of an evaluation. plainJobs has the jobs that were lately found to have no hold.
	followed  *expirable.LRU[string, followed]
	plainJobs *expirable.LRU[jobspec.Key, struct{}]
	jobViews  *expirable.LRU[viewKey, jobView]
	// bodyBytes is the size of the bodies of all requests in progress.
	bodyBytes atomic.Int64
}

// New returns a proxy.
func New(o Options) (*Proxy, error) {
	if err := checkSources(o.Serving.SourceAddresses); err != nil {
		return nil, err
	}
	p := &Proxy{options: o, connections: newConnections(newBudget(&o, o.Port), o.TLS)}
	p.followed = expirable.NewLRU[string, followed](remembered, nil, time.Hour)
	p.plainJobs = expirable.NewLRU[jobspec.Key, struct{}](remembered, nil, plainFor)
	p.jobViews = expirable.NewLRU[viewKey, jobView](rememberedViews, nil, time.Minute)
	p.passThrough = &httputil.ReverseProxy{
		Rewrite: p.address, Transport: p.connections, BufferPool: new(buffers),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { p.failure(r, err).send(w, r) },
		ErrorLog:     o.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	return p, nil
}

// Health describes the proxy.
func (p *Proxy) Health() *report.ProxyHealth {
	c := p.connections
	return &report.ProxyHealth{
		Address: p.options.Address, MaxConnections: c.budget.perSource, SharesAddress: c.budget.shared,
		Streams: len(c.streams), MaxStreams: cap(c.streams), RefusedStreams: c.refused.Load(),
	}
}

// address sends a request to the configured Nomad, whichever host it names.
func (p *Proxy) address(r *httputil.ProxyRequest) {
	r.SetURL(p.options.Nomad)
	r.SetXForwarded()
	r.Out.Header.Set(report.CallerHeader, report.CallerAgent)
	// Nomad opens a websocket only for a page of its own host. A page of the proxy's host is one of Nomad's.
	if origin, err := url.Parse(r.In.Header.Get("Origin")); err == nil && origin.Host == r.In.Host && r.In.Header.Get("Upgrade") != "" {
		r.Out.Header.Set("Origin", p.options.Nomad.Scheme+"://"+p.options.Nomad.Host)
	}
}

// ServeHTTP implements http.Handler.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(report.CallerHeader) == report.CallerAgent {
		refusal(http.StatusMisdirectedRequest, "this is Caravan's proxy, and gangctl agent needs Nomad's own address").send(w, r)
		return
	}
	counted := &countedBody{ReadCloser: r.Body, proxy: p}
	defer counted.release()
	body, refused := p.readBody(w, r, counted)
	if refused != nil {
		refused.send(w, r)
		return
	}
	if isStream(r) || isBlocking(r.URL.Query()) {
		done, err := p.connections.openStream()
		if err != nil {
			refusal(http.StatusTooManyRequests, "%v", err).send(w, r)
			return
		}
		defer done()
	}
	switch handled, err := p.handle(r, body); {
	case err != nil:
		p.failure(r, err).send(w, r)
	case handled != nil:
		handled.send(w, r)
	default:
		p.passThrough.ServeHTTP(w, r)
	}
}

// readBody reads a request's whole body, so that a slow caller takes no connection to Nomad, and leaves a copy in the request.
func (p *Proxy) readBody(w http.ResponseWriter, r *http.Request, from io.ReadCloser) (body []byte, refused *answer) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	limit := p.options.Serving.MaxBody
	tooLarge := refusal(http.StatusRequestEntityTooLarge, "the request is larger than %s, the max_body of Caravan's proxy", humanize.IBytes(uint64(limit)))
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	// A writer that has no deadlines has no connection to protect either.
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, from, limit))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, tooLarge
	case errors.Is(err, errTooManyBodies):
		return nil, refusal(http.StatusServiceUnavailable, "Caravan's proxy is reading too many large requests: try again later")
	case err != nil:
		return nil, refusal(http.StatusBadRequest, "read the request: %v", err)
	}
	_ = deadlines.SetReadDeadline(time.Time{})
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return body, nil
}

// countedBody adds what is read of a request's body to the proxy's bodyBytes, until release is called.
type countedBody struct {
	io.ReadCloser
	proxy *Proxy
	read  int64
}

func (b *countedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.read += int64(n)
	if b.proxy.bodyBytes.Add(int64(n)) > bodiesAtOnce*b.proxy.options.Serving.MaxBody {
		return n, errTooManyBodies
	}
	return n, err
}

func (b *countedBody) release() { b.proxy.bodyBytes.Add(-b.read) }

// failure returns the answer for an error. The cause of one that is no answer goes only to the log, since Nomad has
// not yet said that the caller may know anything.
func (p *Proxy) failure(r *http.Request, err error) *answer {
	if refused, isAnswer := errors.AsType[*answer](err); isAnswer {
		return refused
	}
	if r.Context().Err() == nil {
		p.options.Log.Warn("a request got no answer from Nomad", "error", err)
	}
	return refusal(http.StatusBadGateway, "Caravan's proxy got no answer from Nomad: the controller's log has the cause")
}

func refusal(status int, format string, args ...any) *answer {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}}
	return &answer{status: status, header: header, body: fmt.Appendf(nil, format, args...)}
}

// buffers is an httputil.BufferPool.
type buffers struct{ pool sync.Pool }

type buffer [32 << 10]byte

func (b *buffers) Get() []byte {
	if used, found := b.pool.Get().(*buffer); found {
		return used[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
