//go:build bench

package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// Nomad publishes gauges for every job at this interval. At its default of 1s they drown all else.
var collection = flag.String("collection", "10m", "the telemetry collection_interval of BenchmarkHeld's server")

// BenchmarkHeld has 5,000 held jobs wait. The baseline is 1,000 jobs without the hold, which wait
// in Nomad for the same reason: they ask for more memory than any node has.
func BenchmarkHeld(b *testing.B) {
	const burst = 1000
	telemetry := fmt.Sprintf("\ntelemetry { collection_interval = %q }", *collection)
	c := harness.Start(b, harness.Options{ServerConfig: profiling + telemetry, Nodes: harness.Nodes(1, 0)})
	server, controller := c.Servers[0].PID(), c.Controller().PID()
	var t table
	heap, waiting := liveHeap(b, c), 0
	for _, batch := range []struct {
		kind string
		jobs int
	}{{"held", scaled(5000)}, {"plain", scaled(1000)}} {
		j := job{held: batch.kind == "held", pool: "default", driver: names.Driver, members: 1, mib: 1 << 24, command: "/bin/true"}
		count, cpuBefore := float64(batch.jobs), cpuMillis(b, server)
		for done := 0; done < batch.jobs; done += burst {
			prefix, copies := fmt.Sprintf("%s-%d-", batch.kind, done), min(burst, batch.jobs-done)
			j.register(b, c, prefix, copies)
			waitEvaluated(b, c, fmt.Sprint(prefix, copies-1))
		}
		waiting += batch.jobs
		t.add(batch.kind, "jobs", count)
		t.add(batch.kind, "server CPU ms/job", (cpuMillis(b, server)-cpuBefore)/count)
		waitBlocked(b, c, waiting)
		before := heap
		heap = liveHeap(b, c)
		t.add(batch.kind, "server heap KB/job", (heap-before)/count)
		if j.held {
			require.Equal(b, "queued", c.Status("held-0-0").State)
			t.add(batch.kind, "controller peak MB", numberAfter(b, "VmHWM:", readFile(b, fmt.Sprintf("/proc/%d/status", controller)))*1024/1e6)
			addIdle(b, c, &t, batch.kind)
		}
	}
	t.print(b)
}

// waitEvaluated asks about one job, since a count of all would cost the server more than they do.
func waitEvaluated(b *testing.B, c *harness.Cluster, job string) {
	c.Eventually("Nomad to evaluate "+job, func() bool {
		evals, _, err := c.API.Jobs().Evaluations(job, nil)
		require.NoError(b, err)
		return len(evals) > 1
	})
}

// waitBlocked waits until Nomad has set so many jobs aside.
func waitBlocked(b *testing.B, c *harness.Cluster, jobs int) {
	c.Eventually("every job to be blocked", func() bool {
		count, _, err := c.API.Evaluations().Count(&api.QueryOptions{Filter: `Status == "blocked"`})
		require.NoError(b, err)
		return count.Count == jobs
	})
}

// addIdle watches for as long as lies between two of the controller's listings of Nomad's state,
// with 5,000 jobs.
func addIdle(b *testing.B, c *harness.Cluster, t *table, row string) {
	const lastSave, period = 6 * time.Second, 100 * time.Second
	raftIndex := func() float64 {
		self, err := c.API.Agent().Self()
		require.NoError(b, err)
		return number(b, self.Stats["raft"]["last_log_index"])
	}
	time.Sleep(lastSave)
	index, server, controller := raftIndex(), cpuMillis(b, c.Servers[0].PID()), cpuMillis(b, c.Controller().PID())
	time.Sleep(period)
	t.add(row, "idle: writes", raftIndex()-index)
	t.add(row, "server CPU %", (cpuMillis(b, c.Servers[0].PID())-server)/float64(period.Milliseconds())*100)
	t.add(row, "controller CPU %", (cpuMillis(b, c.Controller().PID())-controller)/float64(period.Milliseconds())*100)
}
