package nomadtest

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// decode reads a request's body. Only a faulty test can send a bad one.
func decode[T any](r *http.Request) *T {
	value := new(T)
	if err := json.NewDecoder(r.Body).Decode(value); err != nil {
		panic(err)
	}
	return value
}

// Client returns a client of the API whose requests go through a transport, and nowhere else.
func Client(transport http.RoundTripper) *api.Client {
	client, err := api.NewClient(&api.Config{Address: "http://127.0.0.1", HttpClient: &http.Client{Transport: transport}})
	if err != nil {
		panic(err)
	}
	return client
}

// answer is a response. Its X-Nomad-Index is the index of its topic.
type answer struct {
	topic  string
	status int
	body   any
}

func ok(body any) answer { return answer{status: http.StatusOK, body: body} }

func list(topic string, body any) answer { return answer{topic, http.StatusOK, body} }

func notFound() answer { return answer{status: http.StatusNotFound, body: "not found"} }

func result(body any, err error) answer {
	if err != nil {
		return answer{status: http.StatusInternalServerError, body: err.Error()}
	}
	return ok(body)
}

// RoundTrip answers a request.
func (n *Nomad) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/v1/namespaces" && r.URL.Query().Has("index") {
		// The namespaces never change.
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	w := httptest.NewRecorder()
	if r.URL.Path == "/v1/event/stream" {
		response := w.Result()
		response.Body = io.NopCloser(&stream{nomad: n, ctx: r.Context(), next: len(n.events), pending: []byte(heartbeat)})
		return response, nil
	}
	a := n.route(r)
	w.Header().Set("X-Nomad-Index", strconv.FormatUint(max(1, n.topicIndexes[a.topic]), 10))
	w.Header().Set("X-Nomad-LastContact", "0")
	w.WriteHeader(a.status)
	w.Body = bytes.NewBuffer(mustJSON(a.body))
	return w.Result(), nil
}

func (n *Nomad) route(r *http.Request) answer {
	if escaped := r.URL.EscapedPath(); path.Clean(escaped) != escaped {
		// Nomad's router sends such a request on to another path.
		return notFound()
	}
	kind, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), "/")
	prefix := r.URL.Query().Get("prefix")
	switch r.Method + " " + kind {
	case "GET namespaces":
		return ok([]api.Namespace{{Name: api.DefaultNamespace}})
	case "GET acl":
		return n.tokenSelf(r)
	case "GET nodes":
		return list("Node", n.nodes)
	case "GET node":
		return n.routeNode(name)
	case "GET jobs":
		return list("Job", n.jobStubs())
	case "PUT jobs":
		return result(n.register(decode[api.JobRegisterRequest](r), n.accessorOf(r)))
	case "GET job", "PUT job":
		return n.routeJob(r, name)
	case "DELETE job":
		return ok(n.deregister(name, r.URL.Query().Get("purge") == "true"))
	case "GET evaluations":
		return list("Evaluation", n.evals)
	case "GET allocations":
		return list("Allocation", n.allocsWhere(func(a *alloc) bool { return strings.HasPrefix(a.ID, prefix) }))
	case "GET allocation", "PUT allocation":
		return n.routeAlloc(r, name)
	case "GET client", "PUT client":
		return n.routeAlloc(r, strings.TrimPrefix(name, "allocation/"))
	case "GET volume":
		return notFound()
	case "GET vars":
		return n.listVariables(prefix)
	case "GET var":
		if variable := n.variables[name]; variable != nil {
			return ok(variable)
		}
		return notFound()
	case "PUT var", "DELETE var":
		return n.writeVariable(r, name)
	}
	panic("the model has no " + r.Method + " " + r.URL.Path)
}

func (n *Nomad) routeNode(name string) answer {
	id, allocs := strings.CutSuffix(name, "/allocations")
	if allocs {
		return list("Allocation", n.allocsWhere(func(a *alloc) bool { return a.NodeID == id }))
	}
	return ok(n.nodes[slices.IndexFunc(n.nodes, func(node *node) bool { return node.ID == id })])
}

func (n *Nomad) jobStubs() []api.JobListStub {
	stubs := []api.JobListStub{}
	for _, id := range slices.Sorted(maps.Keys(n.jobs)) {
		job := n.jobs[id]
		stubs = append(stubs, api.JobListStub{
			ID: id, Namespace: api.DefaultNamespace, Type: *job.Type, Status: *job.Status, Stop: *job.Stop,
			CreateIndex: *job.CreateIndex, ModifyIndex: *job.ModifyIndex, JobModifyIndex: *job.JobModifyIndex,
		})
	}
	return stubs
}

// routeJob tells the operation from the last part of the path, as Nomad does, since a job ID may contain slashes.
func (n *Nomad) routeJob(r *http.Request, name string) answer {
	id, verb := name, path.Base(name)
	if slices.Contains([]string{"plan", "allocations", "submission", "versions", "revert", "scale", "evaluate"}, verb) {
		id = strings.TrimSuffix(name, "/"+verb)
	}
	job := n.jobs[id]
	switch {
	case id == name && job != nil:
		return list("Job", job.Job)
	case verb == "plan" && r.Method == http.MethodPut:
		return result(n.plan(decode[api.JobPlanRequest](r).Job))
	case verb == "allocations":
		return list("Allocation", n.allocsOf(id))
	case job == nil:
	case verb == "versions":
		return list("Job", api.JobVersionsResponse{Versions: job.versions})
	case verb == "revert":
		return result(n.revert(job, decode[api.JobRevertRequest](r), n.accessorOf(r)))
	case verb == "evaluate":
		return ok(n.evaluateAgain(job))
	case verb == "scale":
		return result(n.scale(job, decode[api.ScalingRequest](r)))
	}
	return notFound()
}

func (n *Nomad) routeAlloc(r *http.Request, name string) answer {
	id, verb, _ := strings.Cut(name, "/")
	a := n.findAlloc(id)
	if a == nil {
		return notFound()
	}
	switch verb {
	case "":
		return list("Allocation", struct {
			*alloc
			Job *api.Job
		}{a, a.job})
	case "stop":
		n.migrate(a, "alloc-stop")
	case "signal":
		return result(struct{}{}, a.signal(decode[api.AllocSignalRequest](r)))
	case "restart":
		return result(struct{}{}, a.restart())
	case "checks":
		// A client that can be reached has its allocations at once.
		if !a.node.connected() {
			return notFound()
		}
	default:
		panic("the model has no " + r.Method + " " + r.URL.Path)
	}
	return ok(struct{}{})
}
