package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// restartCoversFor is how long after one member's restart a request to restart another of that attempt counts as done.
const restartCoversFor = time.Hour

// signal sends a signal for a whole allocation to each of the user's tasks. Nomad would also try the gate, which has
// ended, and report that as a failure.
func (c *call) signal(id string) (*answer, error) {
	var request api.AllocSignalRequest
	if jobspec.DecodeJSON(c.body, &request) != nil || request.Task != "" {
		return nil, nil //nolint:nilerr // Nomad says what is wrong with it.
	}
	alloc, err := c.readAlloc(id)
	if err != nil {
		return nil, nil //nolint:nilerr // The caller may have the right to signal, and not to read.
	}
	spec := alloc.admitted().spec()
	if spec == nil {
		return nil, nil
	}
	at := spec.GroupIndex(groupAsWritten(spec, alloc.TaskGroup))
	if at < 0 {
		return nil, nil
	}
	var last *answer
	var failures []string
	for _, task := range spec.Groups[at].Source.Tasks {
		a, err := c.relayFields(object{"Task": task.Name})
		refused, isAnswer := errors.AsType[*answer](err)
		switch {
		case err == nil:
			last = a
		case isAnswer && refused.status == http.StatusInternalServerError:
			failures = append(failures, fmt.Sprintf("task %q: %s", task.Name, refused.body))
		default:
			return nil, err
		}
	}
	if len(failures) > 0 {
		return nil, refusal(http.StatusInternalServerError, "the signal didn't reach %s", strings.Join(failures, "; "))
	}
	return last, nil
}

// restart passes the restart of an allocation on. That of one member restarts its whole gang, so when "nomad job
// restart" gets to the others they have been stopped, and have had their restart.
func (c *call) restart(id string) (*answer, error) {
	a, err := onlyOK(c.relay())
	// A client that has collected the allocation answers 404.
	if status := statusOf(err); status != http.StatusInternalServerError && status != http.StatusNotFound || !c.restartedWithGang(id) {
		return a, err
	}
	return standIn(0).with(object{})
}

// restartedWithGang reports whether an allocation was stopped because another member was lately asked to restart.
func (c *call) restartedWithGang(id string) bool {
	alloc, err := c.readAlloc(id)
	if err != nil || !alloc.over() || alloc.admitted() == nil {
		return false
	}
	var others []allocStub
	if c.get(jobEndpoint(alloc.job(), "/allocations"), &others) != nil {
		return false
	}
	for _, other := range others {
		// Members of one attempt live at the same time.
		if other.ID == id || other.CreateTime > alloc.ModifyTime || other.ModifyTime < alloc.CreateTime {
			continue
		}
		for _, task := range other.TaskStates {
			if slices.ContainsFunc(task.Events, func(event *api.TaskEvent) bool {
				return event.Type == api.TaskRestartSignal && time.Since(time.Unix(0, event.Time)) < restartCoversFor
			}) {
				return true
			}
		}
	}
	return false
}
