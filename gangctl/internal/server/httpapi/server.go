// Package httpapi is the controller's HTTP API. It shows a caller only what their own Nomad token
// may read.
package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/report"
)

const forwardedHeader = "X-Caravan-Forwarded"

// Server has what the routes need.
type Server struct {
	// Anonymous is a client of Nomad without a token.
	Anonymous *api.Client
	// Leading returns the controller of the current term, or nil.
	Leading func() *loop.Controller
	// Shared has the answers that callers share.
	Shared *query.Shared
	// LeaderAddress says where to send requests while Leading is nil, and Transport sends them.
	LeaderAddress func(context.Context) (string, error)
	Transport     http.RoundTripper
	Health        func(context.Context) report.Health
	// Controllers returns the addresses of all controllers.
	Controllers func(context.Context) []string
	// Loopback says that the API listens only on loopback. Requests for any other host name than those of
	// the dashboard's origins are then refused, since a web page could have sent them.
	Loopback                   bool
	Metrics, GPUUse, Dashboard http.Handler
	History                    History
	// DashboardConfig returns the present settings.
	DashboardConfig func() config.Dashboard
	Rerun           Rerunner

	authorizer *authorizer
}

// Handler returns the routes.
func (s *Server) Handler() http.Handler {
	s.authorizer = &authorizer{
		anonymous: s.Anonymous, granted: map[grant]time.Time{},
		connections: semaphore.NewWeighted(maxConnections), logConnections: semaphore.NewWeighted(maxLogConnections),
	}
	mux := http.NewServeMux()
	for pattern, route := range map[string]route{
		"GET " + report.RouteJobs:     s.jobs,
		"GET " + report.RouteJob:      s.job,
		"GET " + report.RouteProgress: s.progress,
		"POST " + report.RouteUpdate:  s.update,
		"POST " + report.RoutePlan:    s.plan,
		"GET " + report.RouteGPUs:     s.gpus,
		"GET " + report.RouteQueues:   s.queues,
		"GET " + report.RouteWalltime: s.checkWalltime,
		"GET " + report.RouteUsage:    s.usage,
		"GET " + report.RouteViewer:   s.viewer,
		"GET " + report.RouteOutput:   s.output,
	} {
		mux.Handle(pattern, s.onLeader(route))
	}
	s.addOwnerRoutes(mux)
	s.addTaskRoutes(mux)
	s.addHistoryRoutes(mux)
	s.addReservationRoutes(mux)
	s.addSlurmRoutes(mux)
	mux.HandleFunc("GET "+report.RouteHealth, s.health)
	mux.Handle("GET "+report.RouteMetrics, s.Metrics)
	mux.Handle("GET /metrics", s.Metrics)
	mux.HandleFunc("GET "+report.RouteGPUUse, func(w http.ResponseWriter, r *http.Request) {
		if err := s.authorizer.mayReadNodes(r); err != nil {
			sendError(w, s.blameUnknownToken(r, err))
			return
		}
		s.GPUUse.ServeHTTP(w, r)
	})
	mux.Handle("/", s.Dashboard)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if err := s.refuseOtherSites(r); err != nil {
			sendError(w, err)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), report.RequestTimeout)
		defer cancel()
		mux.ServeHTTP(w, r.WithContext(ctx))
	})
}

// route answers a request on the leader. It returns the value to send as JSON.
type route func(*loop.Controller, *http.Request) (any, error)

func (s *Server) onLeader(serve route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leading := s.Leading()
		if leading == nil {
			s.forward(w, r)
			return
		}
		if err := s.checkActions(leading, r); err != nil {
			sendError(w, err)
			return
		}
		body, err := serve(leading, r)
		switch file, isFile := body.(csvFile); {
		case err != nil:
			sendError(w, s.blameUnknownToken(r, err))
		case isFile:
			sendCSV(w, file)
		default:
			sendJSON(w, http.StatusOK, body)
		}
	})
}

func (s *Server) forward(w http.ResponseWriter, r *http.Request) {
	unreachable := func(w http.ResponseWriter, _ *http.Request, err error) {
		sendError(w, errorf(http.StatusServiceUnavailable, "no controller leads just now, or this one can't reach it: %v", err))
	}
	address, err := s.LeaderAddress(r.Context())
	target, errParse := url.Parse(address)
	if err := errors.Join(err, errParse); err != nil {
		unreachable(w, r, err)
		return
	}
	if address == "" || r.Header.Get(forwardedHeader) != "" {
		sendError(w, errorf(http.StatusServiceUnavailable, "no controller leads just now"))
		return
	}
	proxy := httputil.ReverseProxy{Transport: s.Transport, ErrorHandler: unreachable, Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(target)
		p.Out.Header.Set(forwardedHeader, "1")
		vouchForOrigin(p.Out)
	}}
	proxy.ServeHTTP(w, r)
}

func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	health, status := s.Health(r.Context()), http.StatusOK
	if !health.OK {
		status = http.StatusServiceUnavailable
	}
	sendJSON(w, status, health)
}
