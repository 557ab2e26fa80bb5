package upgrade_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// The types here have those fields of gangctl's JSON that an upgrade must not change. They are written
// out, and not taken from the product, so that they stay what the release promised.

type jobReport struct {
	State, Queue                          string
	Priority, Position, Attempt, Restarts int
	ExitCode                              int `json:"exit_code"`
	Submitted, Started, Ended             string
	Members                               []harness.Member
	Attempts                              []struct{ Started, Ended, Reason string }
	Parts                                 struct{ Total, Queued, Running, Succeeded, Failed int }
}

type gpuReport struct {
	UUID, Node  string
	Healthy     bool
	BookedMilli int `json:"booked_milli"`
	Holders     []holderReport
}

type holderReport struct {
	Milli     int
	Job, Task string
	AllocID   string `json:"alloc_id"`
}

type queueReport struct {
	Name             string
	Used, Demand     float64
	Running, Waiting int
	WaitingMembers   int `json:"waiting_members"`
}

// observation is the workload as its commands, Nomad and gangctl each see it. The maps are by job ID.
type observation struct {
	// Events has every start, signal and exit of a command, and Alive the commands that still run.
	Events map[string][]probe.Event
	Alive  map[string][]probe.Start
	// Allocations has a line for each that Nomad runs.
	Allocations []string
	Jobs        map[string]jobReport
	GPUs        []gpuReport
	Queues      []queueReport
}

func observe(c *harness.Cluster, w *workload) observation {
	o := observation{
		Events: map[string][]probe.Event{}, Alive: map[string][]probe.Start{}, Jobs: map[string]jobReport{},
		Allocations: runningAllocations(c), GPUs: ask[[]gpuReport](c, "gpus", "-json"), Queues: ask[[]queueReport](c, "queues", "-json"),
	}
	for _, job := range w.all() {
		o.Events[job.ID], o.Alive[job.ID] = job.Events(), alive(job)
		// The release reports nothing of a collected job.
		if job != w.collected {
			o.Jobs[job.ID] = ask[jobReport](c, "status", "-json", job.ID)
		}
	}
	for i := range o.Queues {
		// The release left out the members of an array that weren't jobs yet, which here are all that wait.
		o.Queues[i].Waiting -= o.Queues[i].WaitingMembers
		o.Queues[i].WaitingMembers = 0
	}
	for _, gpu := range o.GPUs {
		slices.SortFunc(gpu.Holders, func(a, b holderReport) int { return strings.Compare(a.AllocID, b.AllocID) })
	}
	return o
}

func runningAllocations(c *harness.Cluster) []string {
	allocs, _, err := c.API.Allocations().List(nil)
	require.NoError(c.T(), err)
	var lines []string
	for _, alloc := range allocs {
		if alloc.ClientStatus == "running" {
			task := alloc.TaskStates["main"]
			lines = append(lines, fmt.Sprintf("%s %s on %s: desired %s, %d restarts", alloc.Name, alloc.ID, alloc.NodeName, alloc.DesiredStatus, task.Restarts))
		}
	}
	slices.Sort(lines)
	return lines
}

// gpuHours is what gangctl says of each queue's GPU time. It was read between two moments.
type gpuHours struct {
	earliest, latest time.Time
	// booked is the total, since its start, and recent the decayed time of fair share. All are by queue.
	booked, recent map[string]float64
	since          map[string]string
}

func readGPUHours(c *harness.Cluster) gpuHours {
	hours := gpuHours{earliest: time.Now(), booked: map[string]float64{}, recent: map[string]float64{}, since: map[string]string{}}
	for _, usage := range ask[[]struct {
		Queue, Since string
		Booked       float64 `json:"booked_gpu_hours"`
	}](c, "usage", "-json") {
		hours.booked[usage.Queue], hours.since[usage.Queue] = usage.Booked, usage.Since
	}
	hours.latest = time.Now()
	for _, queue := range ask[[]struct {
		Name   string
		Recent float64 `json:"recent_gpu_hours"`
	}](c, "queues", "-json") {
		hours.recent[queue.Name] = queue.Recent
	}
	return hours
}

// assertGPUHoursCarriedOn checks that no GPU time was lost or billed twice since an earlier reading.
func assertGPUHoursCarriedOn(c *harness.Cluster, before gpuHours) {
	t := c.T()
	now := readGPUHours(c)
	require.Equal(t, before.since, now.since)
	assert.InEpsilon(t, before.booked["ended"], now.booked["ended"], 1e-6)
	assert.InEpsilon(t, before.recent["ended"], now.recent["ended"], 0.02, "it decays by half in a day")

	// The queue "whole" has held the same GPUs throughout, so its total must keep pace with the clock. An answer may
	// be a moment old, and then a later one is right. After time that was lost or billed twice, none is.
	const tolerance = 500 * time.Millisecond
	c.Poll("the GPU hours to keep pace with the clock", func() error {
		now := readGPUHours(c)
		billed := time.Duration((now.booked["whole"] - before.booked["whole"]) / wholeGPUs * float64(time.Hour))
		least, most := now.earliest.Sub(before.latest), now.latest.Sub(before.earliest)
		if billed < least-tolerance || billed > most+tolerance {
			return fmt.Errorf("%s were billed, and between %s and %s have passed", billed, least, most)
		}
		return nil
	})
}
