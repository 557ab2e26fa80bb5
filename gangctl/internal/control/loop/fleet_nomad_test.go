package loop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// cannedNomad gives prepared answers: a stream of events, and lists. It takes no writes.
type cannedNomad struct {
	events bytes.Buffer
	// lists is by path, which ends in "?task_states=false" for the allocations without those.
	lists map[string][]byte
	index uint64
	// served counts the bytes of the lists.
	served atomic.Int64
}

func (n *cannedNomad) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Has("index") {
		// Nothing that is waited for ever changes.
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	header := http.Header{"X-Nomad-Index": {fmt.Sprint(n.index)}, "X-Nomad-Lastcontact": {"0"}}
	answer := func(status int, body io.Reader) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: header, ContentLength: -1, Body: io.NopCloser(body)}, nil
	}
	path := r.URL.Path
	if r.URL.Query().Get("task_states") == "false" {
		path += "?task_states=false"
	}
	switch {
	case r.Method != http.MethodGet:
		return answer(http.StatusForbidden, http.NoBody)
	case path == "/v1/event/stream":
		return answer(http.StatusOK, &n.events)
	case n.lists[path] != nil:
		n.served.Add(int64(len(n.lists[path])))
		return answer(http.StatusOK, bytes.NewReader(n.lists[path]))
	case path == "/v1/vars" || path == "/v1/namespaces":
		return answer(http.StatusOK, strings.NewReader("[]"))
	}
	return answer(http.StatusNotFound, http.NoBody)
}

// send adds an event at the present index. The mirror has it after the next deliver.
func (f *fleet) send(topic, kind string, object any) {
	line := map[string]any{"Index": f.nomad.index, "Events": []any{map[string]any{"Topic": topic, "Type": kind, "Payload": map[string]any{topic: object}}}}
	require.NoError(f.t, json.NewEncoder(&f.nomad.events).Encode(line))
	if f.nomad.events.Len() > 1<<20 {
		f.deliver()
	}
}

func (f *fleet) deliver() {
	events := make(chan nomad.Events, bytes.Count(f.nomad.events.Bytes(), []byte("\n")))
	require.ErrorIs(f.t, f.client.Follow(f.t.Context(), events), io.EOF)
	for range len(events) {
		require.Empty(f.t, f.jobs.mirror.Apply(<-events))
	}
}

// taskStates are those of a running member, with the events that a real one has.
func taskStates(now time.Time) map[string]*api.TaskState {
	events := func(kinds ...string) (events []*api.TaskEvent) {
		for _, kind := range kinds {
			events = append(events, &api.TaskEvent{Type: kind, Time: now.UnixNano(), DisplayMessage: "Task started by client", Details: map[string]string{}})
		}
		return events
	}
	return map[string]*api.TaskState{
		"train":        {State: "running", StartedAt: now, Events: events(api.TaskReceived, api.TaskSetup, api.TaskStarted)},
		names.GateTask: {State: "dead", StartedAt: now, FinishedAt: now, Events: events(api.TaskReceived, api.TaskSetup, api.TaskStarted, api.TaskTerminated)},
	}
}

// prepareLists has the lists show what a state has, in the types of Nomad's own API.
func (f *fleet) prepareLists(s *state.State) {
	lists := map[string][]any{}
	add := func(path string, item any) { lists[path] = append(lists[path], item) }
	for _, node := range s.Nodes {
		add("/v1/nodes", api.NodeListStub{ID: node.ID, Name: node.Name, Drivers: node.Drivers, Status: node.Status, ModifyIndex: node.ModifyIndex})
	}
	for key, j := range s.Jobs {
		if j.Job == nil {
			continue
		}
		summary := &api.JobSummary{JobID: key.ID, Namespace: key.Namespace, Summary: map[string]api.TaskGroupSummary{"w": {}}}
		add("/v1/jobs", api.JobListStub{ID: key.ID, Name: key.ID, Namespace: key.Namespace, JobSummary: summary, ModifyIndex: j.Job.ModifyIndex})
		unplaced := &api.AllocationMetric{ConstraintFiltered: map[string]int{jobspec.HoldAttribute + " is_set ": len(s.Nodes)}}
		add("/v1/evaluations", api.Evaluation{
			ID: f.uuid(), Namespace: key.Namespace, JobID: key.ID, TriggeredBy: "job-register", Status: "complete", CreateIndex: j.Resubmitted,
			BlockedEval: f.uuid(), FailedTGAllocs: map[string]*api.AllocationMetric{"w": unplaced},
		})
		for _, a := range j.Allocs {
			stub := api.AllocationListStub{
				ID: a.ID, EvalID: f.uuid(), Name: key.ID + ".w[0]", Namespace: key.Namespace, JobID: key.ID, NodeID: a.NodeID, TaskGroup: a.Group,
				ClientStatus: a.Status, DesiredStatus: api.AllocDesiredStatusRun, CreateIndex: a.CreateIndex, ModifyIndex: a.ModifyIndex,
			}
			add("/v1/allocations?task_states=false", stub)
			stub.TaskStates = taskStates(s.Now)
			add("/v1/allocations", stub)
		}
	}
	f.nomad.lists = map[string][]byte{}
	for path, items := range lists {
		text, err := json.Marshal(items)
		require.NoError(f.t, err)
		f.nomad.lists[path] = text
	}
}
