package nomad

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/internal/admission"
)

func TestFailedTaskHasAMessage(t *testing.T) {
	received := &api.TaskEvent{Type: api.TaskReceived, DisplayMessage: "Task received by client"}
	final := &api.TaskEvent{Type: api.TaskNotRestarting, DisplayMessage: "Policy allows no restarts"}
	for want, events := range map[string][]*api.TaskEvent{
		"failed to reserve device": {received, {Type: "Task hook failed", DisplayMessage: "failed to reserve device"}, final},
		admission.GuardKilled:      {{Type: api.TaskTerminated, DisplayMessage: "Exit Code: 137"}, {Type: api.TaskDriverMessage, DisplayMessage: admission.GuardKilled}, final},
		"something new":            {received, {Type: "Unknown to us", DisplayMessage: "something new"}},
	} {
		assert.Equal(t, want, readTask(&api.TaskState{Failed: true, Events: events}).Message)
	}
}

func taskAfter(types ...string) Task {
	state := &api.TaskState{StartedAt: time.Unix(1, 0)}
	for _, kind := range types {
		state.Events = append(state.Events, &api.TaskEvent{Type: kind})
	}
	return readTask(state)
}

func TestOnlyATasksOwnEndIsASuccess(t *testing.T) {
	const started, asked, exited, again = api.TaskStarted, api.TaskRestartSignal, api.TaskTerminated, api.TaskRestarting
	assert.True(t, taskAfter(started, exited).Succeeded())
	assert.True(t, taskAfter(started, asked, exited, again, started, exited).Succeeded())
	assert.False(t, taskAfter(started, api.TaskKilling, exited).Succeeded())
	assert.False(t, taskAfter(started, asked, exited, again).Succeeded(), "it exited for its restart")
	assert.False(t, taskAfter(started, started, exited).Succeeded(), "it died unseen, and ran again")
}

func TestATaskSaysWhatKilledIt(t *testing.T) {
	killed := &api.TaskEvent{Type: api.TaskTerminated, Signal: 9, Details: map[string]string{"oom_killed": "true"}}
	task := readTask(&api.TaskState{Events: []*api.TaskEvent{{Type: api.TaskStarted}, killed}})
	assert.Equal(t, []any{137, 9, true}, []any{task.ExitCode, task.ExitSignal, task.OutOfMemory})
	task = readTask(&api.TaskState{Events: []*api.TaskEvent{{Type: api.TaskStarted}, killed, {Type: api.TaskRestarting}, {Type: api.TaskStarted}}})
	assert.Equal(t, []any{0, 0, false}, []any{task.ExitCode, task.ExitSignal, task.OutOfMemory})
}
