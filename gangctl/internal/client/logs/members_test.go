package logs

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

// The first attempt started with one worker and grew by another. The second started with three.
func TestEarlierMembersHaveTheRanksOfTheirOwnAttempt(t *testing.T) {
	group := func(name string, count int) *api.TaskGroup {
		return api.NewTaskGroup(name, count).AddTask(api.NewTask("main", "caravan"))
	}
	first := &api.Job{TaskGroups: []*api.TaskGroup{group("worker", 1), group("helper", 1), group("worker--2", 1)}}
	second := &api.Job{TaskGroups: []*api.TaskGroup{group("worker", 3), group("helper", 1)}}
	answers := map[string]any{"/v1/job/train": second}
	var allocs []*api.AllocationListStub
	for version, job := range []*api.Job{first, second} {
		for _, g := range job.TaskGroups {
			id := *g.Name + "-of-" + itoa(int64(version+1))
			answers["/v1/allocation/"+id] = api.Allocation{Job: job}
			allocs = append(allocs, &api.AllocationListStub{
				ID: id, Name: "train." + *g.Name + "[0]", TaskGroup: *g.Name, JobVersion: uint64(version), CreateIndex: uint64(len(allocs)),
				TaskStates: map[string]*api.TaskState{"main": {StartedAt: time.Unix(1, 0)}},
			})
		}
	}
	answers["/v1/job/train/allocations"] = allocs
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, json.NewEncoder(w).Encode(answers[r.URL.Path]))
	}))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)

	job := &report.Job{ID: "train", Submitted: time.Unix(0, 0)}
	members, err := NewMerger(client, Options{}, nil, nil, nil).earlierMembers(t.Context(), job, []string{job.ID})
	require.NoError(t, err)
	ranks := map[string]int{}
	for _, member := range members {
		ranks[member.AllocID] = member.Rank
	}
	assert.Equal(t, map[string]int{"worker-of-1": 0, "helper-of-1": 1, "worker--2-of-1": 2, "worker-of-2": 0, "helper-of-2": 3}, ranks)
}

func TestAttemptsBeforeAChangedJobspecAreOfTheRun(t *testing.T) {
	ids := func(job *report.Job) (ids []string) {
		var allocs []*api.AllocationListStub
		for i, id := range []string{"earlier run", "first version", "second version"} {
			start := time.Unix(int64(10*i), 0)
			allocs = append(allocs, &api.AllocationListStub{
				ID: id, CreateIndex: uint64(i), CreateTime: start.UnixNano(), ModifyTime: time.Unix(60, 0).UnixNano(),
				TaskStates: map[string]*api.TaskState{"main": {StartedAt: start, FinishedAt: start.Add(5 * time.Second)}},
			})
		}
		for _, alloc := range pastAllocations(job, allocs) {
			ids = append(ids, alloc.ID)
		}
		return ids
	}
	job := &report.Job{Submitted: time.Unix(14, 0)}
	assert.Equal(t, []string{"second version"}, ids(job))
	job.Attempts = []report.Attempt{{Attempt: 1, Started: time.Unix(11, 0)}}
	assert.Equal(t, []string{"first version", "second version"}, ids(job))
}

func TestAMovedReplicaComesBeforeItsSuccessor(t *testing.T) {
	answers := map[string]any{
		"/v1/job/old/allocations": []*api.AllocationListStub{{
			ID: "before", JobID: "old", Name: "old.w[0]", CreateTime: 1, TaskStates: map[string]*api.TaskState{"main": {StartedAt: time.Unix(1, 0)}},
		}},
		"/v1/allocation/before": api.Allocation{Job: &api.Job{}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, json.NewEncoder(w).Encode(answers[r.URL.Path]))
	}))
	defer server.Close()
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)

	m := NewMerger(client, Options{Rank: 2}, nil, t.Output(), nil)
	m.discover(t.Context(), &report.Job{
		Submitted: time.Unix(0, 0), Parts: &report.Parts{},
		Members: []report.Member{{Job: "new", AllocID: "after", Rank: 2}}, FormerReplicas: []report.FormerReplica{{Job: "old", Rank: 2}},
	})
	require.Len(t, m.open, 2)
	assert.Equal(t, []string{"before", "after"}, []string{m.open[0].id, m.open[1].id})
}
