package driver

import (
	"fmt"
	"strconv"

	"caravan/driver/internal/cohort"
	"caravan/driver/internal/config"
	"caravan/driver/internal/launch"
	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
)

// launch sets up a task's limits and devices, and starts its command.
func (d *Driver) launch(t *task, gangEnv map[string]string) (client *supervisor.Client, err error) {
	setup := launch.Setup{GangEnv: gangEnv}
	tell := func(message string) { d.emit(t, message) }
	if setup.Cgroup, err = t.Limit(tell); err != nil {
		return nil, err
	}
	d.prepareHardware(t)
	// A job may trade the hard limit for the guard, but not for nothing.
	if t.Config.HardLimit == nil || *t.Config.HardLimit || d.config.MemoryGuard != config.GuardKill {
		setup.HardLimited = d.setHardLimit(t.Shares, setup.Cgroup.Unified, tell)
	}
	member, shares := t.cohortMember()
	if !shares {
		if t.admission != nil && t.admission.SharedIPC && d.config.Isolated() && !d.config.AllowSharedIPC {
			tell("Running without gang_ipc, which this node forbids with allow_shared_ipc = false")
		}
		setup.Ordinals, _ = d.ordinals(t, nil)
		return t.Start(setup)
	}
	err = member.Run(func(with cohort.Cohort) (counted []string) {
		if with.Size > 1 {
			setup.Cohort = with
			tell(fmt.Sprintf("Sharing memory and access to GPUs among %d tasks of the gang on this node", with.Size))
		}
		setup.Ordinals, counted = d.ordinals(t, with.PeerGPUs)
		return counted
	}, func() (err error) {
		client, err = t.Start(setup)
		return err
	})
	if client == nil {
		d.leaveCohort(t)
		return nil, err
	}
	if err != nil {
		d.log.Warn("failed to record a task's cohort", "task", t.id(), "error", err)
	}
	return client, nil
}

// cohortMember reports whether the task is to share memory with others of its gang. Without
// isolation all tasks do.
func (t *task) cohortMember() (cohort.Member, bool) {
	// Only tasks that await the release are all here before the first of them runs.
	if t.admission == nil || !t.admission.SharedIPC || !t.admission.AwaitsRelease || !t.Plugin.Isolated() || len(t.Shares.GPUs) == 0 {
		return cohort.Member{}, false
	}
	store := state.Beside(t.Nomad.GetAllocDir())
	// The namespace and the job come from Nomad, so no jobspec can claim another's. Tasks that differ
	// in the rest can't open each other's files or sockets, and NCCL fails if it takes them for neighbours.
	gang := store.Gang(t.Nomad.GetNamespace(), t.Nomad.GetJobId(), t.admission.Token,
		t.UserName(), strconv.FormatBool(t.UsesMPS()), t.Nomad.GetNetworkIsolationSpec().GetPath())
	return cohort.Member{Store: store, Gang: gang, Self: state.Peer{ID: t.id(), Dir: t.State.Dir, GPUs: t.Shares.GPUs}}, t.Plugin.AllowSharedIPC
}

func (d *Driver) leaveCohort(t *task) {
	// The task may have joined before the operator forbade that.
	if member, _ := t.cohortMember(); member.Self.ID != "" {
		if err := member.Leave(); err != nil {
			d.log.Warn("failed to take a task out of its cohort", "task", t.id(), "error", err)
		}
	}
}

// finish ends a task. Only then does Nomad free its GPUs.
func (d *Driver) finish(t *task, exit state.Exit) {
	d.leaveCohort(t)
	t.finish(exit)
}
