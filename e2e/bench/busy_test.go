//go:build bench

package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// BenchmarkBusy times the admission of new jobs while the controller has other things to do: 50 clients
// poll it, or Nomad has just collected 2,000 ended jobs. The baseline is the same cluster when it is quiet.
func BenchmarkBusy(b *testing.B) {
	const rounds, perRound = 4, 10
	c := harness.Start(b, harness.Options{ServerConfig: `telemetry { collection_interval = "10m" }`, Nodes: harness.Nodes(1, 0)})
	ended := scaled(2000)
	endJobs(b, c, ended)
	var t table
	p := prober{b: b, c: c, table: &t, worst: map[string]float64{}}
	for round := range rounds {
		for _, load := range inTurn(round, []struct {
			name    string
			clients int
			pause   time.Duration
		}{{"quiet", 0, 0}, {"50 clients, each second", 50, time.Second}, {"50 clients, without a pause", 50, 0}}) {
			stop := poll(b, c, load.clients, load.pause)
			time.Sleep(time.Second)
			for range perRound {
				p.admitOne(load.name)
			}
			stop(&t, load.name)
		}
	}

	const collected = "after the collection"
	stop := poll(b, c, 1, 100*time.Millisecond)
	require.NoError(b, c.API.System().GarbageCollect())
	for remains(b, c, "ended-") {
		time.Sleep(10 * time.Millisecond)
	}
	began := time.Now()
	for p.admitOne(collected); hasRecords(b, c, ended/10); {
		p.admitOne(collected)
	}
	t.add(collected, "s until 90% are in the history", time.Since(began).Seconds())
	stop(&t, collected)
	for _, row := range t.rows {
		t.add(row, "ratio", t.median(row, admittedColumn)/t.median("quiet", admittedColumn))
		t.add(row, "slowest ms", p.worst[row])
		t.add(row, "jobs", float64(len(t.samples[[2]string{row, admittedColumn}])))
	}
	t.print(b)
}

// endJobs leaves so many jobs that were stopped while they waited, each with its record.
func endJobs(b *testing.B, c *harness.Cluster, count int) {
	job{held: true, pool: "default", driver: names.Driver, members: 1, mib: 1 << 24, command: "/bin/true"}.register(b, c, "ended-", count)
	together(b, count, func(i int) error {
		_, _, err := c.API.Jobs().Deregister(fmt.Sprint("ended-", i), false, nil)
		return err
	})
	c.Eventually("a record for each job", func() bool { return hasRecords(b, c, count) })
	c.Eventually("Nomad to evaluate them", func() bool {
		pending, _, err := c.API.Evaluations().Count(&api.QueryOptions{Filter: `Status == "pending" or Status == "blocked"`})
		require.NoError(b, err)
		return pending.Count == 0
	})
}

func hasRecords(b *testing.B, c *harness.Cluster, atLeast int) bool {
	records, _, err := c.API.Variables().PrefixList("caravan/jobs/", &api.QueryOptions{PerPage: int32(atLeast)})
	require.NoError(b, err)
	return len(records) >= atLeast
}

func remains(b *testing.B, c *harness.Cluster, prefix string) bool {
	jobs, _, err := c.API.Jobs().List(&api.QueryOptions{Prefix: prefix, PerPage: 1})
	require.NoError(b, err)
	return len(jobs) > 0
}

const admittedColumn = "admitted after ms"

// prober submits one small job after another.
type prober struct {
	b     *testing.B
	c     *harness.Cluster
	table *table
	worst map[string]float64
	jobs  int
}

// admitOne notes the time from a job's registration to that of its admitted version, by Nomad's own stamps.
func (p *prober) admitOne(row string) {
	p.jobs++
	prefix := fmt.Sprintf("probe-%d-", p.jobs)
	job{held: true, pool: "default", driver: names.Driver, members: 1, mib: 10, command: "/bin/true"}.register(p.b, p.c, prefix, 1)
	// Waiting for the end keeps one job's start out of the next one's time.
	for options := new(api.QueryOptions); ; {
		current, meta, err := p.c.API.Jobs().Info(prefix+"0", options)
		require.NoError(p.b, err)
		if *current.Status == "dead" {
			break
		}
		options.WaitIndex = meta.LastIndex
	}
	versions, _, _, err := p.c.API.Jobs().Versions(prefix+"0", false, nil)
	require.NoError(p.b, err)
	submitted, admitted := versions[len(versions)-1], versions[len(versions)-2]
	millis := float64(*admitted.SubmitTime-*submitted.SubmitTime) / 1e6
	p.table.add(row, admittedColumn, millis)
	p.worst[row] = max(p.worst[row], millis)
}

// poll has some clients ask for the status of all jobs and for the metrics, again and again. stop notes how
// that went, and fails the benchmark if any request has.
func poll(b *testing.B, c *harness.Cluster, clients int, pause time.Duration) (stop func(t *table, row string)) {
	var group errgroup.Group
	var stopped atomic.Bool
	var requests, waited atomic.Int64
	client, began := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}, time.Now()
	get := func(path string) error {
		asked := time.Now()
		response, err := client.Get(c.Controller().Address + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s: %w", path, response.Status, err)
		}
		requests.Add(1)
		waited.Add(int64(time.Since(asked)))
		return nil
	}
	for i := range clients {
		group.Go(func() (err error) {
			time.Sleep(pause * time.Duration(i) / time.Duration(clients))
			for ; err == nil && !stopped.Load(); time.Sleep(pause) {
				err = errors.Join(get("/v1/jobs"), get("/metrics"))
			}
			return err
		})
	}
	return func(t *table, row string) {
		stopped.Store(true)
		require.NoError(b, group.Wait())
		client.CloseIdleConnections()
		if count := float64(requests.Load()); count > 0 {
			t.add(row, "requests/s", count/time.Since(began).Seconds())
			t.add(row, "mean ms of one", float64(waited.Load())/count/1e6)
		}
	}
}
