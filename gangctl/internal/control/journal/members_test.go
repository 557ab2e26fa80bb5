package journal

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/history"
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
		booked, released := billedTime(&nomad.Alloc{Status: c.status, Tasks: c.tasks, Modified: at(modified)}, at(99))
		assert.Equal(t, []time.Time{at(c.booked), at(c.released)}, []time.Time{booked, released}, name)
	}
}

func TestUtilisationIsWeightedByShares(t *testing.T) {
	gpus := []history.Share{{UUID: "a", Milli: 750}, {UUID: "b", Milli: 250}}
	var busy mean
	busy = busy.withSample(gpus, map[string]float64{"a": math.NaN(), "b": -1, "other": 1})
	assert.Nil(t, busy.value())
	busy = busy.withSample(gpus, map[string]float64{"a": 1, "b": 0}).withSample(gpus, map[string]float64{"b": 0.25})
	assert.Equal(t, new(0.5), busy.value())
}
