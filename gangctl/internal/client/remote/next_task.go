package remote

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"caravan/gangctl/internal/report"
)

// TaskAsker asks the controller for the next tasks of a member, and knows whether a request may have arrived.
type TaskAsker struct {
	client    Client
	transport http.RoundTripper
	// unanswered counts the connections since the last task that have brought no refusal either.
	unanswered atomic.Int32
}

// TaskAsker returns one for a client that has the member's workload identity.
func (c *Client) TaskAsker() *TaskAsker {
	a := &TaskAsker{client: *c, transport: c.http.Transport}
	watched := *c.http
	watched.Transport, a.client.http = a, &watched
	return a
}

// RoundTrip implements http.RoundTripper.
func (a *TaskAsker) RoundTrip(r *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { a.unanswered.Add(1) }}
	return a.transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// NextTask makes one request to report.RouteNextTask. mayPass says that its error is no refusal by a controller.
func (a *TaskAsker) NextTask(ctx context.Context, done report.TaskDone) (next report.NextTask, mayPass bool, err error) {
	body, err := json.Marshal(done)
	if err == nil {
		err = a.client.call(ctx, http.MethodPost, report.RouteNextTask, body, &next)
	}
	if err == nil {
		a.unanswered.Store(0)
		return next, false, nil
	}
	// Any other status may come from something between here and the leader.
	var refusal *StatusError
	final := errors.As(err, &refusal) && (refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusForbidden || refusal.noRoute)
	if final {
		a.unanswered.Add(-1)
	}
	return next, !final, err
}

// MayHaveReached reports whether any request since the last answer may have been carried out.
func (a *TaskAsker) MayHaveReached() bool { return a.unanswered.Load() > 0 }
