// Package idle_test checks on real agents that each task's use of its GPUs is shown, and that idle GPUs are taken back.
package idle_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
)

const config = `
queue "default" {
  idle { after = "2s" }
}
queue "stops" {
  idle {
    after  = "2s"
    action = "stop"
  }
}
queue "requeues" {
  idle {
    after        = "2s"
    action       = "requeue"
    max_requeues = 1
  }
}
queue "lends" {
  idle {
    after                  = "2s"
    action                 = "requeue"
    only_while_others_wait = true
  }
}
queue "unmeasured" {
  idle {
    after  = "2s"
    action = "stop"
  }
}
job_webhook {
  url    = %q
  secret = "a secret of the test"
}`

// lab is a cluster with a job webhook. Its nodes differ in their GPUs' models, by which jobs choose them.
type lab struct {
	nvml *gputest.StandIn

	mutex  sync.Mutex
	events map[string][]string
}

func TestIdleGPUs(t *testing.T) {
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 1)
	gpus[0].Model = "Measured"
	l := &lab{nvml: gputest.New(t, gpus), events: map[string][]string{}}
	webhook := httptest.NewServer(l)
	t.Cleanup(webhook.Close)
	const fast = "poll_interval = \"200ms\"\nslice_milli = 50\n"
	c := harness.Start(t, harness.Options{
		Nodes: []harness.NodeSpec{
			{GPUs: 8, GPUModel: "A100", DeviceConfig: fast}, {GPUs: 1, GPUModel: "T4", DeviceConfig: fast},
			{DeviceConfig: fast + fmt.Sprintf("nvml_library = %q", l.nvml.Library())},
		},
		Controller: harness.ControllerSpec{Config: fmt.Sprintf(config, webhook.URL)},
	})
	c.Together(map[string]harness.Subtest{
		"stop": l.stops, "requeue": l.requeuesAndThenStops, "only while others wait": l.lends, "without samples": l.sparesTheUnmeasured, "NVML": l.tellsNeighboursApart,
	})
}

func (l *lab) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var event struct{ Job, Type, Cause string }
	if json.NewDecoder(r.Body).Decode(&event) == nil {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.events[event.Job] = append(l.events[event.Job], strings.TrimSpace(event.Type+" "+event.Cause))
	}
}

func (l *lab) awaitEvents(c *harness.Cluster, job string, want ...string) {
	c.T().Helper()
	c.Poll(fmt.Sprint("the events ", want), func() error {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if !slices.Equal(l.events[job], want) {
			return fmt.Errorf("there are %q", l.events[job])
		}
		return nil
	})
}

func submit(c *harness.Cluster, queue, model, script string, flags ...string) string {
	c.T().Helper()
	args := slices.Concat([]string{"submit", "-memory", "64", "-queue", queue, "-gpu-model", model}, flags, []string{"--", "sh", "-c", script})
	return strings.TrimSpace(c.Gangctl(args...))
}

func awaitOutput(c *harness.Cluster, pattern string, args ...string) {
	c.T().Helper()
	c.Poll(fmt.Sprintf("gangctl %s to match %s", args, pattern), func() error {
		if output := c.Gangctl(args...); !regexp.MustCompile(pattern).MatchString(output) {
			return fmt.Errorf("it prints %s", output)
		}
		return nil
	})
}

func isIdle(s harness.Status) bool { return strings.Contains(strings.Join(s.Warnings, " "), "is idle") }

func (l *lab) stops(t *testing.T, c *harness.Cluster) {
	// It exits with 0 when it is told to stop, which must not pass for success.
	id := submit(c, "stops", "A100", "trap 'exit 0' INT TERM; CARAVAN_SIMULATED_GPU_USE=80 sleep 6; CARAVAN_SIMULATED_GPU_USE=1 sleep 600 & wait", "-gpus", "1")
	began := time.Now()
	status := c.EndsAs(id, "failed")
	assert.Greater(t, time.Since(began), 9*time.Second, "it was busy for 6 s, and then had 4 s")
	assert.Contains(t, status.Reason, "stopped as idle: it has used under 5% of its GPUs for ")
	l.awaitEvents(c, id, "job.started", "job.idle", "job.failed")
	awaitOutput(c, `"cause": "idle"`, "history", "-json", id)
	var bill struct {
		Booked float64 `json:"booked_gpu_hours"`
		Used   float64 `json:"used_gpu_hours"`
	}
	c.Eventually("the history to have its use", func() bool {
		return json.Unmarshal([]byte(c.Gangctl("history", "-json", id)), &bill) == nil && bill.Used > 0
	})
	assert.Less(t, bill.Used, 0.8*bill.Booked)
}

