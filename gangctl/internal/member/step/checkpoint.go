package step

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/internal/gate"
)

// ErrCheckpoint says that a member has had its checkpoint signal. A step that ends with it was not
// started, or has saved its work, and must run again.
var ErrCheckpoint = errors.New("stopped for a checkpoint")

// Checkpoint is the path of the file by which the driver announces a member's checkpoint signal. The
// signal itself goes only to the steps. Outside Nomad the path is empty, and no checkpoint comes.
type Checkpoint string

// CheckpointOf returns the Checkpoint of the member whose environment is env.
func CheckpointOf(env Env) Checkpoint {
	if shared := env.Get("NOMAD_ALLOC_DIR"); shared != "" {
		return Checkpoint(filepath.Join(shared, gate.CheckpointFile))
	}
	return ""
}

// Begun reports whether the checkpoint has begun. The driver writes the file before it signals any
// step.
func (c Checkpoint) Begun() bool {
	if c == "" {
		return false
	}
	_, err := os.Lstat(string(c))
	return err == nil
}

// Watch returns a channel that is closed soon after the checkpoint has begun, unless ctx ends first.
func (c Checkpoint) Watch(ctx context.Context) <-chan struct{} {
	if c == "" {
		return nil
	}
	begun := make(chan struct{})
	go func() {
		for !c.Begun() {
			if !backoff.Sleep(ctx, 200*time.Millisecond) {
				return
			}
		}
		close(begun)
	}()
	return begun
}
