package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"caravan/driver/internal/cohort"
	"caravan/driver/internal/config"
	"caravan/driver/internal/launch"
	"caravan/driver/internal/share"
	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/plugin/driverpb"
)

const pruneInterval = 10 * time.Minute

// errTransient marks a failure to start that a restart policy may try again.
var errTransient = errors.New("the task can't start yet")

// StartTask starts a task, or lets it wait at the gate. Nomad repeats the call with the same ID
// if the plugin dies during it.
func (d *Driver) StartTask(_ context.Context, request *driverpb.StartTaskRequest) (*driverpb.StartTaskResponse, error) {
	t, err := d.start(request.GetTask())
	if err != nil {
		launch.Task{Nomad: request.GetTask()}.ReleaseLogs()
		failure, _ := status.New(codes.FailedPrecondition, err.Error()).
			WithDetails(&driverpb.RecoverableError{Recoverable: errors.Is(err, errTransient)})
		return nil, failure.Err()
	}
	d.remember(t)
	d.pruneSoon(state.Beside(t.Nomad.GetAllocDir()))
	return &driverpb.StartTaskResponse{Handle: t.handle()}, nil
}

func (d *Driver) start(nomad *driverpb.TaskConfig) (*task, error) {
	block, err := config.DecodeTask(nomad.GetMsgpackDriverConfig())
	if err != nil {
		return nil, err
	}
	t, err := d.newTask(nomad, block, time.Now())
	if err != nil {
		return nil, err
	}
	if run, found, _ := t.State.Run(); found {
		client := supervisor.Attach(t.State, run)
		if run.ID == t.id() {
			d.follow(t, client)
			return t, nil
		}
		// A client that died just after a start has no handle of it, and leaves it running.
		if err := client.Stop(syscall.SIGKILL, 0, ""); err != nil {
			return nil, fmt.Errorf("stop an earlier run of the task: %w", err)
		}
		client.Wait()
		d.forget(run.ID)
	}
	if err := cmp.Or(t.checkBooking(), t.checkUser()); err != nil {
		return nil, err
	}
	if err := d.checkTaskAPI(t); err != nil {
		return nil, err
	}
	// What may be well again at the next try is checked before the task's one start is used up.
	if !t.skipped() {
		if err := d.checkSharing(t); err != nil {
			return nil, err
		}
	}
	if err := t.claimStart(); err != nil {
		return nil, err
	}
	if err := t.State.Clear(); err != nil {
		return nil, err
	}
	return t, d.begin(t)
}

func (d *Driver) newTask(nomad *driverpb.TaskConfig, block config.Task, startedAt time.Time) (*task, error) {
	t := &task{Task: launch.Task{Nomad: nomad, Config: block, Plugin: d.config, AgentPaths: d.agentPaths()}, startedAt: startedAt}
	t.life, t.end = context.WithCancel(context.Background())
	t.gateKey = sync.OnceValues(gate.NewKey)
	if value, admitted := nomad.GetEnv()[admission.EnvKey]; admitted {
		decoded, err := admission.Decode(value)
		if err != nil {
			return nil, err
		}
		t.admission = &decoded
		if decoded.Owner != nil {
			t.AsOwner, t.MinUID = true, decoded.Owner.MinUID
		}
	}
	var err error
	if t.Shares, err = share.FromEnv(nomad.GetDeviceEnv()); err != nil {
		return nil, err
	}
	store := state.Beside(nomad.GetAllocDir())
	if t.State, err = store.Task(nomad.GetAllocId(), nomad.GetName()); err != nil {
		return nil, err
	}
	t.alloc = store.Alloc(nomad.GetAllocId())
	// A task that is recovered must not be lost to a full disk. Without the record, only its
	// sticky disk can't be taken over.
	if err := t.alloc.SaveNamespace(nomad.GetNamespace()); err != nil {
		d.log.Warn("failed to record an allocation's namespace", "alloc", nomad.GetAllocId(), "error", err)
	}
	return t, nil
}

// checkBooking returns an error unless Nomad placed the task as it was meant to.
func (t *task) checkBooking() error {
	if t.admission == nil {
		if t.Config.Gate {
			return errors.New("gate = true is for the task that the controller adds to a gang; set command instead")
		}
		if gate.HasPorts(t.Nomad.GetEnv()) {
			return errors.New(admission.Missing)
		}
		return t.Shares.CheckCurrent()
	}
	return errors.Join(t.Shares.Match(t.admission.Shares), t.Shares.CheckCurrent())
}

// claimStart uses up an admitted task's start, or returns why it has none left.
func (t *task) claimStart() error {
	if t.admission == nil {
		return nil
	}
	allowed, err := t.State.ClaimStart(t.id())
	if err == nil && !allowed && t.admission.Restartable {
		allowed, err = t.State.ClaimRestart(t.id())
	}
	if err != nil {
		return fmt.Errorf("record the task's start: %w", err)
	}
	if !allowed {
		return errors.New(admission.SecondStart + ": a gang restarts whole, through the controller")
	}
	if !t.admission.Solo {
		return nil
	}
	holder, err := state.Beside(t.Nomad.GetAllocDir()).ClaimToken(t.admission.Token, t.Nomad.GetAllocId())
	if err != nil {
		return fmt.Errorf("record the task's admission: %w", err)
	}
	if holder != t.Nomad.GetAllocId() {
		return fmt.Errorf("refused to start: this admission was already used by allocation %.8s; submit the job again with the hold", holder)
	}
	return nil
}

func (d *Driver) pruneSoon(store state.Store) {
	now, last := time.Now(), d.prunedAt.Load()
	if now.Sub(time.Unix(last, 0)) < pruneInterval || !d.prunedAt.CompareAndSwap(last, now.Unix()) {
		return
	}
	go d.prune(store)
}

func (d *Driver) prune(store state.Store) {
	if err := errors.Join(store.Prune(time.Now()), cohort.Prune(store)); err != nil {
		d.log.Warn("failed to prune the driver's state", "error", err)
	}
}
