package proxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// How soon blocking queries return whose answers have what only the controller knows: for a command that waits, and for a page.
const (
	refreshQuickly = 2 * time.Second
	refreshSlowly  = 10 * time.Second
)

// call is a request that the proxy handles. Its methods ask Nomad and the controller in the caller's name.
type call struct {
	*Proxy
	request *http.Request
	body    []byte
	query   url.Values
	// region is the controller's, once inOurRegion has found that the call is for it.
	region string
	// bodyToken is the token that a request may have in its body, where it has none in a header.
	bodyToken string
}

// inOurRegion reports whether a region, or the agent's if that is "", is the one that the controller schedules.
func (c *call) inOurRegion(named string) (bool, error) {
	agent, scheduled, err := c.options.Regions(c.request.Context())
	c.region = scheduled
	return err == nil && cmp.Or(named, agent) == scheduled, err
}

// fromCommand reports whether the caller is one of Caravan's own commands. Those need things as they are stored, and
// ask the controller for the rest.
func (c *call) fromCommand() bool {
	return c.request.Header.Get(report.CallerHeader) == report.CallerCommand
}

// key names the job with an ID in the request's namespace.
func (c *call) key(id string) jobspec.Key {
	return jobspec.Key{Namespace: cmp.Or(c.query.Get("namespace"), api.DefaultNamespace), ID: id}
}

// wakeWithin makes a blocking query return in time to show a change for which Nomad wouldn't wake it.
func (c *call) wakeWithin(limit time.Duration) {
	if wait, err := time.ParseDuration(c.query.Get("wait")); isBlocking(c.query) && (err != nil || wait <= 0 || wait > limit) {
		c.query.Set("wait", limit.String())
		c.request.URL.RawQuery = c.query.Encode()
	}
}

// relay sends Nomad the caller's request, and reads the whole answer.
func (c *call) relay() (*answer, error) { return c.relayWith(c.body) }

// relayWith is relay with another body.
func (c *call) relayWith(body []byte) (*answer, error) {
	return c.send(c.request.Method, c.request.URL, body)
}

// send makes a request to Nomad with the caller's headers. An answer with any status is no error.
func (c *call) send(method string, target *url.URL, body []byte) (*answer, error) {
	out := c.request.Clone(c.request.Context())
	out.Method, out.URL, out.RequestURI, out.Close = method, new(*target), "", false
	out.Body, out.ContentLength = nil, int64(len(body))
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	for _, name := range []string{"Accept-Encoding", "Connection", "Expect", "Upgrade", "Proxy-Authorization"} {
		out.Header.Del(name)
	}
	c.addBodyToken(out.Header)
	c.address(&httputil.ProxyRequest{In: c.request, Out: out})
	response, err := c.connections.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return &answer{status: response.StatusCode, header: response.Header, body: body}, err
}

func (c *call) addBodyToken(header http.Header) {
	if c.bodyToken != "" && header.Get(report.TokenHeader) == "" && header.Get("Authorization") == "" {
		header.Set(report.TokenHeader, c.bodyToken)
	}
}

// endpoint is one of Nomad's, with its parameters.
type endpoint struct {
	path  string
	query url.Values
}

// jobEndpoint returns the endpoint of a job, or one below it such as "/versions".
func jobEndpoint(key jobspec.Key, suffix string) endpoint {
	return endpoint{jobPrefix + url.PathEscape(key.ID) + suffix, url.Values{"namespace": {key.Namespace}}}
}

// ask makes a request of the proxy's own. in is sent as JSON unless it is nil. Any status but 200 is an *answer as an error.
func (c *call) ask(method string, at endpoint, in any) (*answer, error) {
	target, err := url.Parse(at.path)
	var body []byte
	if err == nil && in != nil {
		body, err = json.Marshal(in)
	}
	if err != nil {
		return nil, err
	}
	query := url.Values{"region": {c.region}}
	if c.query.Has("stale") {
		query["stale"] = c.query["stale"]
	}
	target.RawQuery = strings.TrimSuffix(query.Encode()+"&"+at.query.Encode(), "&")
	return onlyOK(c.send(method, target, body))
}

// get reads an endpoint into out.
func (c *call) get(at endpoint, out any) error {
	a, err := c.ask(http.MethodGet, at, nil)
	if err != nil {
		return err
	}
	return a.decode(out)
}

// onlyOK makes an error of any answer but a success.
func onlyOK(a *answer, err error) (*answer, error) {
	if err == nil && !a.ok() {
		return nil, a
	}
	return a, err
}

// statusOf returns the status of an error that is an answer, or 0.
func statusOf(err error) int {
	if a, isAnswer := errors.AsType[*answer](err); isAnswer {
		return a.status
	}
	return 0
}

// says reports whether an error is an answer with some text in it.
func says(err error, text string) bool {
	a, isAnswer := errors.AsType[*answer](err)
	return isAnswer && bytes.Contains(a.body, []byte(text))
}

// withFields returns a request's JSON body with some fields replaced. A nil value removes its field.
func withFields(body []byte, fields object) ([]byte, error) {
	var request map[string]json.RawMessage
	if err := jobspec.DecodeJSON(body, &request); err != nil {
		return nil, unreadable(err)
	}
	changed := object{}
	for name, value := range request {
		changed[name] = value
		// Nomad takes a name in any case.
		for replaced := range fields {
			if strings.EqualFold(name, replaced) {
				delete(changed, name)
			}
		}
	}
	for name, value := range fields {
		if value != nil {
			changed[name] = value
		}
	}
	return json.Marshal(changed)
}

// relayFields is relay with some fields of the body replaced. Any status but 200 is an error.
func (c *call) relayFields(fields object) (*answer, error) {
	body, err := withFields(c.body, fields)
	if err != nil {
		return nil, err
	}
	return onlyOK(c.relayWith(body))
}

func unreadable(err error) *answer {
	return refusal(http.StatusBadRequest, "read the request: %v", err)
}
