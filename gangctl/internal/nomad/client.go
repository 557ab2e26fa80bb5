// Package nomad is the controller's only way to Nomad: the calls that it makes, and a mirror of
// the jobs, allocations and nodes that the event stream keeps current.
package nomad

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

const (
	requestTimeout = 20 * time.Second
	listTimeout    = 5 * time.Minute
	// MaxParallelCalls is how many requests to make at once. Nomad allows a client 100 connections.
	MaxParallelCalls = 16
)

// ErrConflict is the error of a checked write that lost to another.
var ErrConflict = errors.New("it was changed by somebody else")

// Client makes requests to Nomad. It is safe for concurrent use.
type Client struct {
	api            *api.Client
	jobs           *jobspec.Reader
	accidentalJobs *accidentalJobs
	// mayWrite is asked before each write.
	mayWrite func() error
	// token, if set, is sent in place of that of api.
	token string
}

// New wraps a client of Nomad's API.
func New(client *api.Client) *Client {
	return &Client{api: client, jobs: &jobspec.Reader{}, accidentalJobs: newAccidentalJobs(), mayWrite: func() error { return nil }}
}

// NewWithToken wraps a client that has no token, for calls in a user's name. The token may be "".
func NewWithToken(anonymous *api.Client, token string) *Client {
	c := New(anonymous)
	c.token = token
	return c
}

// Fenced returns a client that writes only while mayWrite returns nil.
func (c *Client) Fenced(mayWrite func() error) *Client {
	return &Client{api: c.api, jobs: c.jobs, accidentalJobs: c.accidentalJobs, mayWrite: mayWrite, token: c.token}
}

// API returns the client underneath, whose writes don't ask the function given to Fenced.
func (c *Client) API() *api.Client { return c.api }

// NoGzipHeaders returns the headers for small answers: setting up gzip costs a server more than most requests do.
func NoGzipHeaders() map[string]string { return map[string]string{"Accept-Encoding": "identity"} }

func (c *Client) get(ctx context.Context, namespace, endpoint string, out any) (index uint64, err error) {
	timeout, options := requestTimeout, &api.QueryOptions{Namespace: namespace, AuthToken: c.token, Headers: NoGzipHeaders()}
	if namespace == api.AllNamespacesNamespace {
		timeout, options.Headers = listTimeout, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	meta, err := c.api.Raw().Query(endpoint, out, options.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	return meta.LastIndex, nil
}

func (c *Client) put(ctx context.Context, namespace, endpoint string, in, out any) error {
	return c.write(ctx, namespace, func(options *api.WriteOptions) error {
		_, err := c.api.Raw().Write(endpoint, in, out, options)
		return err
	})
}

func (c *Client) write(ctx context.Context, namespace string, request func(*api.WriteOptions) error) error {
	if err := c.mayWrite(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request((&api.WriteOptions{Namespace: namespace, AuthToken: c.token, Headers: NoGzipHeaders()}).WithContext(ctx))
}

// HTTPStatus returns the HTTP status that Nomad refused a request with, or 0.
func HTTPStatus(err error) int {
	var refusal api.UnexpectedResponseError
	if errors.As(err, &refusal) {
		return refusal.StatusCode()
	}
	return 0
}

func notFound(err error) bool { return HTTPStatus(err) == http.StatusNotFound }
