package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// JobOf reads the version of its job that an allocation runs. It returns nil if the allocation
// is gone.
func (c *Client) JobOf(ctx context.Context, alloc *Alloc) (*jobspec.Job, error) {
	var out struct{ Job json.RawMessage }
	_, err := c.get(ctx, alloc.Job.Namespace, "/v1/allocation/"+alloc.ID, &out)
	if notFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read allocation %s: %w", alloc.ID, err)
	}
	return jobspec.Read(out.Job)
}

// StopAlloc stops an allocation. Its job must be held, or Nomad replaces it. One that Nomad doesn't
// have is ErrConflict: it may be so new that only its event has come.
func (c *Client) StopAlloc(ctx context.Context, alloc *Alloc) error {
	err := c.put(ctx, alloc.Job.Namespace, "/v1/allocation/"+alloc.ID+"/stop", nil, &api.AllocStopResponse{})
	if notFound(err) {
		err = ErrConflict
	}
	if err != nil {
		return fmt.Errorf("stop allocation %s: %w", alloc.ID, err)
	}
	return nil
}

// Signal sends a signal to one task of the allocation with an ID.
func (c *Client) Signal(ctx context.Context, namespace, alloc, task, signal string) error {
	request := api.AllocSignalRequest{Task: task, Signal: signal}
	if err := c.put(ctx, namespace, "/v1/client/allocation/"+alloc+"/signal", request, &struct{}{}); err != nil {
		return fmt.Errorf("send %s to task %q of allocation %s: %w", signal, task, alloc, err)
	}
	return nil
}

// OnClient reports whether an allocation's client answers, and has it.
func (c *Client) OnClient(ctx context.Context, alloc *Alloc) bool {
	options := (&api.QueryOptions{Namespace: alloc.Job.Namespace}).WithContext(ctx)
	_, err := c.api.Allocations().Checks(alloc.ID, options)
	return err == nil
}

// LogTail returns the last bytes, up to size, of a task's stream "stdout" or "stderr".
func (c *Client) LogTail(ctx context.Context, namespace, alloc, task, stream string, size int) ([]byte, error) {
	options := &api.QueryOptions{Namespace: namespace, AuthToken: c.token, Headers: NoGzipHeaders(), Params: map[string]string{
		"task": task, "type": stream, "origin": api.OriginEnd, "offset": strconv.Itoa(size), "plain": "true",
	}}
	var tail []byte
	body, err := c.api.Raw().Response("/v1/client/fs/logs/"+alloc, options.WithContext(ctx))
	if err == nil {
		defer body.Close()
		// The file may still be growing.
		tail, err = io.ReadAll(io.LimitReader(body, 8*int64(size)))
	}
	if err != nil {
		return nil, fmt.Errorf("read the %s of task %q of allocation %s: %w", stream, task, alloc, err)
	}
	return tail[max(0, len(tail)-size):], nil
}

// IsLogDenied reports whether an error is Nomad's refusal to read a log. The route of logs can give that the status 500.
func IsLogDenied(err error) bool {
	return err != nil && (HTTPStatus(err) == http.StatusForbidden || strings.Contains(err.Error(), api.PermissionDeniedErrorContent))
}

// IsLogGone reports whether an error says that Nomad has removed an allocation or its files.
func IsLogGone(err error) bool {
	return err != nil && (HTTPStatus(err) == http.StatusNotFound || IsFileRemoved(err) || strings.Contains(err.Error(), "Unknown allocation"))
}

// IsFileRemoved reports whether an error says that an allocation lacks a file.
func IsFileRemoved(err error) bool {
	return err != nil && strings.Contains(err.Error(), "no such file or directory")
}
