package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
)

// testPatience bounds a wait for something that should happen at once. It is shorter than dialTimeout.
const testPatience = 20 * time.Second

// passThroughRig is a proxy with ten connections, two of them for streams, in front of a stand-in for Nomad.
type passThroughRig struct {
	*Proxy
	t            *testing.T
	front, nomad *httptest.Server
}

func newPassThroughRig(t *testing.T, nomad http.HandlerFunc) *passThroughRig {
	rig := &passThroughRig{t: t, nomad: httptest.NewServer(nomad)}
	t.Cleanup(rig.nomad.Close)
	target, err := url.Parse(rig.nomad.URL)
	require.NoError(t, err)
	rig.Proxy, err = New(Options{
		Serving: config.ProxyServing{SourceAddresses: []netip.Addr{netip.MustParseAddr("127.0.0.1")}, MaxConnections: 10, MaxBody: 1 << 10},
		Nomad:   target, Config: config.Default, Log: hclog.NewNullLogger(),
		Regions: func(context.Context) (string, string, error) { return "global", "global", nil },
	})
	require.NoError(t, err)
	rig.front = httptest.NewServer(rig.Proxy)
	t.Cleanup(rig.front.Close)
	return rig
}

// get returns the status and the body of an answer, or 0 and the error. headers are pairs of a name and a value.
func (rig *passThroughRig) get(ctx context.Context, path string, headers ...string) (int, string) {
	ctx, cancel := context.WithTimeout(ctx, testPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rig.front.URL+path, nil)
	if err != nil {
		return 0, err.Error()
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := rig.front.Client().Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

func (rig *passThroughRig) waitStreams(count int) {
	require.Eventually(rig.t, func() bool { return rig.Health().Streams == count }, testPatience, time.Millisecond)
}

var websocketHeaders = []string{"Connection", "Upgrade", "Upgrade", "websocket"}

func TestTheBudgetOfConnections(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127.0.0.0/8")
	}
	const remote, local = "http://nomad.invalid:4646", "http://127.0.0.1:4646"
	for name, c := range map[string]struct {
		nomad      string
		otherAgent bool
		sources    []string
		most       int
		total      int
		shared     bool
	}{
		"loopback":                       {nomad: local, total: 16 * 90},
		"localhost":                      {nomad: "http://localhost:4646", total: 16 * 90},
		"IPv6 loopback":                  {nomad: "http://[::1]:4646", total: 40, shared: true},
		"another machine":                {nomad: remote, total: 40, shared: true},
		"a raised limit":                 {nomad: remote, most: 400, total: 400, shared: true},
		"an agent of its own":            {nomad: remote, otherAgent: true, total: 90},
		"addresses of its own":           {nomad: local, sources: []string{"127.0.0.2", "127.0.0.3"}, total: 180},
		"the controller's among its own": {nomad: local, sources: []string{"127.0.0.2", "127.0.0.1"}, total: 80, shared: true},
	} {
		target, err := url.Parse(c.nomad)
		require.NoError(t, err)
		o := Options{Nomad: target, SameAgent: !c.otherAgent, Serving: config.ProxyServing{MaxConnections: c.most}}
		for _, source := range c.sources {
			o.Serving.SourceAddresses = append(o.Serving.SourceAddresses, netip.MustParseAddr(source))
		}
		got := newBudget(&o, 4645)
		assert.Equal(t, c.total, got.total(), name)
		assert.Equal(t, c.shared, got.shared, name)
	}

	target, err := url.Parse(local)
	require.NoError(t, err)
	first, second := newBudget(&Options{Nomad: target}, 4645), newBudget(&Options{Nomad: target}, 4644)
	for _, source := range first.sources {
		assert.NotContains(t, second.sources, source, "two proxies of one machine have different addresses")
	}
}

func TestShortRequestsWaitForAConnection(t *testing.T) {
	arrived, release := make(chan struct{}, 50), make(chan struct{})
	rig := newPassThroughRig(t, func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-release
	})
	var callers sync.WaitGroup
	for range cap(arrived) {
		callers.Go(func() {
			status, body := rig.get(t.Context(), "/v1/nodes")
			assert.Equal(t, http.StatusOK, status, body)
		})
	}
	for range 10 {
		<-arrived
	}
	assert.Never(t, func() bool { return len(arrived) > 0 }, 200*time.Millisecond, time.Millisecond, "an eleventh connection was opened")
	close(release)
	callers.Wait()
	assert.Zero(t, rig.Health().RefusedStreams)
}

func TestABlockingQueryIsCountedUntilNomadAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		path    string
		headers []string
	}{
		"a plain one":                {path: "/v1/nodes?index=7"},
		"one that asks to upgrade":   {path: "/v1/nodes?index=7", headers: websocketHeaders},
		"one named like some stream": {path: "/v1/var/v1/event/stream?index=7"},
	} {
		t.Run(name, func(t *testing.T) {
			arrived, answer := make(chan struct{}, 3), make(chan struct{})
			rig := newPassThroughRig(t, func(http.ResponseWriter, *http.Request) {
				arrived <- struct{}{}
				<-answer
			})
			release := sync.OnceFunc(func() { close(answer) })
			defer release()
			for range 2 {
				ctx, leave := context.WithCancel(t.Context())
				go func() { <-arrived; leave() }()
				status, _ := rig.get(ctx, c.path, c.headers...)
				require.Zero(t, status)
			}
			require.Never(t, func() bool { return rig.Health().Streams < 2 }, 200*time.Millisecond, time.Millisecond)
			status, body := rig.get(t.Context(), c.path)
			assert.Equal(t, http.StatusTooManyRequests, status)
			assert.Equal(t, errTooManyStreams.Error(), body)
			assert.EqualValues(t, 1, rig.Health().RefusedStreams)
			release()
			rig.waitStreams(0)
		})
	}
}

func TestAStreamEndsWhenItsCallerLeaves(t *testing.T) {
	for _, path := range []string{"/v1/event/stream", "/v1/event/stream?index=7"} {
		ended := make(chan struct{})
		rig := newPassThroughRig(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "{}")
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
			close(ended)
		})
		response, err := rig.front.Client().Get(rig.front.URL + path)
		require.NoError(t, err)
		_, err = io.ReadFull(response.Body, make([]byte, 2))
		require.NoError(t, err, "what Nomad has sent arrives before the end")
		assert.Equal(t, 1, rig.Health().Streams)
		require.NoError(t, response.Body.Close())
		rig.waitStreams(0)
		<-ended
	}
}

func TestABlockingQueryWaitsAMinuteAtMost(t *testing.T) {
	rig := newPassThroughRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Query().Get("wait")) })
	for query, want := range map[string]string{
		"index=7": "1m0s", "index=7&wait=5m": "1m0s", "index=7&wait=0s": "1m0s", "index=7&wait=5s": "5s",
		"index=7&wait=soon": "soon", "index=0&wait=5m": "5m", "": "",
	} {
		_, got := rig.get(t.Context(), "/v1/nodes?"+query)
		assert.Equal(t, want, got, query)
	}
}

// Go keeps the idle connections of upgrades apart from the others, so neither kind can reuse the other's.
func TestIdleConnectionsGiveWayToAWebsocket(t *testing.T) {
	var allArrived sync.WaitGroup
	allArrived.Add(10)
	rig := newPassThroughRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		allArrived.Done()
		allArrived.Wait()
	})
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() { rig.get(t.Context(), "/v1/nodes") })
	}
	callers.Wait()
	status, body := rig.get(t.Context(), "/v1/nodes", websocketHeaders...)
	assert.Equal(t, http.StatusForbidden, status, body)
}

func TestFailedConnectionsAreGivenBack(t *testing.T) {
	rig := newPassThroughRig(t, func(http.ResponseWriter, *http.Request) {})
	rig.nomad.Close()
	for range 25 {
		status, body := rig.get(t.Context(), "/v1/nodes?index=7")
		require.Equal(t, http.StatusBadGateway, status, body)
		assert.NotContains(t, body, strings.TrimPrefix(rig.nomad.URL, "http://"), "the caller isn't told where Nomad is")
		rig.waitStreams(0)
	}
}

func TestOnlyAPageOfTheProxyCountsAsOneOfNomads(t *testing.T) {
	rig := newPassThroughRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Origin")) })
	for origin, want := range map[string]string{rig.front.URL: rig.nomad.URL, "http://other.invalid": "http://other.invalid"} {
		_, got := rig.get(t.Context(), "/v1/nodes", append([]string{"Origin", origin}, websocketHeaders...)...)
		assert.Equal(t, want, got)
	}
}

func TestUnfinishedBodiesTakeBoundedMemory(t *testing.T) {
	rig := newPassThroughRig(t, func(http.ResponseWriter, *http.Request) {})
	put := func() int {
		response, err := rig.front.Client().Post(rig.front.URL+"/v1/var/a", "", strings.NewReader(strings.Repeat("x", 1000)))
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	var slow []net.Conn
	for range bodiesAtOnce {
		conn, err := net.Dial("tcp", rig.front.Listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = fmt.Fprint(conn, "PUT /v1/var/a HTTP/1.1\r\nHost: proxy\r\nContent-Length: 1024\r\n\r\n", strings.Repeat("x", 1023))
		require.NoError(t, err)
		slow = append(slow, conn)
	}
	require.Eventually(t, func() bool { return rig.bodyBytes.Load() == bodiesAtOnce*1023 }, testPatience, time.Millisecond)
	assert.Equal(t, http.StatusServiceUnavailable, put())
	status, _ := rig.get(t.Context(), "/v1/nodes")
	assert.Equal(t, http.StatusOK, status, "slow callers hold no connection to Nomad")

	for _, conn := range slow {
		require.NoError(t, conn.Close())
	}
	require.Eventually(t, func() bool { return rig.bodyBytes.Load() == 0 }, testPatience, time.Millisecond)
	assert.Equal(t, http.StatusOK, put())
}
