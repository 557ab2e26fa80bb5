package loop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

func TestJobsPastTheLimitWaitOutsideTheLine(t *testing.T) {
	f := newFleet(t, 0)
	f.jobs.Config.MaxWaiting = 4
	submit := func(namespace, id string, priority int) jobspec.Key {
		job := f.newJob()
		job.Namespace, job.ID, job.Priority = &namespace, &id, &priority
		return f.submit(job)
	}
	inLine := func() (ids []string) {
		for _, gang := range f.think().Snapshot.Gangs {
			ids = append(ids, f.decider.job(gang.ID).Key.ID)
		}
		return ids
	}
	var flood []jobspec.Key
	for i := range 4 {
		flood = append(flood, submit("busy", fmt.Sprint("flood", i), 50))
	}
	require.ElementsMatch(t, []string{"flood0", "flood1", "flood2", "flood3"}, inLine(), "at the limit")

	submit("busy", "urgent", 80)
	submit("quiet", "other", 10)
	require.ElementsMatch(t, []string{"urgent", "flood0", "flood1", "other"}, inLine())
	status := query.Job(f.think(), flood[2])
	require.Equal(t, report.Queued, status.State)
	require.Contains(t, status.Reason, "6 jobs wait, and max_waiting lets 4 into the line")

	ranBefore := f.jobs.edit(flood[3])
	ranBefore.Record = ranBefore.EditRecord()
	ranBefore.Record.Attempt = 1
	require.Contains(t, inLine(), "flood3", "a gang that has run keeps its place")

	f.collect(flood[0])
	require.Contains(t, inLine(), "flood2", "the next moves up")
	require.NotContains(t, query.Job(f.think(), flood[2]).Reason, "max_waiting")
}
