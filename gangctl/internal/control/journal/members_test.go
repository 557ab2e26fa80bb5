package journal

import (
	"math"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// at returns a time so many seconds into a test, and the zero time for 0.
func at(seconds int) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0).UTC()
}

func ran(from, until int) nomad.Task { return nomad.Task{Started: at(from), Finished: at(until)} }

func TestTheBilledTimeIsThatOfTheJobsOwnTasks(t *testing.T) {
	const modified = 50
	type tasks = map[string]nomad.Task
	for name, c := range map[string]struct {
		status           string
		tasks            tasks
		booked, released int
	}{
		"at the gate":           {"pending", tasks{names.GateTask: ran(1, 0), "main": {}}, 0, 0},
		"running":               {"running", tasks{names.GateTask: ran(1, 2), "main": ran(3, 0)}, 3, 0},
		"after a prestart task": {"running", tasks{"prestart": ran(3, 4), "main": {}}, 3, 0},
		"with a poststop task":  {"complete", tasks{"main": ran(3, 10), "poststop": ran(11, 12)}, 3, 12},
		"rolled back":           {"complete", tasks{names.GateTask: ran(1, 9), "main": ran(0, 9)}, modified, modified},
		"on a lost node":        {"lost", tasks{"main": ran(3, 0)}, 3, modified},
		"out of touch":          {"unknown", tasks{"main": ran(3, 0)}, 3, modified},
		"by a clock set back":   {"failed", tasks{"main": ran(30, 20)}, 30, 30},
	} {
		span := billedTime(&nomad.Alloc{Status: c.status, Tasks: c.tasks, Modified: at(modified)}, role{}, at(99))
		assert.Equal(t, []time.Time{at(c.booked), at(c.released)}, []time.Time{span.from, span.until}, name)
	}
}

func TestTheWaitForASignalIsNotBilled(t *testing.T) {
	main := []string{"main"}
	signalled := func(until, proved, released int) nomad.Task {
		return nomad.Task{Started: at(3), Finished: at(until), Proved: at(proved), Released: at(released)}
	}
	for name, c := range map[string]struct {
		waits waits
		// The task as it is seen, one time after another.
		seen   []nomad.Task
		booked int
	}{
		"a proof":                 {waits{proof: main}, []nomad.Task{ran(3, 0), signalled(9, 5, 0)}, 5},
		"a proof and a release":   {waits{proof: main, release: main}, []nomad.Task{ran(3, 0), signalled(0, 5, 0), signalled(9, 5, 7)}, 7},
		"events that are dropped": {waits{release: main}, []nomad.Task{signalled(0, 0, 7), ran(3, 9)}, 7},
		"events never seen":       {waits{release: main}, []nomad.Task{ran(3, 9)}, 3},
		"a restart":               {waits{proof: main}, []nomad.Task{signalled(0, 5, 0), ran(8, 9)}, 5},
		"never released":          {waits{release: main, unreleased: true}, []nomad.Task{ran(3, 0), ran(3, 9)}, 9},
		"signals that none needs": {waits{}, []nomad.Task{ran(3, 0), signalled(9, 8, 8)}, 3},
	} {
		// One leader sees it all. The database hears of each sight from another.
		var ofOneLeader, stored history.Member
		for _, task := range c.seen {
			alloc := &nomad.Alloc{ID: "a", Status: "running", Tasks: map[string]nomad.Task{"main": task}, Holdings: &nomad.Holdings{}}
			as := role{group: &jobspec.Group{Source: &api.TaskGroup{}}, waits: c.waits}
			ofOneLeader = memberOf(alloc, nil, as, ofOneLeader, at(99))
			fresh := memberOf(alloc, nil, as, history.Member{}, at(99))
			fresh.MergeBooked(stored)
			stored = fresh
		}
		assert.Equal(t, []time.Time{at(c.booked), at(c.booked)}, []time.Time{ofOneLeader.Booked, stored.Booked}, name)
	}
}

func TestSamplesAreWeightedByTheirLengths(t *testing.T) {
	busy := mean{}.withSample(math.NaN(), SampleInterval).withSample(-1, SampleInterval)
	assert.Nil(t, busy.value())
	assert.Equal(t, new(0.25), busy.withSample(1, SampleInterval).withSample(0, 3*SampleInterval).value())
}
