package driver

import (
	"fmt"
	"slices"
	"syscall"

	"caravan/driver/internal/state"
	"caravan/driver/internal/sticky"
	"caravan/driver/internal/supervisor"
)

// run starts the command, unless the task was stopped while it waited.
func (d *Driver) run(t *task, gangEnv map[string]string) error {
	if t.lacksProof() {
		return t.errNoProof()
	}
	if _, err := d.isolation(); err != nil {
		return err
	}
	if err := d.checkSharing(t); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	lock, err := t.State.Lock()
	if err != nil {
		return fmt.Errorf("lock the task's state: %w", err)
	}
	defer lock.Close()
	if t.ended() || d.adopt(t) {
		return nil
	}
	if len(t.Shares.GPUs) > 0 {
		policy := ""
		if t.admission != nil {
			policy = t.admission.Policy
		}
		// Sent first, so that it is there for a command that ends at once.
		d.emit(t, t.Shares.Describe(policy))
	}
	if t.admission != nil && t.admission.KeepsDisk {
		if err := sticky.Drop(t.alloc); err != nil {
			return fmt.Errorf("remove the stale copy of the sticky disk: %w", err)
		}
	}
	client, err := d.launch(t, gangEnv)
	if err != nil {
		_ = t.State.SaveExit(exitFor(err)) // The run may be on record, and whoever adopts it needs the cause.
		t.ReleaseLogs()
		return err
	}
	d.follow(t, client)
	return nil
}

// checkSharing returns why the task can't have its fractions of GPUs now.
func (d *Driver) checkSharing(t *task) error {
	if t.UsesMPS() {
		if err := d.ensureMPS(t.life); err != nil {
			return fmt.Errorf("%w, as it would have no MPS limits: %w", errTransient, err)
		}
		return nil
	}
	for _, fraction := range t.Shares.Fractions() {
		if fraction.Exclusive {
			return fmt.Errorf("%s is in the compute mode EXCLUSIVE_PROCESS, in which tasks can't share it without MPS; "+
				`ask for the whole GPU, or run "nvidia-smi -c DEFAULT" on the node`, fraction.UUID)
		}
	}
	return nil
}

// finishWaiting ends a task, unless some plugin process has started its command.
func (d *Driver) finishWaiting(t *task, exit state.Exit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended() || t.supervisor.Load() != nil {
		return
	}
	if lock, err := t.State.Lock(); err == nil {
		defer lock.Close()
	}
	if !d.adopt(t) {
		_ = t.State.SaveExit(exit) // Without it a recovered task waits again, and Nomad stops it again.
		t.ReleaseLogs()
		d.finish(t, exit)
	}
}

// adopt takes up what any plugin process has recorded of this start, and reports whether it has.
func (d *Driver) adopt(t *task) bool {
	if run, ran, _ := t.State.Run(); ran && run.ID == t.id() {
		d.follow(t, supervisor.Attach(t.State, run))
		return true
	}
	if t.admission != nil && t.State.Superseded(t.id()) {
		d.finish(t, state.Killed(int(syscall.SIGKILL), "the task has been started again since"))
		return true
	}
	exit, exited, err := t.State.Exit()
	if exited && err == nil {
		d.finish(t, exit)
	}
	return t.ended()
}

// follow guards a supervisor's task, and ends t when it ends.
func (d *Driver) follow(t *task, client *supervisor.Client) {
	t.supervisor.Store(client)
	d.startGuard(t.life, sharer{
		// A task that strays onto a peer's GPU may take no more there than the peer has booked.
		id: t.id(), fractions: realFractions(slices.Concat(t.Shares.GPUs, client.Run.PeerGPUs)), owns: client.Owns,
		tell: func(message string) { d.emit(t, message) },
		kill: func(reason string) error { return client.Stop(syscall.SIGKILL, 0, reason) },
	}, client.Run.HardLimited)
	go func() {
		exit := client.Wait()
		if t.oomKilled = exit.Code != 0 && exit.Reason == "" && !t.stopped.Load() && client.OOMKilled(); t.oomKilled {
			exit.Reason = "OOM Killed: the task passed its memory limit"
		}
		if exit.Reason == "" {
			exit.Reason = t.ShellError(exit.Code)
		}
		d.keepDisk(t)
		d.finish(t, exit)
	}()
}
