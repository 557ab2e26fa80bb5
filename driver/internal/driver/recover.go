package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"caravan/driver/internal/config"
	"caravan/driver/internal/proc"
	"caravan/plugin/driverpb"
)

const handleVersion = 1

// handleState is the driver's part of the handle that Nomad stores.
type handleState struct {
	// Config is kept here because Nomad drops the block when its client restarts.
	Config    config.Task `json:"config"`
	StartedAt time.Time   `json:"started_at"`
	BootID    string      `json:"boot_id"`
}

func (t *task) handle() *driverpb.TaskHandle {
	data, _ := json.Marshal(handleState{t.Config, t.startedAt, proc.BootID()}) // Strings and a time always encode.
	return &driverpb.TaskHandle{Version: handleVersion, Config: t.Nomad, State: driverpb.TaskState_RUNNING, DriverState: data}
}

// RecoverTask takes up a task after a restart of the plugin or the client. It fails only for a
// task that can no longer be running, since Nomad then starts the task anew.
func (d *Driver) RecoverTask(_ context.Context, request *driverpb.RecoverTaskRequest) (*driverpb.RecoverTaskResponse, error) {
	handle := request.GetHandle()
	if _, err := d.find(handle.GetConfig().GetId()); err == nil {
		return &driverpb.RecoverTaskResponse{}, nil
	}
	if handle.GetVersion() != handleVersion {
		return nil, fmt.Errorf("read the task's handle: format %d is unknown to this driver; upgrade it", handle.GetVersion())
	}
	var stored handleState
	if err := json.Unmarshal(handle.GetDriverState(), &stored); err != nil {
		return nil, fmt.Errorf("read the task's handle: %w", err)
	}
	t, err := d.newTask(handle.GetConfig(), stored.Config, stored.StartedAt)
	if err == nil {
		err = d.resume(t, stored.BootID != proc.BootID())
	}
	if err != nil {
		return nil, err
	}
	d.remember(t)
	return &driverpb.RecoverTaskResponse{}, nil
}

func (d *Driver) resume(t *task, rebooted bool) error {
	run, ran, runErr := t.State.Run()
	_, exited, exitErr := t.State.Exit()
	switch {
	case runErr != nil:
		return runErr
	case ran && run.ID != t.id():
		return errors.New("the task has been started again since")
	case rebooted && (!exited || exitErr != nil):
		return errors.New("the task was lost when its node restarted")
	case d.adopt(t):
	case t.admission == nil || t.admission.Solo && !t.admission.AwaitsRelease && !t.needsProof():
		return errors.New("the driver has no record of the task")
	default:
		if err := d.begin(t); err != nil {
			d.finishWaiting(t, exitFor(err))
		}
	}
	return nil
}
