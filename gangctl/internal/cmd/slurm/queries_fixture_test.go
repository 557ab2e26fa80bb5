package slurm

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// submitted is when the jobs of the transcripts were, and they have run for 5 s since a second later.
var submitted = time.Date(2027, 1, 1, 7, 17, 7, 0, time.UTC).Unix()

// transcriptJobs are those that the real Slurm had when the transcripts were taken.
func transcriptJobs() []report.SlurmJob {
	job := func(id, number int64, name string, state report.SlurmState, reason string, change func(*report.SlurmJob, *slurmjob.Job)) report.SlurmJob {
		request := &slurmjob.Job{
			Cluster: "oracle", Partition: "main", Account: "root", Nodes: []slurmjob.Node{{Tasks: 1, CPUs: 1, MemoryMiB: 1000}}, CPUsPerTask: 1,
			MemoryPerCPUMiB: 1000, SubmitHost: "localhost", WorkDir: "/tmp/q", Output: "slurm-%j.out",
		}
		j := report.SlurmJob{
			Namespace: "default", ID: slurmjob.NomadID(id), Number: number, Name: name, User: "root", State: state, Reason: reason,
			Priority: 50, Submitted: submitted, Request: request,
		}
		if state != report.SlurmPending {
			j.Started, j.Nodes = submitted+1, []string{"n1"}
		}
		if state.Ended() {
			j.Ended = j.Started
		}
		change(&j, request)
		return j
	}
	tasks := func(indexes string, throttle int) func(*report.SlurmJob, *slurmjob.Job) {
		return func(j *report.SlurmJob, r *slurmjob.Job) {
			j.Indexes, j.Throttle, j.Folded, r.Output, r.Command = indexes, throttle, j.State == report.SlurmPending, "slurm-%A_%a.out", "/tmp/q/job.sh"
		}
	}
	return []report.SlurmJob{
		job(64, 64, "qrun-long-name", report.SlurmRunning, "", func(j *report.SlurmJob, r *slurmjob.Job) {
			j.LimitSeconds, j.Nodes = 90*60, []string{"n1", "n2"}
			r.Nodes = []slurmjob.Node{{Tasks: 2, CPUs: 4, MemoryMiB: 2048, GPUs: 1}, {Tasks: 1, CPUs: 2, MemoryMiB: 2048, GPUs: 1}}
			r.CPUsPerTask, r.MemoryPerCPUMiB, r.GPUType, r.Comment, r.Constraint, r.Command = 2, 0, "h100", "hi there", "ib", "/tmp/q/job.sh a b"
		}),
		job(65, 65, "qhold", report.SlurmPending, report.SlurmHeld, func(j *report.SlurmJob, r *slurmjob.Job) {
			j.LimitSeconds, r.Nice, r.MemoryPerCPUMiB, r.Nodes[0].MemoryMiB, r.Command = 51*3600, 5, 500, 500, "/tmp/q/job.sh"
		}),
		job(66, 66, "qdep", report.SlurmPending, "Dependency", func(j *report.SlurmJob, r *slurmjob.Job) {
			j.Dependency, r.Error = "afterok:65(unfulfilled)", "err.%j"
		}),
		job(67, 67, "qbegin", report.SlurmPending, "BeginTime", func(j *report.SlurmJob, r *slurmjob.Job) {
			j.Begin, r.Nodes, r.Exclusive, r.NoRequeue = submitted+3600, slices.Repeat(r.Nodes, 2), true, true
		}),
		job(68, 76, "qarr", report.SlurmRunning, "", tasks("1", 2)),
		job(68, 77, "qarr", report.SlurmRunning, "", tasks("2", 2)),
		job(68, 68, "qarr", report.SlurmPending, "JobArrayTaskLimit", tasks("3-9", 2)),
		job(69, 69, "qarr2", report.SlurmPending, report.SlurmHeld, tasks("0,2,4,6,8,10,12,14,16,18,20", 0)),
		job(71, 71, "qfail", report.SlurmFailed, "", func(j *report.SlurmJob, _ *slurmjob.Job) { j.ExitCode = 3 }),
		job(72, 72, "qsig", report.SlurmFailed, "", func(j *report.SlurmJob, _ *slurmjob.Job) { j.Signal = 9 }),
		job(73, 73, "qok", report.SlurmCompleted, "", func(_ *report.SlurmJob, r *slurmjob.Job) { r.Nodes[0].Shards = 2 }),
		job(75, 75, "qtime", report.SlurmTimeout, "", func(j *report.SlurmJob, _ *slurmjob.Job) { j.LimitSeconds, j.Ended, j.Signal = 60, j.Started+79, 15 }),
		job(78, 78, "qrun2", report.SlurmCancelled, "", func(j *report.SlurmJob, _ *slurmjob.Job) {
			j.Started, j.Nodes, j.Ended, j.CancelledBy = 0, nil, submitted+91, "root"
		}),
	}
}

func transcriptNodes() report.SlurmNodes {
	var answer report.SlurmNodes
	for i, used := range [][3]int{{11, 7096, 1000}, {4, 4096, 1000}, {}, {}} {
		answer.Nodes = append(answer.Nodes, report.SlurmNode{
			Name: fmt.Sprint("n", i+1), Pool: "default", Features: []string{"ib", "fast"}, CPUs: 32, UsedCPUs: used[0], MemoryMiB: 64000, UsedMemoryMiB: used[1],
			GPUs: slices.Repeat([]report.SlurmGPU{{Model: "H100", BookedMilli: used[2]}}, 2),
		})
	}
	return answer
}

// fakeController answers with some jobs, and notes what it is asked to change. It narrows them only by number and by scope.
type fakeController struct {
	jobs    []report.SlurmJob
	nodes   report.SlurmNodes
	queries []report.SlurmQuery
	changes []string
}

func serve(t testing.TB, handler http.Handler) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("CARAVAN_ADDR", server.URL)
	t.Setenv("NOMAD_ADDR", server.URL)
	t.Setenv("USER", "root")
}

func (f *fakeController) handler(t testing.TB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		var answer any = struct{}{}
		switch r.URL.Path {
		case report.RouteSlurmJobs:
			var query report.SlurmQuery
			assert.NoError(t, json.Unmarshal(body, &query))
			f.queries, answer = append(f.queries, query), f.list(query)
		case report.RouteSlurmNodes:
			answer = f.nodes
		case report.RouteSlurmCluster:
			answer = report.SlurmCluster{
				Name: "oracle", ShardsPerGPU: 4, Partitions: []report.SlurmPartition{{Name: "main", Pool: "default", Default: true}},
				Accounts: map[string]string{"root": "default", "vision": "images"}, QOS: map[string]report.SlurmQOS{"high": {Priority: 80}},
			}
		default:
			f.changes = append(f.changes, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.URL.Path, r.URL.Query().Get("id"), body)))
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}
}

func (f *fakeController) list(query report.SlurmQuery) report.SlurmJobs {
	answer := report.SlurmJobs{Now: submitted + 6}
	for _, job := range f.jobs {
		i := slices.IndexFunc(query.Numbers, func(n int64) bool { return n == job.Number || slurmjob.NomadID(n) == job.ID })
		if i >= 0 && !slices.Contains(answer.Found, query.Numbers[i]) {
			answer.Found = append(answer.Found, query.Numbers[i])
		}
		if (i >= 0 || len(query.Numbers) == 0) && (query.Scope != report.SlurmActive || !job.State.Ended()) {
			answer.Jobs = append(answer.Jobs, job)
		}
	}
	answer.Pack()
	return answer
}
