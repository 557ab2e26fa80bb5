package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/driver/internal/handlers"
	"caravan/driver/internal/proc"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/userproof"
	"caravan/plugin/driverpb"
)

// SignalTask signals the task's command, or obeys one of the signals of packages admission, gate and userproof.
func (d *Driver) SignalTask(_ context.Context, request *driverpb.SignalTaskRequest) (*driverpb.SignalTaskResponse, error) {
	t, err := d.find(request.GetTaskId())
	if err != nil {
		return nil, err
	}
	return &driverpb.SignalTaskResponse{}, d.signal(t, request.GetSignal())
}

func (d *Driver) signal(t *task, name string) error {
	if name == admission.ReleaseSignal {
		return d.release(t)
	}
	if name == gate.KeySignal {
		return t.offerKey()
	}
	if sealed, isRoster := strings.CutPrefix(name, gate.RosterSignal); isRoster {
		return t.takeRoster(sealed)
	}
	if strings.HasPrefix(name, userproof.Signal) {
		return t.takeProof(name)
	}
	if text, isMessage := strings.CutPrefix(name, gate.MessageSignal); isMessage {
		if err := d.leaveMessage(t, text); err != nil {
			return err
		}
		name = unix.SignalName(gate.MessageBell)
	}
	name, toHandlers := strings.CutPrefix(name, admission.ToHandlers)
	signal, err := parseSignal(name)
	if err != nil {
		return err
	}
	if toHandlers {
		// A signal that is the job's gang_warn counts as a warning, even if it is its checkpoint signal too.
		warning := strings.HasPrefix(t.Nomad.GetEnv()["NOMAD_META_gang_warn"], name+"@")
		return d.signalHandlers(t, signal, !warning)
	}
	if client := t.supervisor.Load(); client != nil {
		return client.Signal(signal)
	}
	// A task that waits has no command yet, and will read its templates when it starts.
	return nil
}

// signalHandlers works from the plugin, so that it also serves tasks with an older supervisor.
func (d *Driver) signalHandlers(t *task, signal syscall.Signal, checkpoint bool) error {
	if checkpoint {
		d.markCheckpoint(t)
	}
	var processes []proc.Process
	if client, err := t.running(); err == nil {
		processes = client.Processes(proc.List)
	}
	pids := handlers.Find(processes, signal)
	// A run of steps stops at the file, so the task's exit no longer shows that its work is done.
	heard := len(pids) > 0 || checkpoint && handlers.RunSteps(processes)
	if !heard {
		d.emit(t, admission.NoHandler+unix.SignalName(signal)+", so it was not sent")
	}
	var errs []error
	for _, pid := range pids {
		if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			errs = append(errs, fmt.Errorf("send %s to process %d: %w", unix.SignalName(signal), pid, err))
		}
	}
	return errors.Join(errs...)
}

// markCheckpoint comes before the signal, so that gangctl parallel takes no step that has saved for finished.
func (d *Driver) markCheckpoint(t *task) {
	d.filesMu.Lock()
	defer d.filesMu.Unlock()
	if err := gate.MarkCheckpoint(t.SharedDir()); err != nil {
		d.emit(t, fmt.Sprintf("Before the checkpoint signal, failed to %v", err))
	}
}

func (d *Driver) leaveMessage(t *task, text string) error {
	d.filesMu.Lock()
	defer d.filesMu.Unlock()
	return gate.LeaveMessage(t.SharedDir(), text, time.Now())
}

func parseSignal(name string) (syscall.Signal, error) {
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("%q is not a signal such as SIGTERM", name)
}
