package loop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// BenchmarkSqueue times the controller's answer about 10,000 jobs that wait for a full cluster. Each answer is the first
// from a new state, which has yet to work out why they wait. The baseline is the list of gangctl status.
func BenchmarkSqueue(b *testing.B) {
	const nodes, waiting = 100, 10_000
	f := newFleet(b, nodes)
	f.fill()
	for number := int64(1); number <= waiting; number++ {
		request := slurmjob.Job{
			ID: number, Cluster: "caravan", Partition: "default", Nodes: []slurmjob.Node{{Tasks: 1, CPUs: 4, MemoryMiB: 4096, GPUs: 1}}, CPUsPerTask: 4,
			SubmitHost: "login", SubmitDir: "/home/alice/sweep", WorkDir: "/home/alice/sweep", Output: fmt.Sprintf("runs/%d.out", number),
		}
		job := f.newJob().SetMeta(slurmjob.MetaKey, request.Encode())
		job.ID = new(slurmjob.NomadID(number))
		f.submit(job)
	}
	var baseline float64
	for _, c := range []struct {
		name   string
		answer func(*state.State) any
	}{
		{"status", func(s *state.State) any { return query.Jobs(s, func(string) bool { return true }) }},
		{"squeue", func(s *state.State) any {
			answer, _ := query.SlurmJobs(s, query.SlurmSearch{SlurmQuery: report.SlurmQuery{Scope: report.SlurmActive}, MayRead: func(jobspec.Key) bool { return true }})
			require.Len(b, answer.Jobs, waiting)
			answer.Pack()
			return answer
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var cpu float64
			var size int
			for b.Loop() {
				f.arrive(1)
				published := f.think()
				cpu += cpuMillis(b, func() {
					text, err := json.Marshal(c.answer(published))
					require.NoError(b, err)
					size = len(text)
				})
			}
			cpu /= float64(b.N)
			baseline = cmp.Or(baseline, cpu)
			b.ReportMetric(cpu, "cpu-ms")
			b.ReportMetric(cpu/baseline, "cpu/status")
			b.ReportMetric(float64(size)/1e6, "MB")
		})
	}
}
