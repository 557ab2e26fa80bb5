package nomadtest

import (
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/admission"
	"caravan/internal/names"
)

var errNotRunning = errors.New("Task not running") //nolint:staticcheck // These are Nomad's words.

// clientState is an allocation as its client knows it. The servers hear of it a little later, and not
// at all while the node is cut off.
type clientState struct {
	// main is the group's first task. gate is nil if the group has none.
	main, gate *task
	admission  admission.Task
	// readyAt is when the main task's artifacts and templates arrive. reportMissingTemplateAt is when
	// the client adds the event which says that it waits for a template.
	readyAt, reportMissingTemplateAt time.Time
	// stopping says that the main task has been told to stop for good, and restarting that it will start again.
	stopping, restarting bool
	healthy              bool
	// unreported says that the servers have yet to hear of a change.
	unreported bool
	driverState
}

func newClientState(group *api.TaskGroup) clientState {
	r := clientState{main: &task{spec: group.Tasks[0]}}
	r.admission, _ = admission.Decode(r.main.spec.Env[admission.EnvKey]) // A job without the hold has none.
	for _, spec := range group.Tasks {
		if spec.Name == names.GateTask {
			r.gate = &task{spec: spec}
		}
	}
	return r
}

func (r *clientState) tasks() []*task {
	if r.gate == nil {
		return []*task{r.main}
	}
	return []*task{r.gate, r.main}
}

// runClient takes an allocation one step further, and may report on it.
func (n *Nomad) runClient(a *alloc) {
	if a.crashed && !a.node.connected() {
		return
	}
	if !a.main.dead() && n.advanceTasks(a) {
		a.unreported = true
	}
	if a.unreported && a.node.connected() && n.random.IntN(3) > 0 {
		n.report(a)
	}
}

// advanceTasks does the next thing that is due, and reports whether the state of a task has changed.
func (n *Nomad) advanceTasks(a *alloc) bool {
	switch {
	case a.main.state.State == "":
		for _, t := range a.tasks() {
			t.state.State = taskPending
			t.emit(api.TaskReceived, "Task received by client")
		}
		a.tasks()[0].emit(api.TaskSetup, "Building Task Directory")
	case a.commandShouldEnd():
		a.commandExits()
	case !a.stopping && a.node.connected() && (a.desiredToStop() || a.deleted()):
		a.stop()
	case a.stopping:
		return a.finishStopping()
	case a.replaces != nil && a.replaces.live() && !a.replaces.deleted():
		return false
	case a.gate != nil && !a.gate.dead():
		return n.runGate(a)
	case !a.main.running():
		return n.prepare(a)
	case a.command() == nil:
		return n.startCommand(a)
	default:
		return a.checkHealth()
	}
	return true
}

// prepare waits for the main task's artifacts and templates, and then starts it.
func (n *Nomad) prepare(a *alloc) bool {
	const missingAfter = 3 * time.Second
	now := time.Now()
	switch {
	case a.readyAt.IsZero():
		a.readyAt = now
		if a.gate != nil {
			a.main.emit(api.TaskSetup, "Building Task Directory")
		}
		if a.main.needsPreparation() {
			a.readyAt = now.Add(n.Preparation(a.history))
		} else if a.gate == nil && n.StartDelay != nil {
			a.readyAt = now.Add(n.StartDelay(a.history))
		}
		if len(a.main.spec.Artifacts) > 0 {
			a.main.emit(api.TaskDownloadingArtifacts, "Client is downloading artifacts")
		} else if a.main.needsPreparation() {
			a.reportMissingTemplateAt = now.Add(missingAfter)
		}
	case !now.Before(a.readyAt):
		recordNow(&a.history.Ready)
		n.startTask(a)
	case !a.reportMissingTemplateAt.IsZero() && now.After(a.reportMissingTemplateAt):
		a.reportMissingTemplateAt = time.Time{}
		a.main.emit("Template", "Missing: nomad.var.block(data@default.global)")
	default:
		return false
	}
	return true
}

func (a *alloc) stop() {
	a.stopping = true
	for _, t := range a.tasks() {
		if !t.dead() {
			t.emit(api.TaskKilling, "Sent interrupt")
		}
	}
	a.stopCommand(Stopped)
}

// finishStopping waits for the command, and for a download, which Nomad can't interrupt.
func (a *alloc) finishStopping() bool {
	if a.command() != nil || len(a.main.spec.Artifacts) > 0 && time.Now().Before(a.readyAt) {
		return false
	}
	for _, t := range a.tasks() {
		if t.running() {
			t.terminated(0)
			t.emit(api.TaskKilled, "Task successfully killed")
		}
		if !t.dead() {
			t.finish(false)
		}
	}
	return true
}

// commandExits does what Nomad does when the main task has exited.
func (a *alloc) commandExits() {
	exitCode := a.endCommand(a.ending)
	a.main.terminated(exitCode)
	switch {
	case a.stopping:
		a.main.emit(api.TaskKilled, "Task successfully killed")
		a.main.finish(false)
	case a.restarting:
		a.main.emit(api.TaskRestarting, "Task restarting in 0s")
		a.main.state.State, a.main.state.LastRestart = taskPending, time.Now()
		a.main.state.Restarts++
	default:
		a.main.finish(exitCode != 0 || a.JobType != api.JobTypeBatch)
	}
}

// restart is "nomad alloc restart". A template that changes does the same.
func (a *alloc) restart() error {
	if !a.node.connected() || a.command() == nil || a.stopping || a.restarting {
		return errNotRunning
	}
	a.main.emit(api.TaskRestartSignal, "User requested running tasks to restart")
	a.restarting, a.unreported = true, true
	a.stopCommand(Restarted)
	return nil
}

// checkHealth judges a service's member by its update block, or else by its migrate block.
func (a *alloc) checkHealth() bool {
	group := a.group()
	if a.healthy || a.JobType == api.JobTypeBatch || group.Migrate == nil {
		return false
	}
	least := *group.Migrate.MinHealthyTime
	if group.Update != nil && *group.Update.MaxParallel > 0 {
		least = *group.Update.MinHealthyTime
	}
	a.healthy = time.Since(a.main.state.StartedAt) >= least
	return a.healthy
}

// report sends the states of an allocation's tasks to the servers.
func (n *Nomad) report(a *alloc) {
	if a.ClientStatus == api.AllocClientStatusLost && !a.main.dead() {
		return
	}
	a.unreported = false
	if a.deleted() {
		return
	}
	a.TaskStates, a.ClientStatus = map[string]*api.TaskState{}, api.AllocClientStatusPending
	if a.main.dead() {
		a.ClientStatus = api.AllocClientStatusComplete
		recordNow(&a.history.Reported)
	}
	for _, t := range a.tasks() {
		a.TaskStates[t.spec.Name] = new(t.state)
		if t.state.Failed {
			a.ClientStatus = api.AllocClientStatusFailed
		} else if t.running() {
			a.ClientStatus = api.AllocClientStatusRunning
		}
	}
	if a.healthy {
		a.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: new(true)}
	}
	n.allocChanged(a)
}
