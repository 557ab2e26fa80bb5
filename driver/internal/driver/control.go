package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"caravan/driver/internal/state"
	"caravan/plugin/driverpb"
)

// WaitTask returns once every process of the task is gone.
func (d *Driver) WaitTask(ctx context.Context, request *driverpb.WaitTaskRequest) (*driverpb.WaitTaskResponse, error) {
	t, err := d.find(request.GetTaskId())
	if err != nil {
		return nil, err
	}
	if err := t.wait(ctx); err != nil {
		return nil, err
	}
	return &driverpb.WaitTaskResponse{Result: t.result(), Err: t.exit.Reason}, nil
}

// StopTask signals the task, and kills it after the timeout.
func (d *Driver) StopTask(ctx context.Context, request *driverpb.StopTaskRequest) (*driverpb.StopTaskResponse, error) {
	t, err := d.find(request.GetTaskId())
	if err != nil {
		return nil, err
	}
	signal, err := parseSignal(cmp.Or(request.GetSignal(), "SIGINT"))
	if err != nil {
		// A task must stop even if its kill_signal is misspelt.
		d.emit(t, fmt.Sprintf("Stopping with SIGINT: %v", err))
		signal = syscall.SIGINT
	}
	if t.admission != nil && t.admission.Restartable && !t.exited() {
		if err := t.State.MarkStopped(t.id()); err != nil {
			d.emit(t, fmt.Sprintf("The task can't restart in place: record its stop: %v", err))
		}
	}
	return &driverpb.StopTaskResponse{}, d.stop(ctx, t, signal, request.GetTimeout().AsDuration())
}

// DestroyTask forgets a task. Its state on disk stays until its allocation is collected.
func (d *Driver) DestroyTask(ctx context.Context, request *driverpb.DestroyTaskRequest) (*driverpb.DestroyTaskResponse, error) {
	t, err := d.find(request.GetTaskId())
	if err != nil {
		return nil, err
	}
	if !t.ended() && !request.GetForce() {
		return nil, errors.New("the task is still running")
	}
	if err := d.stop(ctx, t, syscall.SIGKILL, 0); err != nil {
		return nil, err
	}
	d.forget(t.id())
	return &driverpb.DestroyTaskResponse{}, nil
}

// stop returns when the task has ended. If ctx ends first, the supervisor carries on alone.
func (d *Driver) stop(ctx context.Context, t *task, signal syscall.Signal, timeout time.Duration) error {
	if d.finishWaiting(t, state.Killed(int(signal), "")); t.ended() {
		return nil
	}
	t.stopped.Store(true)
	if err := t.supervisor.Load().Stop(signal, timeout, ""); err != nil {
		return err
	}
	return t.wait(ctx)
}

// InspectTask returns the task's state.
func (d *Driver) InspectTask(_ context.Context, request *driverpb.InspectTaskRequest) (*driverpb.InspectTaskResponse, error) {
	t, err := d.find(request.GetTaskId())
	if err != nil {
		return nil, err
	}
	status := &driverpb.TaskStatus{
		Id: t.id(), Name: t.Nomad.GetName(), State: driverpb.TaskState_RUNNING,
		StartedAt: timestamppb.New(t.startedAt), CompletedAt: &timestamppb.Timestamp{}, Result: &driverpb.ExitResult{},
	}
	if t.ended() {
		status.State, status.CompletedAt, status.Result = driverpb.TaskState_EXITED, timestamppb.New(t.endedAt), t.result()
	}
	return &driverpb.InspectTaskResponse{Task: status}, nil
}
