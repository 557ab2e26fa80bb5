// Package step runs steps on this machine: it books their share, starts them, and ends them.
package step

import (
	"context"
	"errors"
	"io"
	"strconv"
	"syscall"
	"time"

	"caravan/gangctl/internal/backoff"
)

// ErrFull says that a step was not started because other runs hold the room.
var ErrFull = errors.New("no room for the step")

// ErrLost says that the member that was given a step no longer answers.
var ErrLost = errors.New("lost the member")

// Spec is one step.
type Spec struct {
	// Command is shell text.
	Command string
	Seq     int64
	Slot    int
	// Timeout is 0 for none.
	Timeout time.Duration
	// Resumable makes the step end with ErrCheckpoint once the member's checkpoint has begun.
	Resumable bool
}

// Result is how a step ended. As in GNU parallel, Exit is 0 after a signal and -1 after a timeout.
type Result struct {
	Exit    int           `json:"exit"`
	Signal  int           `json:"signal"`
	Start   time.Time     `json:"start"`
	Runtime time.Duration `json:"runtime"`
}

// Failed reports whether the step did anything but exit with 0.
func (r Result) Failed() bool { return r.Exit != 0 || r.Signal != 0 }

// TimedOut reports whether the step was ended for running too long.
func (r Result) TimedOut() bool { return r.Exit < 0 }

// Status is the result as a shell would give it.
func (r Result) Status() int {
	if r.Exit == 0 && r.Signal != 0 {
		return 128 + r.Signal
	}
	return r.Exit & 0xff
}

// Runner starts the steps of one run. It is safe for concurrent use.
type Runner struct {
	allocator *Allocator
	need      Need
	env       Env
	dir       string
	shell     *shell
	grace     time.Duration

	checkpoint Checkpoint
}

// NewRunner returns a runner whose steps each book need, and start in dir with env.
func NewRunner(allocator *Allocator, need Need, env Env, dir string) *Runner {
	depth, _ := strconv.Atoi(env.Get(EnvDepth)) // Unset outside a step.
	depth = max(depth, 0) + 1
	env = env.With(EnvDepth + "=" + strconv.Itoa(depth))
	if dir != "" {
		env = env.With("PWD=" + dir)
	}
	// The grace shrinks with depth, so that a nested run has killed its steps before it is killed
	// itself.
	grace := 2 * time.Second / time.Duration(min(depth, 16))
	return &Runner{allocator: allocator, need: need, env: env, dir: dir, shell: newShell(env), grace: grace, checkpoint: CheckpointOf(env)}
}

// Run runs a step to its end. If ctx ends first, Run ends the step and returns ctx's error.
func (r *Runner) Run(ctx context.Context, spec Spec, stdout, stderr io.Writer) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if spec.Resumable && r.checkpoint.Begun() {
		return Result{}, ErrCheckpoint
	}
	gpus, ok := r.allocator.book(r.need)
	if !ok {
		return Result{}, ErrFull
	}
	defer r.allocator.free(r.need, gpus)
	env := r.env.With(append(r.allocator.bookingEnv(r.need, gpus, r.env),
		EnvSeq+"="+strconv.FormatInt(spec.Seq, 10), EnvSlot+"="+strconv.Itoa(spec.Slot))...)
	result, err := r.execute(ctx, spec, env, stdout, stderr)
	if err == nil && spec.Resumable && r.checkpoint.Begun() {
		return Result{}, ErrCheckpoint
	}
	if err == nil && stoppedFromOutside(result) {
		// Whatever stops a member signals its steps too, in any order. Such a step has not
		// failed, and logging it would keep a resumed run from doing it.
		if !backoff.Sleep(ctx, 250*time.Millisecond) {
			return Result{}, ctx.Err()
		}
	}
	return result, err
}

func stoppedFromOutside(r Result) bool {
	signal := syscall.Signal(r.Status() - 128)
	return signal == syscall.SIGTERM || signal == syscall.SIGINT || signal == syscall.SIGKILL
}

// AwaitRoom returns when a step would fit. Another run may still take the room first.
func (r *Runner) AwaitRoom(ctx context.Context) error { return r.allocator.awaitRoom(ctx, r.need) }
