package loop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

func TestJobsPastTheLimitWaitOutsideTheLine(t *testing.T) {
	f := newFleet(t, 0)
	f.config.MaxWaiting = 4
	submit := func(namespace, id string, priority int) jobspec.Key {
		job := f.newJob()
		job.Namespace, job.ID, job.Priority = &namespace, &id, &priority
		return f.submit(job)
	}
	inLine := func() (ids []string) {
		f.decide(t.Context())
		for _, g := range f.snapshot.Gangs {
			ids = append(ids, f.snapshot.gangs[g.ID].key.ID)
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
	status := View{f.Controller}.Job(flood[2])
	require.Equal(t, report.Queued, status.State)
	require.Contains(t, status.Reason, "6 jobs wait, and max_waiting lets 4 into the line")

	f.gangs[flood[3]].Record = f.gangs[flood[3]].EditRecord()
	f.gangs[flood[3]].Record.Phase, f.gangs[flood[3]].Record.Attempt = record.Queued, 1
	require.Contains(t, inLine(), "flood3", "a gang that has run keeps its place")

	f.mirror.SetJob(flood[0], nil)
	require.Contains(t, inLine(), "flood2", "the next moves up")
	require.NotContains(t, View{f.Controller}.Job(flood[2]).Reason, "max_waiting")
}
