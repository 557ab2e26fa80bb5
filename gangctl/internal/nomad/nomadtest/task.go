package nomadtest

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// The states of a task.
const (
	taskPending = "pending"
	taskRunning = "running"
	taskDead    = "dead"
)

// task is a task as its client knows it.
type task struct {
	spec  *api.Task
	state api.TaskState
}

func (t *task) running() bool { return t.state.State == taskRunning }

func (t *task) dead() bool { return t.state.State == taskDead }

// needsPreparation reports whether the task needs something from outside. The template that reads the
// gang's variables from a file doesn't count.
func (t *task) needsPreparation() bool {
	return len(t.spec.Artifacts) > 0 || slices.ContainsFunc(t.spec.Templates, func(t *api.Template) bool { return *t.EmbeddedTmpl != "" })
}

// emit adds an event. Nomad keeps the last ten.
func (t *task) emit(kind, message string) *api.TaskEvent {
	const kept = 10
	event := &api.TaskEvent{Type: kind, DisplayMessage: message, Time: time.Now().UnixNano()}
	t.state.Events = append(slices.Clone(t.state.Events[max(0, len(t.state.Events)+1-kept):]), event)
	return event
}

func (t *task) start() {
	t.emit(api.TaskStarted, "Task started by client")
	t.state.State, t.state.StartedAt = taskRunning, time.Now()
}

func (t *task) terminated(exitCode int) {
	const killed = 128 + 9
	event := t.emit(api.TaskTerminated, fmt.Sprint("Exit Code: ", exitCode))
	event.ExitCode = exitCode
	if exitCode == killed {
		event.Signal = 9
	}
}

// finish ends the task for good. The model follows no restart or reschedule block.
func (t *task) finish(failed bool) {
	if failed {
		t.emit(api.TaskNotRestarting, "Policy allows no restarts").FailsTask = true
	}
	t.state.State, t.state.Failed, t.state.FinishedAt = taskDead, failed, time.Now()
}
