package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

const (
	// outputBytes is how much is shown of the end of each stream, and searchedBytes how far back a reused member's
	// log is searched for one of its tasks.
	outputBytes, searchedBytes = 64 << 10, 4 << 20
	// outputTimeout is short, since a node that doesn't answer keeps a connection from other callers.
	outputTimeout = 4 * time.Second
)

// output reads an allocation's logs with the caller's token.
func (s *Server) output(c *loop.Controller, r *http.Request) (any, error) {
	namespace, allocID, index := keyOf(r).Namespace, r.URL.Query().Get("alloc"), r.URL.Query().Get("index")
	arrayIndex, err := strconv.Atoi(index)
	if allocID == "" || index != "" && err != nil {
		return nil, errorf(http.StatusBadRequest, "give the ID of an allocation as alloc, and any index as a number")
	}
	if err := s.authorizer.mayReadJobs(r, namespace); err != nil {
		return nil, err
	}
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	gone := errorf(http.StatusNotFound, "Nomad no longer has the logs of the allocation %.36q", allocID)
	tasks, known := query.StartedTasks(current, namespace, allocID)
	if !known {
		return nil, gone
	}
	outputs := make([]report.TaskOutput, len(tasks))
	err = s.withConnection(r, s.authorizer.logConnections, func(ctx context.Context, client *nomad.Client) error {
		ctx, cancel := context.WithTimeout(ctx, outputTimeout)
		defer cancel()
		for i, task := range tasks {
			out := &outputs[i]
			out.Task = task
			for stream, text := range map[string]*[]byte{"stdout": &out.Stdout, "stderr": &out.Stderr} {
				size := outputBytes
				if index != "" {
					size = searchedBytes
				}
				tail, err := client.LogTail(ctx, namespace, allocID, task, stream, size)
				if err != nil {
					return err
				}
				cut := len(tail) == size
				if index != "" {
					var found bool
					tail, found = report.OutputOfTask(tail, arrayIndex)
					cut = cut && !found
				}
				*text, out.Cut = tail[max(0, len(tail)-outputBytes):], out.Cut || cut || len(tail) > outputBytes
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return outputs, nil
	case nomad.IsLogDenied(err):
		return nil, denialError(readsLogs)
	case nomad.IsLogGone(err):
		return nil, gone
	}
	return nil, errorf(http.StatusBadGateway, "the member's node gives no logs: %v", err)
}
