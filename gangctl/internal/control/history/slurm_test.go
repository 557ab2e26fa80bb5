package history

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

func slurmBatch(number int64, user string, from float64, tasks int) Batch {
	run, attempt := job(slurmjob.NomadID(number), user, from, from+1)
	run.Slurm = &slurmjob.Job{ID: number, Partition: "main"}
	if tasks == 0 {
		return batchOf(run, attempt)
	}
	run.Slurm.Array = &slurmjob.Array{Indexes: fmt.Sprint("1-", tasks), Count: tasks}
	task, attempt := job(run.Job+"/main.0", user, from, from+1)
	task.ParentRun, task.ArrayIndex = run.ID, new(1)
	return Batch{Runs: []Run{run, task}, Attempts: []Attempt{attempt}}
}

func testSlurmRuns(t *testing.T, options Options) {
	s := open(t, options)
	// Its name is what the search looks for in the entries of Slurm's jobs.
	other, _ := job("96", "alice", 2, 3)
	other.Name = `"slurm":{`
	requeued := slurmBatch(200, "bob", 500, 0)
	second := requeued.Attempts[0]
	second.ID, second.Number, second.Started, second.Members = "2", 2, at(500.5), []Member{{AllocID: "again", Node: "node-2", Booked: at(500.5)}}
	requeued.Attempts[0].Cause, requeued.Attempts = "requeued", append(requeued.Attempts, second)
	forgetful := requeued.Runs[0]
	forgetful.Revision, forgetful.Slurm = 2, nil
	write(t, s, slurmBatch(9, "alice", 0, 0), slurmBatch(95, "alice", 1, 10), batchOf(other), slurmBatch(106, "bob", 2, 0), requeued, batchOf(forgetful))

	find := func(namespaces []string, query report.SlurmQuery) (ids []string) {
		runs, err := s.SlurmRuns(t.Context(), namespaces, query)
		require.NoError(t, err)
		for _, run := range runs {
			ids = append(ids, run.ID)
		}
		return ids
	}
	assert.Equal(t, []string{"9", "95", "106", "200"}, find(lab, report.SlurmQuery{}))
	assert.Equal(t, []string{"106"}, find(lab, report.SlurmQuery{Users: []string{"bob", "carol"}, Until: at(400)}))
	assert.Equal(t, []string{"200"}, find(lab, report.SlurmQuery{Since: at(400), Names: []string{"train"}}))
	assert.Empty(t, find(lab, report.SlurmQuery{Names: []string{"test"}}))
	assert.Empty(t, find([]string{"other"}, report.SlurmQuery{Numbers: []int64{9, 97}}))
	// The numbers of the array's tasks have two lengths.
	for _, task := range []int64{96, 99, 100, 105} {
		assert.Equal(t, []string{"9", "95"}, find(lab, report.SlurmQuery{Numbers: []int64{9, task, 150}}), "task %d", task)
	}

	runs, err := s.SlurmRuns(t.Context(), lab, report.SlurmQuery{Numbers: []int64{95, 200}})
	require.NoError(t, err)
	require.Len(t, runs, 2)
	require.Len(t, runs[0].Tasks, 1)
	assert.Equal(t, 1, runs[0].Tasks[0].Index)
	assert.Equal(t, "node-1", runs[0].Tasks[0].Members[0].Node)
	assert.Equal(t, at(500.5), runs[1].Started)
	assert.Equal(t, "node-2", runs[1].Members[0].Node)
	require.Len(t, runs[1].Attempts, 1)
	assert.Equal(t, "node-1", runs[1].Attempts[0].Members[0].Node)
}
