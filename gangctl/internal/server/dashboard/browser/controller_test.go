//go:build browser

package browser_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/dashboard"
)

// controller stands in for the API, to show what no small cluster has. It keeps no history.
type controller struct {
	sync.Mutex
	gpus   []report.GPU
	jobs   []report.Job
	queues []report.Queue
	token  string
	down   bool
	// thawed is not nil while the controller is frozen, and is closed to end that.
	thawed chan struct{}
	// ahead is how far its clock is ahead of the browser's.
	ahead time.Duration
	usage []report.Usage
	// output is what every member has written.
	output string
	// asked has the nodes whose use was asked for.
	asked map[string]bool
}

func (c *controller) change(edit func()) {
	c.Lock()
	defer c.Unlock()
	edit()
}

func (c *controller) serve(t *testing.T) string {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("/", dashboard.New("http://nomad.example:4646"))
	mux.HandleFunc("GET /v1/{what...}", func(w http.ResponseWriter, r *http.Request) {
		var thawed chan struct{}
		c.change(func() { thawed = c.thawed })
		if thawed != nil {
			select {
			case <-thawed:
			case <-r.Context().Done():
			}
		}
		c.Lock()
		defer c.Unlock()
		switch answer := c.answer(r); {
		case c.down:
			panic(http.ErrAbortHandler)
		case r.PathValue("what") != "health" && r.Header.Get("X-Nomad-Token") != c.token:
			http.Error(w, "Permission denied", http.StatusForbidden)
		case answer == nil && strings.HasPrefix(r.PathValue("what"), "history"):
			http.Error(w, report.HistoryIsOff, report.StatusNoHistory)
		case answer == nil:
			http.Error(w, "no such job", http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func (c *controller) answer(r *http.Request) any {
	query := r.URL.Query()
	switch r.PathValue("what") {
	case "health":
		return report.Health{OK: true, Leader: true, Version: "0.2.0", Time: time.Now().Add(c.ahead)}
	case "viewer":
		return report.Viewer{Identity: report.Identity{User: "lab"}, ACLs: true}
	case "reservations":
		return []report.Reservation{}
	case "job/output":
		return []report.TaskOutput{{Task: "train", Stdout: []byte(c.output)}}
	case "gpus":
		return c.gpus
	case "jobs":
		return c.jobs
	case "queues":
		return c.queues
	case "usage":
		return c.usage
	case "gpu-use":
		var use []report.GPUUse
		for _, gpu := range c.gpus {
			if slices.Contains(query["node"], gpu.NodeID) {
				c.asked[gpu.NodeID] = true
				use = append(use, report.GPUUse{UUID: gpu.UUID, Percent: new(float64(gpu.BookedMilli) / 20), MemoryUsedMiB: new(20.0 * float64(gpu.BookedMilli))})
			}
		}
		return use
	}
	for _, job := range c.jobs {
		if r.PathValue("what") == "job" && job.ID == query.Get("id") && job.Namespace == query.Get("namespace") {
			return job
		}
	}
	return nil
}

// newController has nodes of 8 GPUs. On the first, GPU 0 is shared and GPU 1 is unhealthy.
func newController(nodes, perRack int) *controller {
	c := &controller{asked: map[string]bool{}, queues: []report.Queue{
		{Name: "vision", Parent: "research", Quota: 16, Used: 24, Borrowed: 8, Weight: 1, Running: 3},
		{Name: "research", Quota: 64, Limit: new(96.0), Used: 24, Weight: 2, Running: 3, Waiting: 1, Demand: 64},
	}}
	c.usage = []report.Usage{{Queue: "vision", Namespace: "default", Since: time.Now().Add(-50 * time.Hour), BookedGPUHours: 800, SampledGPUHours: 800, UsedGPUHours: 600}}
	rng := rand.New(rand.NewPCG(1, 1))
	for n := range nodes {
		job := c.addJob(fmt.Sprintf("train-%d", n+1), report.Running)
		for index := range 8 {
			gpu := report.GPU{
				UUID: fmt.Sprintf("GPU-%d-%d", n, index), Node: fmt.Sprintf("node-%d", n+1), NodeID: fmt.Sprint("id-", n), Index: index,
				Topology: []report.Domain{{Level: "zone", Name: fmt.Sprint(1 + n/perRack/5)}, {Level: "rack", Name: fmt.Sprint(1 + n/perRack)}},
				Model:    "A100", MemoryMiB: 40960, Healthy: true, Simulated: true,
			}
			if gpu.BookedMilli = []int{0, 700, 1000, 1000, 1000}[rng.IntN(5)]; gpu.BookedMilli > 0 {
				gpu.Holders = []report.Holder{{Milli: gpu.BookedMilli, Namespace: "default", Job: job.ID, Task: "train"}}
			}
			gpu.FreeMilli = 1000 - gpu.BookedMilli
			gpu.FragmentedMilli = float64(gpu.FreeMilli % 1000 / 2)
			c.gpus = append(c.gpus, gpu)
		}
	}
	c.gpus[0].BookedMilli, c.gpus[0].FreeMilli, c.gpus[0].FragmentedMilli = 800, 200, 200
	c.gpus[0].Holders = []report.Holder{{Milli: 500, Namespace: "default", Job: "train-1", Task: "train", Enforcement: "mps"}, {Milli: 300}}
	c.gpus[1].Healthy, c.gpus[1].Cause = false, "XID 79"
	waiting := c.addJob("pretrain", report.Queued)
	waiting.Position, waiting.Reason, waiting.ExpectedStart = 1, "4 of 5 members fit", time.Now().Add(150*time.Minute)
	waiting.Members = []report.Member{}
	return c
}

func (c *controller) addJob(id string, state report.State) *report.Job {
	began := time.Now().Add(c.ahead - time.Hour)
	c.jobs = append(c.jobs, report.Job{
		ID: id, Name: id, Namespace: "default", Type: "batch", User: "lab", State: state, Queue: "vision", Priority: 50, Size: 1, GPUMilli: 500,
		Attempt: 2, Restarts: 1, Submitted: began, Started: began.Add(20 * time.Minute),
		Attempts: []report.Attempt{{Attempt: 1, Started: began, Ended: began.Add(19 * time.Minute), Reason: "rank 0 exited with 137"}},
		Members:  []report.Member{{Group: "worker", Node: "node-1", AllocID: "0a1b2c3d-4e5f", Status: "running", GPUs: []report.Share{{UUID: "GPU-0-0", Milli: 500}}}},
	})
	return &c.jobs[len(c.jobs)-1]
}
