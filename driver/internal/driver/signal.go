package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/driver/internal/handlers"
	"caravan/driver/internal/proc"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/plugin/driverpb"
)

// SignalTask signals the task's command, or obeys one of the signals of packages admission and gate.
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
	name, toHandlers := strings.CutPrefix(name, admission.ToHandlers)
	signal, err := parseSignal(name)
	if err != nil {
		return err
	}
	if toHandlers {
		return d.signalHandlers(t, signal)
	}
	if client := t.supervisor.Load(); client != nil {
		return client.Signal(signal)
	}
	// A task that waits has no command yet, and will read its templates when it starts.
	return nil
}

// signalHandlers works from the plugin, so that it also serves tasks with an older supervisor.
func (d *Driver) signalHandlers(t *task, signal syscall.Signal) error {
	var processes []proc.Process
	if client, err := t.running(); err == nil {
		processes = client.Processes(proc.List)
	}
	pids := handlers.Find(processes, signal)
	if len(pids) == 0 {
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

func parseSignal(name string) (syscall.Signal, error) {
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("%q is not a signal such as SIGTERM", name)
}
