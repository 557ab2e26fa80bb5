package nomad

import (
	"cmp"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/admission"
	"caravan/internal/userproof"
)

// Task is what a task's state and events say. Where Nomad has restarted it, how it ended is that
// of its last run.
type Task struct {
	// SetUp says that the client has prepared the allocation and got as far as this task.
	SetUp   bool
	Started time.Time
	// Finished is by the clock of its node, as Started is.
	Finished time.Time
	// Downloading says that the task waits for an artifact or an image, and Awaits names
	// that, or is Nomad's message about a template that it can't render.
	Downloading bool
	Awaits      string
	Ended       bool
	Failed      bool
	// Restarted says that Nomad started it again, or tried to, after it had died unseen.
	Restarted bool
	// RestartAsked is why Nomad was last asked to restart it, as by a changed template, or "".
	// Restarting says that it has yet to start again.
	RestartAsked string
	Restarting   bool
	// Unhealthy says that a check_restart block has stopped it.
	Unhealthy bool
	// Killed says that Nomad told it to stop before it exited.
	Killed   bool
	Exited   bool
	ExitCode int
	// ExitSignal is the number of the signal that killed it, or 0. OutOfMemory says that it passed its memory limit.
	ExitSignal  int
	OutOfMemory bool
	// Signals has the signals sent to it, as far as Nomad keeps their events. One that no process
	// handled is in Unhandled instead.
	Signals, Unhandled []string
	// Released and Proved are when the first release signal came, and the proof of its user for its first start.
	// Both are zero once Nomad has dropped events, since a signal may come again.
	Released, Proved time.Time
	// DiskTrouble is our driver's message about a sticky disk that it couldn't take over, or "".
	DiskTrouble string
	// Message is that of the event which best explains a failure.
	Message string
}

// ExitedCleanly reports whether the task exited with 0, without being told to stop.
func (t Task) ExitedCleanly() bool { return t.Exited && t.ExitCode == 0 && !t.Killed && !t.Failed }

// Succeeded is ExitedCleanly for a member's task, which must not have been started twice.
func (t Task) Succeeded() bool { return t.ExitedCleanly() && !t.Restarted }

// KilledOutright reports whether the task was told to stop, and had to be ended by SIGKILL.
func (t Task) KilledOutright() bool {
	return t.Killed && !t.Started.IsZero() && t.ExitCode == 128+int(syscall.SIGKILL)
}

// Events that Nomad's API has no names for.
const (
	// taskHookFailed is that of a GPU that the device plugin refuses, among others.
	taskHookFailed = "Task hook failed"
	taskTemplate   = "Template"
)

const awaitsImage = "its image"

var pullsImage = regexp.MustCompile(`(?i)download|pull`)

func readTask(state *api.TaskState) Task {
	t := Task{Started: state.StartedAt, Finished: state.FinishedAt, SetUp: !state.StartedAt.IsZero(), Ended: state.State == "dead", Failed: state.Failed}
	// running says that the task has started, and that Nomad hasn't decided to restart it since.
	running := false
	for _, event := range state.Events {
		switch event.Type {
		case api.TaskStarted:
			t.Restarted, running = t.Restarted || running, true
			t.Restarting, t.Killed, t.Exited, t.ExitCode, t.Message = false, false, false, 0, ""
			t.ExitSignal, t.OutOfMemory = 0, false
		case api.TaskRestarting:
			running = false
		case api.TaskSignaling:
			t.Signals = append(t.Signals, event.Details["signal"])
		case api.TaskDriverMessage:
			t.noteDriverMessage(event.DisplayMessage)
		default:
			t.notePreparation(event)
			t.noteEnd(event)
		}
	}
	t.noteClearance(state.Events)
	if t.Ended || !t.Started.IsZero() {
		t.Downloading, t.Awaits = false, ""
	}
	if t.Failed && t.Message == "" && len(state.Events) > 0 {
		t.Message = state.Events[len(state.Events)-1].DisplayMessage
	}
	return t
}

// noteClearance finds the signals for which our driver keeps a command back.
func (t *Task) noteClearance(events []*api.TaskEvent) {
	const keptEvents = 10
	// Anyone who may signal a task can send what looks like a proof, and shouldn't shorten a bill much by it.
	const longestWaitForProof = 5 * time.Minute
	if len(events) >= keptEvents && events[0].Type != api.TaskReceived {
		return
	}
	var firstStart time.Time
	for _, event := range events {
		switch at, signal := time.Unix(0, event.Time), event.Details["signal"]; {
		case event.Type == api.TaskStarted:
			firstStart = cmp.Or(firstStart, at)
		case event.Type != api.TaskSignaling:
		case signal == admission.ReleaseSignal:
			t.Released = cmp.Or(t.Released, at)
		case strings.HasPrefix(signal, userproof.Signal) && (firstStart.IsZero() || at.Sub(firstStart) <= longestWaitForProof):
			t.Proved = cmp.Or(t.Proved, at)
		}
	}
}

func (t *Task) notePreparation(event *api.TaskEvent) {
	switch event.Type {
	case api.TaskSetup:
		t.SetUp = true
	case api.TaskDownloadingArtifacts:
		t.Downloading, t.Awaits = true, "its artifacts"
	case taskTemplate:
		t.Downloading, t.Awaits = false, event.DisplayMessage
	}
}

func (t *Task) noteDriverMessage(message string) {
	switch last := len(t.Signals) - 1; {
	case last >= 0 && strings.HasPrefix(message, admission.NoHandler):
		t.Signals, t.Unhandled = t.Signals[:last], append(t.Unhandled, t.Signals[last])
	case strings.HasPrefix(message, admission.DiskNotMoved):
		t.DiskTrouble = message
	case strings.HasPrefix(message, admission.GuardKilled):
		t.Message = message // A container's own driver knows only of an exit code.
	case pullsImage.MatchString(message):
		t.Downloading, t.Awaits = true, awaitsImage
	}
}

func (t *Task) noteEnd(event *api.TaskEvent) {
	switch event.Type {
	case api.TaskRestartSignal:
		t.Killed = t.Killed || !t.Exited
		// A check_restart block asks for a restart too, but of a task that has failed.
		if strings.HasPrefix(event.DisplayMessage, "healthcheck:") {
			t.Unhealthy, t.Message = true, cmp.Or(t.Message, event.DisplayMessage)
		} else {
			t.RestartAsked, t.Restarting = cmp.Or(event.DisplayMessage, event.Type), true
		}
	case api.TaskKilling:
		t.Killed = t.Killed || !t.Exited
		if event.FailsTask {
			t.Message = cmp.Or(t.Message, event.DisplayMessage)
		}
	case api.TaskTerminated:
		if !t.Exited {
			t.Exited, t.ExitCode = true, exitCode(event)
			t.ExitSignal, t.OutOfMemory = event.Signal, event.Details["oom_killed"] == "true"
			t.Message = cmp.Or(t.Message, event.DisplayMessage)
		}
	case api.TaskDriverFailure, api.TaskSetupFailure, api.TaskFailedValidation, api.TaskArtifactDownloadFailed, taskHookFailed:
		t.Message = cmp.Or(t.Message, event.DisplayMessage)
	}
}

// exitCode is as a shell would give it.
func exitCode(event *api.TaskEvent) int {
	if event.ExitCode <= 0 && event.Signal != 0 {
		return 128 + event.Signal
	}
	return event.ExitCode
}
