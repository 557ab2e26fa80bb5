package httpapi

import (
	"cmp"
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
	logs := query.LogsOf(current, namespace, allocID)
	if logs == nil {
		return nil, gone
	}
	source := logSource{namespace: namespace, allocID: allocID}
	if logs.Reused && index != "" {
		source.arrayIndex = &arrayIndex
	}
	var outputs []report.TaskOutput
	err = s.withConnection(r, s.authorizer.logConnections, func(ctx context.Context, client *nomad.Client) (err error) {
		outputs, err = source.read(ctx, client, logs.Tasks)
		return err
	})
	switch {
	case err == nil:
		return outputs, nil
	case nomad.IsLogDenied(err):
		return nil, denialError(readsLogs)
	case logs.NodeProblem != "":
		return nil, errorf(http.StatusBadGateway, "the node %s, so its logs can't be read now", logs.NodeProblem)
	case nomad.IsLogGone(err):
		return nil, gone
	}
	return nil, errorf(http.StatusBadGateway, "the member's node gives no logs: %v", err)
}

// logSource is an allocation, or the part of it that ran one task of an array.
type logSource struct {
	namespace, allocID string
	arrayIndex         *int
}

// read leaves out a task that has no logs, unless none has any.
func (l logSource) read(ctx context.Context, client *nomad.Client, tasks []string) (outputs []report.TaskOutput, errGone error) {
	ctx, cancel := context.WithTimeout(ctx, outputTimeout)
	defer cancel()
	outputs = []report.TaskOutput{}
	for _, task := range tasks {
		stdout, cutOut, errOut := l.tail(ctx, client, task, "stdout")
		stderr, cutErr, errErr := l.tail(ctx, client, task, "stderr")
		switch err := cmp.Or(errOut, errErr); {
		case err == nil:
			outputs = append(outputs, report.TaskOutput{Task: task, Stdout: stdout, Stderr: stderr, Cut: cutOut || cutErr})
		case nomad.IsLogGone(err):
			errGone = err
		default:
			return nil, err
		}
	}
	if len(outputs) > 0 {
		return outputs, nil
	}
	return outputs, errGone
}

// tail returns the end of one stream, and whether there may be more before it.
func (l logSource) tail(ctx context.Context, client *nomad.Client, task, stream string) (text []byte, cut bool, err error) {
	if l.arrayIndex == nil {
		text, err = client.LogTail(ctx, l.namespace, l.allocID, task, stream, outputBytes)
		return text, len(text) == outputBytes, err
	}
	all, err := client.LogTail(ctx, l.namespace, l.allocID, task, stream, searchedBytes)
	text, found := report.OutputOfTask(all, *l.arrayIndex)
	return text[max(0, len(text)-outputBytes):], len(text) > outputBytes || !found && len(all) == searchedBytes, err
}
