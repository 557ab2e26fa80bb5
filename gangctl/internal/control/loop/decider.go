package loop

import (
	"maps"
	"slices"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// decider asks the scheduler, and keeps what one decision hands to the next.
type decider struct {
	*core
	scheduler *sched.Scheduler
	builder   *snapshot.Builder
	// promised names the gangs that others were stopped for, and that have yet to run.
	promised []string
	// rounds is that of the last decision whose turns were carried out.
	rounds        sched.Rounds
	deferredRound deferredRound
}

func (d *decider) init(core *core) (err error) {
	d.core, d.builder = core, snapshot.NewBuilder()
	d.scheduler, err = sched.New(core.jobs.Config.Sched)
	return err
}

// schedulerChanged must be called after any change to the scheduler but a decision.
func (d *decider) schedulerChanged() { d.jobs.Scheduler = nil }

// reconfigure replaces the config, or changes nothing.
func (d *decider) reconfigure(cfg *config.Config) error {
	if err := d.scheduler.Reconfigure(cfg.Sched); err != nil {
		return err
	}
	d.schedulerChanged()
	d.jobs.setConfig(cfg)
	return nil
}

// newSnapshot returns one of the table as it is now, without the usage.
func (d *decider) newSnapshot() *sched.Snapshot {
	t := d.jobs
	t.limitLine(d.promised)
	taken := d.builder.Build(&t.State, maps.Keys(t.changed), d.promised)
	taken.Reservations, taken.Rounds = t.Decision.Reservations, d.rounds
	return taken
}

func (d *decider) takeSnapshot() {
	d.jobs.Snapshot = d.newSnapshot()
	d.jobs.Claims = d.builder.Claims()
}

func (d *decider) decide() {
	t := d.jobs
	if t.Scheduler == nil {
		t.Scheduler = d.scheduler.Clone()
	}
	t.Decision = d.scheduler.Decide(t.Snapshot)
	d.promised, d.rounds = slices.Clone(t.Decision.Promised), t.Decision.Rounds
	d.wakeAt(snapshot.Time(t.Decision.Wake))
}

// job returns the job of a gang of the snapshot. It returns nil if no decision can be carried out on
// that gang at all.
func (d *decider) job(id string) *state.Job {
	if key, ok := d.builder.Job(id); ok {
		return d.jobs.Jobs[key]
	}
	return nil
}

// idleJob is job, but also returns nil for one that can't be worked on just now. The decision about it is
// dropped, and the end of its work brings a new one.
func (d *decider) idleJob(id string) *state.Job {
	if j := d.job(id); j != nil && j.Idle() {
		return j
	}
	return nil
}
