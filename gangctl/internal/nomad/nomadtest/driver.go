package nomadtest

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// Why the gate or the driver refuses to start a command.
const (
	RefusedStranger    = "this allocation is no member of the gang"
	RefusedSecondStart = admission.SecondStart
	RefusedUsedToken   = "refused to start: this admission was already used"
	RefusedBooking     = "refused to start: the booking isn't what the controller chose"
)

// driverState is what our driver knows of an allocation.
type driverState struct {
	// roster is the last one that the gate has received. key unseals a roster that comes as a signal.
	roster string
	key    *gate.Key
	// released says that admission.ReleaseSignal has come, and crashed that the task was lost in a
	// crash of its node.
	released, crashed bool
	program           Program
	// The command will end at endsAt, for this reason and with this code.
	endsAt   time.Time
	ending   Ending
	exitCode int
}

// command returns the command that runs, or nil.
func (a *alloc) command() *Command {
	if commands := a.history.Commands; len(commands) > 0 && commands[len(commands)-1].Ended.IsZero() {
		return &commands[len(commands)-1]
	}
	return nil
}

func (a *alloc) commandShouldEnd() bool { return a.command() != nil && !time.Now().Before(a.endsAt) }

func (a *alloc) endCommand(ending Ending) (exitCode int) {
	c := a.command()
	c.Ended, c.Ending, c.ExitCode = time.Now(), ending, a.exitCode
	return a.exitCode
}

var variableInTemplate = regexp.MustCompile(`nomadVar "([^"]*)"`)

// runGate starts the gate task, and ends it once the roster of its attempt has come: through
// the variable that it or its template reads, or else by a signal.
func (n *Nomad) runGate(a *alloc) bool {
	if templates := a.gate.spec.Templates; len(templates) > 0 {
		variable := n.variables[variableInTemplate.FindStringSubmatch(*templates[0].EmbeddedTmpl)[1]]
		if variable == nil || !a.node.connected() {
			return false
		}
		a.roster = variable.Items[gate.RosterItem]
	}
	if !a.gate.running() {
		a.gate.start()
		return true
	}
	decided, _ := admission.Decode(a.gate.spec.Env[admission.EnvKey]) // A gate without one reads no variable.
	if variable := n.variables[decided.RosterVariable]; variable != nil && a.node.connected() {
		a.roster = variable.Items[gate.RosterItem]
	}
	return a.passGate()
}

func (a *alloc) passGate() bool {
	roster, err := gate.Decode(a.roster)
	if err != nil || roster.Token != a.admission.Token {
		return false
	}
	rank := slices.IndexFunc(roster.Members, func(m gate.Member) bool { return m.Alloc == gate.ShortID(a.ID) })
	if rank >= 0 {
		a.history.Inherits = cmp.Or(roster.Members[rank].Previous, a.history.Inherits)
		a.gate.terminated(0)
		a.gate.finish(false)
		return true
	}
	a.history.Refused = RefusedStranger
	a.gate.terminated(1)
	a.gate.finish(true)
	a.main.emit(api.TaskSiblingFailed, "Task's sibling failed")
	a.main.finish(false)
	return true
}

// startTask has the driver start the main task, or refuse to.
func (n *Nomad) startTask(a *alloc) {
	if refusal := n.driverRefusal(a); refusal != "" {
		a.history.Refused = refusal
		a.main.emit(api.TaskDriverFailure, refusal)
		a.main.finish(true)
		return
	}
	a.restarting, a.crashed = false, false
	a.main.start()
	if a.interruptTarget() == "" {
		n.startCommand(a)
		return
	}
	for _, other := range n.onClients {
		if other.ID == a.interruptTarget() && other.node == a.node && other.stopping {
			other.readyAt = time.Now()
		}
	}
	a.main.terminated(0)
	a.main.finish(false)
}

// interruptTarget returns the ID of the allocation whose download this one exists to interrupt, or "".
func (a *alloc) interruptTarget() string {
	id, _ := a.main.spec.Config["interrupt"].(string) // Other tasks have none.
	return id
}

