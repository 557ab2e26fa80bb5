package driver

import (
	"fmt"
	"maps"
	"os"
	"time"

	"caravan/driver/internal/state"
	"caravan/internal/gate"
	"caravan/internal/names"
)

const gatePoll = 20 * time.Millisecond

// begin runs the task's command, or leaves the task waiting in the background.
func (d *Driver) begin(t *task) error {
	switch {
	case t.Config.Gate:
		go d.keepGate(t)
		return nil
	case t.Config.Interrupt != "":
		go d.interruptDownloads(t)
		return nil
	case t.admission == nil:
		return d.run(t, nil)
	case t.admission.KeepsDisk && t.Nomad.GetName() == names.KeepTask:
		go func() {
			d.keepDisk(t)
			d.finishWaiting(t, state.Exit{})
		}()
		return nil
	case t.skipped():
		// Nomad never stops a poststop task, so waiting would hold the allocation for ever.
		d.emit(t, "Skipped: the gang never started")
		d.finishWaiting(t, state.Exit{})
		return nil
	case t.admission.Solo:
		if err := d.openSolo(t); err != nil {
			return err
		}
	case !gate.IsOpen(t.SharedDir()):
		d.emit(t, "Waiting at the gate for the rest of the gang")
		go d.runWhenAllowed(t)
		return nil
	}
	if !t.keptBack() && !t.lacksProof() {
		return d.runMember(t)
	}
	// The controller takes a task that has started for one that can run, and releases its peers.
	if _, err := d.isolation(); err != nil {
		return err
	}
	if err := t.Check(); err != nil {
		return err
	}
	if member, shares := t.cohortMember(); shares {
		if err := member.Join(); err != nil {
			return err
		}
	}
	// The wait for a proof gets no event, since Nomad keeps only ten.
	if t.keptBack() {
		d.emit(t, "Ready, and waiting until the rest of the gang is")
	}
	go d.runWhenAllowed(t)
	return nil
}

// skipped reports whether this is a poststop task, and it is certain that no command of its
// allocation has run.
func (t *task) skipped() bool {
	if t.admission == nil || !t.admission.Poststop {
		return false
	}
	closed := !t.admission.Solo && !gate.IsOpen(t.SharedDir())
	return closed || t.admission.AllOurs && !t.alloc.HasRun()
}

// keptBack reports whether the task's command still waits for the release.
func (t *task) keptBack() bool {
	return t.admission.AwaitsRelease && !t.admission.Poststop && !t.alloc.Released()
}

// release lets the commands of a task's allocation run.
func (d *Driver) release(t *task) error {
	d.filesMu.Lock()
	defer d.filesMu.Unlock()
	if t.alloc.Released() {
		return nil
	}
	// The file comes first, so that every command finds it. None depends on it, though.
	if err := gate.MarkReleased(t.SharedDir()); err != nil {
		d.emit(t, fmt.Sprintf("Released, but failed to %v", err))
	}
	if err := t.alloc.Release(); err != nil {
		return fmt.Errorf("record the allocation's release: %w", err)
	}
	return nil
}

// openSolo does for the only member of a gang what the gate does for others.
func (d *Driver) openSolo(t *task) error {
	if err := d.takeOverDisk(t, t.admission.Previous); err != nil {
		return err
	}
	d.filesMu.Lock()
	defer d.filesMu.Unlock()
	return gate.OpenSolo(t.SharedDir(), t.Nomad.GetEnv())
}

// keepGate is the whole of the gate task.
func (d *Driver) keepGate(t *task) {
	alloc := gate.Alloc{
		ID: t.Nomad.GetAllocId(), Token: t.admission.Token, SharedDir: t.SharedDir(),
		Prepare: func(self gate.Member) error { return d.takeOverDisk(t, self.Previous) },
	}
	nextRoster := t.rosterInFile()
	if t.admission.RosterVariable != "" {
		nextRoster = d.rosterInVariable(t)
	}
	var passed bool
	var err error
	for !passed && err == nil && !t.ended() {
		var roster []byte
		if roster, err = nextRoster(); err == nil && !t.ended() {
			passed, err = gate.Pass(roster, alloc)
		}
	}
	d.finishWaiting(t, exitFor(err))
}

func (d *Driver) runWhenAllowed(t *task) {
	t.poll(func() bool { return (t.admission.Solo || gate.IsOpen(t.SharedDir())) && !t.keptBack() })
	t.awaitProof()
	if t.ended() {
		return
	}
	if err := d.runMember(t); err != nil {
		d.finishWaiting(t, exitFor(err))
	}
}

// runMember adds the gang's variables that the task lacks. A task that starts beside the gate
// has no template to read them through.
func (d *Driver) runMember(t *task) error {
	if t.admission.Solo {
		return d.run(t, nil)
	}
	env, err := gate.TaskEnv(t.SharedDir(), t.Nomad.GetName())
	if err != nil {
		return err
	}
	maps.DeleteFunc(env, func(key, _ string) bool {
		value, set := t.Nomad.GetEnv()[key]
		agents, inherited := os.LookupEnv(key)
		return set && (!inherited || value != agents)
	})
	return d.run(t, env)
}

// poll returns when done does, or the task ends.
func (t *task) poll(done func() bool) {
	ticker := time.NewTicker(gatePoll)
	defer ticker.Stop()
	for !t.ended() && !done() {
		select {
		case <-t.life.Done():
		case <-ticker.C:
		}
	}
}

func exitFor(err error) state.Exit {
	if err != nil {
		return state.Exit{Code: 1, Reason: err.Error()}
	}
	return state.Exit{}
}
