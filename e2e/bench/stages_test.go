//go:build bench

package bench

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// The stages, each named for who does the work that ends with it.
const (
	stageExitSeen    = "driver reports the exit"
	stageEndReported = "client reports the end"
	stageRegistered  = "command registers the job"
	stageAdmitted    = "controller admits it"
	stagePlaced      = "server places it"
	stageReceived    = "client has the member"
	stageAtGate      = "client starts the gate"
	stageGatePassed  = "controller opens the gate"
	stageTaskSetUp   = "client turns to the task"
	stageFirstStart  = "first command starts"
	stageLastStart   = "last command starts"
)

var stageOrder = []string{
	stageExitSeen, stageEndReported, stageRegistered, stageAdmitted, stagePlaced, stageReceived,
	stageAtGate, stageGatePassed, stageTaskSetUp, stageFirstStart, stageLastStart,
}

// stages says when the last member of a job reached each stage, in nanoseconds since 1970.
type stages map[string]int64

func (s stages) reach(stage string, at int64) { s[stage] = max(s[stage], at) }

func (s stages) and(others stages) stages {
	both := stages{}
	maps.Copy(both, s)
	maps.Copy(both, others)
	return both
}

// history has the stages before a job's commands started, and those after they had exited.
type history struct{ starting, ending stages }

// historyOf reads the stages from the times that Nomad keeps of a job and its ended allocations.
func historyOf(c *harness.Cluster, id string, allocs []*api.AllocationListStub) history {
	h := history{stages{}, stages{}}
	versions, _, _, err := c.API.Jobs().Versions(id, false, c.Query())
	require.NoError(c.T(), err)
	for _, version := range versions {
		switch *version.Version {
		case 0:
			h.starting.reach(stageRegistered, *version.SubmitTime)
		case 1:
			h.starting.reach(stageAdmitted, *version.SubmitTime)
		}
	}
	for _, alloc := range allocs {
		h.starting.reach(stagePlaced, alloc.CreateTime)
		// A server notes this time before it batches the reports, for up to 50 ms.
		h.ending.reach(stageEndReported, alloc.ModifyTime)
		for task, state := range alloc.TaskStates {
			for _, event := range state.Events {
				h.addEvent(event, task == names.GateTask)
			}
		}
	}
	return h
}

func (h history) addEvent(event *api.TaskEvent, ofGate bool) {
	switch {
	case event.Type == api.TaskReceived:
		h.starting.reach(stageReceived, event.Time)
	case event.Type == api.TaskStarted && ofGate:
		h.starting.reach(stageAtGate, event.Time)
	case event.Type == api.TaskTerminated && ofGate:
		h.starting.reach(stageGatePassed, event.Time)
	case event.Type == api.TaskSetup && !ofGate:
		h.starting.reach(stageTaskSetUp, event.Time)
	case event.Type == api.TaskTerminated:
		h.ending.reach(stageExitSeen, event.Time)
	}
}

// timeline has a row for each stage and a column for each way to submit, in milliseconds since one moment.
type timeline struct {
	table
	name, since string
}

// add notes one job's stages and the ordered starts of its commands.
func (t *timeline) add(column string, zero time.Time, reached stages, starts []time.Time) {
	reached = reached.and(stages{stageFirstStart: starts[0].UnixNano(), stageLastStart: starts[len(starts)-1].UnixNano()})
	for stage, at := range reached {
		t.table.add(stage, column, time.Unix(0, at).Sub(zero).Seconds()*1e3)
	}
	slices.SortFunc(t.rows, func(a, b string) int { return slices.Index(stageOrder, a) - slices.Index(stageOrder, b) })
}

// print shows the medians, and how far the last start varied between the rounds.
func (t *timeline) print(b *testing.B) {
	for _, column := range t.columns {
		samples := t.samples[[2]string{stageLastStart, column}]
		t.table.add("in the best round", column, slices.Min(samples))
		t.table.add("in the worst round", column, slices.Max(samples))
	}
	fmt.Printf("\nMilliseconds from the %s until each stage has ended for all members:", t.since)
	t.table.print(b)
}

// reportRatio compares the last starts of two columns, if both took part.
func (t *timeline) reportRatio(b *testing.B, column, baseline string) {
	if slices.Contains(t.columns, column) && slices.Contains(t.columns, baseline) {
		b.ReportMetric(t.median(stageLastStart, column)/t.median(stageLastStart, baseline), t.name+"-"+column+"/"+baseline)
	}
}
