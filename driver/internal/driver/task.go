package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"caravan/driver/internal/launch"
	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/plugin/driverpb"
)

// task is one start of a Nomad task. It waits at the gate, for the release or for a proof, runs, and ends; the
// gate itself never runs.
type task struct {
	launch.Task
	// admission is nil for a task that the controller didn't admit.
	admission *admission.Task
	alloc     state.Alloc
	startedAt time.Time
	// gateKey makes the key at its first call. Another plugin process makes another.
	gateKey func() (*gate.Key, error)

	// life ends with the task. The fields below it may be read only then.
	life      context.Context
	end       context.CancelFunc
	exit      state.Exit
	oomKilled bool
	endedAt   time.Time

	// mu is held while the task leaves the waiting state.
	mu         sync.Mutex
	supervisor atomic.Pointer[supervisor.Client]
	// stopped keeps an earlier OOM kill of some child from being blamed for the end.
	stopped atomic.Bool
}

func (t *task) id() string { return t.Nomad.GetId() }

func (t *task) ended() bool { return t.life.Err() != nil }

func (t *task) finish(exit state.Exit) {
	t.exit, t.endedAt = exit, time.Now()
	t.end()
}

// exited is ended, but also knows of an exit that has yet to reach this plugin process.
func (t *task) exited() bool {
	_, found, _ := t.State.Exit()
	return found || t.ended()
}

func (t *task) running() (*supervisor.Client, error) {
	client := t.supervisor.Load()
	switch {
	case t.ended():
		return nil, errors.New("the task has ended")
	case client == nil && t.lacksProof():
		return nil, errors.New("the task is waiting for the controller's proof of its user, and has no process")
	case client == nil:
		return nil, errors.New("the task is waiting at the gate, and has no process")
	}
	return client, nil
}

func (t *task) wait(ctx context.Context) error {
	select {
	case <-t.life.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *task) result() *driverpb.ExitResult {
	result := exitResult(t.exit)
	result.OomKilled = t.oomKilled
	return result
}

func exitResult(exit state.Exit) *driverpb.ExitResult {
	return &driverpb.ExitResult{ExitCode: int32(exit.Code), Signal: int32(exit.Signal)}
}