func (l *lab) requeuesAndThenStops(t *testing.T, c *harness.Cluster) {
	id := submit(c, "requeues", "A100", "sleep 600", "-n", "2", "-gang", "-gpus", "0.5", "-env", "CARAVAN_SIMULATED_GPU_USE=0")
	status := c.EndsAs(id, "failed")
	assert.Equal(t, []int{2, 0}, []int{status.Attempt, status.Restarts})
	assert.Contains(t, status.Reason, "was requeued for that 1 time before")
	l.awaitEvents(c, id, "job.started", "job.idle", "job.requeued idle", "job.started", "job.idle", "job.failed")
}

func (l *lab) lends(t *testing.T, c *harness.Cluster) {
	id := submit(c, "lends", "T4", "sleep 600", "-gpus", "1", "-priority", "70", "-env", "CARAVAN_SIMULATED_GPU_USE=2")
	c.WaitStatus(id, "a warning", isIdle)
	submit(c, "lends", "T4", "true", "-gpus", "1", "-n", "2", "-gang")
	c.Consistently("a job that can't start even so stops nobody", 4*time.Second, func() bool {
		status := c.Status(id)
		return status.State == "running" && status.Attempt == 1
	})
	other := submit(c, "default", "T4", "sleep 1", "-gpus", "1")
	assert.Equal(t, 1, c.EndsAs(other, "succeeded").Attempt, "the idle job doesn't take its room back, for all its priority")
	assert.Contains(t, c.WaitAttempt(id, 2).JSON, other+" needs its room")
}

func (l *lab) sparesTheUnmeasured(t *testing.T, c *harness.Cluster) {
	id := submit(c, "unmeasured", "A100", `[ "$GANG_RANK" = 0 ] && export CARAVAN_SIMULATED_GPU_USE=0; exec sleep 600`, "-n", "2", "-gang", "-gpus", "1")
	silent := submit(c, "lends", "A100", "sleep 600", "-gpus", "0.5")
	awaitOutput(c, `(?m) 0%\s*\n.* unknown\s*$`, "status", id)
	c.Consistently("a gang with one member of unknown use runs on", 7*time.Second, func() bool {
		status := c.Status(id)
		return status.State == "running" && !isIdle(status)
	})
	assert.Regexp(t, silent+` 500 .*unknown`, c.Gangctl("gpus"))
	assert.NotContains(t, c.Status(silent).JSON, "use_percent")
	l.awaitEvents(c, id, "job.started")
}

func (l *lab) tellsNeighboursApart(t *testing.T, c *harness.Cluster) {
	var ids []string
	var processes []gputest.Process
	for _, percent := range []int{20, 1} {
		// The process that uses the GPU has lost its environment, as one that sets its title has.
		id := submit(c, "default", "Measured", `env -i /bin/sleep 600 & echo "pid $!."; wait`, "-gpus", "0.5")
		alloc := c.WaitState(id, "running").Members[0].AllocID
		pid, err := strconv.Atoi(strings.Trim(c.WaitStdout(alloc, "main", "."), "pid .\n"))
		require.NoError(t, err)
		ids, processes = append(ids, id), append(processes, gputest.Process{PID: pid, Percent: percent})
	}
	l.nvml.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Processes, g.Utilization = processes, 21 })
	awaitOutput(c, ids[0]+` 500.*`+ids[1]+` 500.* 20%, 1%`, "gpus")
	c.WaitStatus(ids[1], "a warning", isIdle)
	assert.False(t, isIdle(c.Status(ids[0])))
	metrics := scrape(c)
	assert.Regexp(t, `caravan_gpus_in_use{model="Measured",pool="default"} 0\.21`, metrics)
	assert.Contains(t, metrics, `caravan_queue_idle_gpus{queue="default"} 0.5`)

	// Work that can't be given to a task, as under MPS, may be that of either.
	l.nvml.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Processes = []gputest.Process{{PID: os.Getpid(), Percent: 60}} })
	awaitOutput(c, ids[1]+` 500.* unknown, unknown`, "gpus")
	assert.False(t, isIdle(c.Status(ids[1])))
	metrics = scrape(c)
	assert.NotContains(t, metrics, `caravan_gpus_in_use{model="Measured"`)
	assert.Contains(t, metrics, `caravan_gpus_use_unknown{model="Measured",pool="default"} 1`)
}

func scrape(c *harness.Cluster) string {
	// Scrapes share an answer for up to a second.
	time.Sleep(time.Second)
	response, err := http.Get(c.Controller().Address + "/v1/metrics")
	require.NoError(c.T(), err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.T(), err)
	return string(body)
}
