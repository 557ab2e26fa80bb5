package nomad

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/internal/admission"
	"caravan/internal/userproof"
)

func TestOnlyTheFirstSignalEndsAWait(t *testing.T) {
	signal := func(name string, second int64) *api.TaskEvent {
		return &api.TaskEvent{Type: api.TaskSignaling, Time: second * 1e9, Details: map[string]string{"signal": name}}
	}
	events := []*api.TaskEvent{{Type: api.TaskReceived}, {Type: api.TaskStarted, Time: 1e9}}
	assert.Zero(t, readTask(&api.TaskState{Events: append(events, signal(userproof.Signal, 3600))}).Proved, "no task waits so long")
	for second := int64(2); second < 10; second += 2 {
		events = append(events, signal(userproof.Signal+"proof", second), signal(admission.ReleaseSignal, second+1))
	}
	task := readTask(&api.TaskState{Events: events})
	assert.Equal(t, []time.Time{time.Unix(2, 0), time.Unix(3, 0)}, []time.Time{task.Proved, task.Released})

	task = readTask(&api.TaskState{Events: append(events[1:], signal("SIGHUP", 10))})
	assert.Equal(t, []time.Time{{}, {}}, []time.Time{task.Proved, task.Released}, "Nomad has dropped an event")
}