// driverRefusal returns why the driver refuses to start the main task, or "".
func (n *Nomad) driverRefusal(a *alloc) string {
	started := func(a *alloc) bool { return !a.main.state.StartedAt.IsZero() }
	chosen := func(booked Share, share admission.Share) bool {
		return booked.Milli == share.Milli && slices.Contains(share.GPUs, booked.GPU)
	}
	switch {
	case a.admission.Token == "":
		return ""
	case !slices.EqualFunc(a.history.Shares, a.admission.Shares, chosen):
		return RefusedBooking
	case started(a) && (!a.restarting || !a.admission.Restartable):
		return RefusedSecondStart
	case a.admission.Solo && slices.ContainsFunc(n.everPlaced, func(other *alloc) bool {
		return other != a && other.node == a.node && other.admission.Token == a.admission.Token && started(other)
	}):
		return RefusedUsedToken
	}
	return ""
}

// startCommand runs the command, unless it has yet to be released. Nomad sees no change either way.
func (n *Nomad) startCommand(a *alloc) bool {
	if !a.admission.AwaitsRelease || a.released {
		a.program = n.Program(a.history)
		a.endsAt, a.ending, a.exitCode = time.Now().Add(a.program.Length), Exited, a.program.ExitCode
		a.history.Commands = append(a.history.Commands, Command{Started: time.Now()})
	}
	return false
}

// stopCommand tells the command to stop.
func (a *alloc) stopCommand(ending Ending) {
	c := a.command()
	if c == nil || !c.Told.IsZero() {
		return
	}
	recordNow(&c.Told)
	a.endsAt, a.ending, a.exitCode = time.Now().Add(a.program.Lingers), ending, a.program.StopCode
	if timeout := *a.main.spec.KillTimeout; a.program.Lingers > timeout {
		a.endsAt, a.exitCode = time.Now().Add(timeout), 128+9
	}
}

func (a *alloc) signal(request *api.AllocSignalRequest) error {
	t := a.main
	if request.Task == names.GateTask && a.gate != nil {
		t = a.gate
	}
	if !a.node.connected() {
		return errors.New("no path to the node")
	}
	if !t.running() {
		return errNotRunning
	}
	t.emit(api.TaskSignaling, "Task being sent a signal").Details = map[string]string{"signal": request.Signal}
	a.unreported = true
	switch c := a.command(); {
	case request.Signal == admission.ReleaseSignal:
		a.released = true
		recordNow(&a.history.Cleared)
	case t == a.gate:
		return a.signalGate(request.Signal)
	case c == nil:
		a.history.SignalledEarly = true
	case c.Signalled.IsZero():
		recordNow(&c.Signalled)
		if a.program.Saves > 0 && c.Told.IsZero() {
			a.endsAt, a.ending, a.exitCode = time.Now().Add(a.program.Saves), Saved, 0
		}
	}
	return nil
}

func (a *alloc) signalGate(signal string) (err error) {
	if a.key == nil {
		if a.key, err = gate.NewKey(); err != nil {
			return err
		}
	}
	if signal == gate.KeySignal {
		return errors.New(a.key.Offer())
	}
	encoded, errSeal := a.key.Unseal(strings.TrimPrefix(signal, gate.RosterSignal))
	roster, errRoster := gate.Decode(string(encoded))
	decided, errAdmission := admission.Decode(a.gate.spec.Env[admission.EnvKey])
	if err := errors.Join(errSeal, errRoster, errAdmission); err != nil {
		return err
	}
	if gate.Digest(roster.Secret) != decided.SecretDigest {
		return errors.New("refused a roster that lacks the secret of this attempt")
	}
	a.roster = string(encoded)
	return nil
}

// crash ends the command without a task event. Nomad tries to start it again when the node is back.
func (a *alloc) crash() {
	if a.command() != nil {
		a.endCommand(Died)
	}
	if a.main.running() {
		a.main.state.State, a.crashed, a.restarting = taskPending, true, false
	}
}
