package proxy

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// How long a caller is kept waiting for the leader, which may be hung or far behind.
const (
	// briefPatience is for an answer that is good enough without it.
	briefPatience = time.Second
	longPatience  = 5 * time.Second
)

// askController makes a request to the leader's HTTP API with the caller's token.
func (c *call) askController(patience time.Duration, method, path string, body []byte, out any) error {
	// The request's own context would make a standby's forwarding abort the caller's connection on an error.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer context.AfterFunc(c.request.Context(), cancel)()
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for _, name := range []string{report.TokenHeader, "Authorization", report.LoginHeader} {
		if value := c.request.Header.Get(name); value != "" {
			request.Header.Set(name, value)
		}
	}
	c.addBodyToken(request.Header)
	recorded := &recorder{answer{status: http.StatusOK, header: http.Header{}}}
	c.options.Controller.ServeHTTP(recorded, request)
	switch {
	case recorded.ok():
		return recorded.decode(out)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return &recorded.answer
}

// progress asks the leader how far a job has come since a Raft index.
func (c *call) progress(key jobspec.Key, index uint64, patience time.Duration) (*report.Progress, error) {
	query := url.Values{"namespace": {key.Namespace}, "id": {key.ID}, "index": {strconv.FormatUint(index, 10)}}
	var progress report.Progress
	if err := c.askController(patience, http.MethodGet, report.RouteProgress+"?"+query.Encode(), nil, &progress); err != nil {
		return nil, err
	}
	return &progress, nil
}

// identify tells the leader whose token the caller's is, before a job is registered with it. If the leader can't
// be told, the job belongs to the token's accessor until it is.
func (c *call) identify() (caller report.Identity) {
	if err := c.askController(briefPatience, http.MethodPost, report.RouteIdentity, nil, &caller); err != nil {
		c.options.Log.Debug("could not tell the leader who submits a job", "error", err)
	}
	return caller
}

// tellAhead tells the leader, by one of its routes for that, that the caller is about to stop or scale a job. If it
// can't be told, the change is by nobody.
func (c *call) tellAhead(route string, key jobspec.Key) {
	// The leader may first have to catch up with the job, and then writes its record.
	const patience = 3 * time.Second
	query := url.Values{"namespace": {key.Namespace}, "id": {key.ID}}
	if err := c.askController(patience, http.MethodPost, route+"?"+query.Encode(), nil, new(struct{})); err != nil {
		c.options.Log.Debug("could not tell the leader who changes a job", "error", err)
	}
}

// currentProgress returns the progress of a job's latest version. That is empty if the leader can't tell.
func (c *call) currentProgress(job *jobspec.Job) report.Progress {
	progress, err := c.progress(job.Key, job.Index, briefPatience)
	if err != nil || !progress.Seen {
		return report.Progress{}
	}
	return *progress
}

// forecast asks the leader what would become of a held job.
func (c *call) forecast(held *jobspec.Job) (plan report.Plan, err error) {
	err = c.askController(report.RequestTimeout, http.MethodPost, report.RoutePlan, held.Raw, &plan)
	return plan, err
}

// recorder is an http.ResponseWriter that fills an answer in.
type recorder struct{ answer }

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }

func (r *recorder) Write(data []byte) (int, error) {
	r.body = append(r.body, data...)
	return len(data), nil
}
