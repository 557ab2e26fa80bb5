package driver

import (
	"fmt"
	"syscall"

	"caravan/driver/internal/config"
	"caravan/driver/internal/state"
	"caravan/driver/internal/sticky"
	"caravan/driver/internal/supervisor"
	"caravan/internal/booking"
)

// run starts the command, unless the task was stopped while it waited.
func (d *Driver) run(t *task, gangEnv map[string]string) error {
	if _, err := d.isolation(); err != nil {
		return err
	}
	if t.UsesMPS() {
		if err := d.ensureMPS(t.life); err != nil {
			return fmt.Errorf("%w, as it would have no MPS limits: %w", errTransient, err)
		}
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
	client, err := t.Start(gangEnv)
	if err != nil {
		_ = t.State.SaveExit(exitFor(err)) // The run may be on record, and whoever adopts it needs the cause.
		t.ReleaseLogs()
		return err
	}
	d.follow(t, client)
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
		t.finish(exit)
	}
}

// adopt takes up what any plugin process has recorded of this start, and reports whether it has.
func (d *Driver) adopt(t *task) bool {
	if run, ran, _ := t.State.Run(); ran && run.ID == t.id() {
		d.follow(t, supervisor.Attach(t.State, run))
		return true
	}
	if t.admission != nil && t.State.Superseded(t.id()) {
		t.finish(state.Killed(int(syscall.SIGKILL), "the task has been started again since"))
		return true
	}
	exit, exited, err := t.State.Exit()
	if exited && err == nil {
		t.finish(exit)
	}
	return t.ended()
}

// follow guards a supervisor's task, and ends t when it ends.
func (d *Driver) follow(t *task, client *supervisor.Client) {
	t.supervisor.Store(client)
	for _, share := range t.Shares.Fractions() {
		if d.config.MemoryGuard != config.GuardOff && !share.Simulated {
			go d.guardShare(t, client, share)
		}
	}
	go func() {
		exit := client.Wait()
		if t.oomKilled = exit.Code != 0 && exit.Reason == "" && !t.stopped.Load() && client.OOMKilled(); t.oomKilled {
			exit.Reason = "OOM Killed: the task passed its memory limit"
		}
		d.keepDisk(t)
		t.finish(exit)
	}()
}

// guardShare warns only once, as Nomad keeps just a task's last few events.
func (d *Driver) guardShare(t *task, client *supervisor.Client, share booking.Booking) {
	for {
		breach := d.guard.Watch(t.life, share, client.Owns)
		if breach == "" {
			return
		}
		d.log.Warn("a task passed its share of GPU memory", "task", t.id(), "action", d.config.MemoryGuard, "figures", breach)
		if d.config.MemoryGuard == config.GuardWarn {
			d.emit(t, "Warning from the memory guard: "+breach)
			return
		}
		reason := "Killed by the memory guard: " + breach
		d.emit(t, reason)
		if client.Stop(syscall.SIGKILL, 0, reason) == nil {
			return
		}
	}
}
