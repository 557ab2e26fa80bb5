package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
	"caravan/internal/names"
)

// Signal is one signal to one task.
type Signal struct {
	Alloc, Task, Name string
	// occasion tells two signals of the same name apart.
	occasion string
}

// signalMainTasks returns the action that sends a signal to the main tasks of some allocations that can take
// it now, or nil. A task that has yet to start gets it later. done says that each task has had its signal, or
// has ended.
func (g *Gang) signalMainTasks(allocs []*nomad.Alloc, name, occasion string) (action *Action, done bool) {
	var due []Signal
	done = true
	for _, alloc := range allocs {
		group := g.SpecGroup(g.GroupOf(alloc))
		if group == nil {
			continue
		}
		for _, task := range group.MainTasks() {
			signal, state := Signal{alloc.ID, task, name, occasion}, alloc.Tasks[task]
			if g.driverSupportsSignals(alloc) && cmp.Or(g.Admitted, g.Job).UsesOurDriver(alloc.Group, task) {
				signal.Name = admission.ToHandlers + name
			}
			if state.Ended || g.Signalled[signal] {
				continue
			}
			done = false
			if !state.Started.IsZero() && !state.Restarting && !g.AwaitsRelease(alloc) && !g.Now.Before(g.ResendAt) {
				due = append(due, signal)
			}
		}
	}
	if len(due) > 0 {
		action = &Action{Signals: due}
	}
	return action, done
}

// WarnOfWalltime returns the next step of the walltime warning, or nil. The warning is recorded only after its
// signals, since a signal that is sent twice does less harm than one that is lost.
func (g *Gang) WarnOfWalltime() *Action {
	occasion := "warning"
	if walltime := g.Record.Overrides.Walltime; walltime != nil {
		occasion += fmt.Sprint(" of ", *walltime)
	}
	if later := g.laterTask(); later != nil {
		occasion += fmt.Sprint(" for ", later.Index)
	}
	action, done := g.signalMainTasks(g.stayingAllocs(), g.Spec().Options.WarnSignal, occasion)
	if done {
		action = &Action{Save: g.EditRecord()}
		action.Save.Current.Warned = true
	}
	return action
}

// Checkpoint returns the signal that members get before they are stopped for another job, or "",
// and the time that they then have.
func (g *Gang) Checkpoint() (signal string, grace time.Duration) {
	if o := &g.Spec().Options; o.CheckpointSignal != "" {
		return o.CheckpointSignal, min(o.CheckpointGrace, g.Timing.MaxGrace)
	}
	return g.Timing.PreemptSignal, g.Timing.PreemptGrace
}

// grantGrace gives the members that are to stop their grace signal and their time to save.
func (g *Gang) grantGrace(r *record.Record) {
	if signal, grace := g.Checkpoint(); signal != "" {
		r.Current.GraceSignal, r.Current.StopAt = signal, g.Now.Add(grace)
	}
}

// gotGraceSignal reports whether an allocation has had the signal that comes before its stop.
func (g *Gang) gotGraceSignal(alloc *nomad.Alloc) bool {
	signal := g.Record.Current.GraceSignal
	return signal != "" && anyTask(alloc, func(t nomad.Task) bool {
		return slices.Contains(t.Signals, signal) || slices.Contains(t.Signals, admission.ToHandlers+signal)
	})
}

// nobodyHandlesGraceSignal reports whether the grace can end early, because our driver has found no handler
// for the signal in any task that got it. If only some members lack a handler, they must live on while the
// others save.
func (g *Gang) nobodyHandlesGraceSignal(leaving []*nomad.Alloc) bool {
	sent := admission.ToHandlers + g.Record.Current.GraceSignal
	return !slices.ContainsFunc(leaving, func(alloc *nomad.Alloc) bool {
		group := g.SpecGroup(g.GroupOf(alloc))
		// A member whose command has yet to run has nothing to save.
		if group != nil && g.Spec().NeedsPreparation() && (!mainStarted(group, alloc) || g.AwaitsRelease(alloc)) {
			return false
		}
		if gate, gated := alloc.Tasks[names.GateTask]; gated && !gate.Ended && !g.OpenedGates[alloc.Group] {
			return false
		}
		return group == nil || slices.ContainsFunc(group.MainTasks(), func(task string) bool {
			return !alloc.Tasks[task].Ended && !slices.Contains(alloc.Tasks[task].Unhandled, sent) || slices.Contains(alloc.Tasks[task].Signals, sent)
		})
	})
}

// killSummary returns a suffix for the attempt's reason that says how many members didn't exit when they were
// asked to, or "".
func (g *Gang) killSummary(members []Member) string {
	late, killed := 0, 0
	for _, m := range members {
		if m.Alloc == nil || m.Succeeded {
			continue
		}
		if group := g.SpecGroup(m.SpecIndex); group != nil && g.gotGraceSignal(m.Alloc) &&
			slices.ContainsFunc(group.DecidingTasks(), func(task string) bool { return m.Alloc.Tasks[task].Killed }) {
			late++
		}
		if anyTask(m.Alloc, nomad.Task.KilledOutright) {
			killed++
		}
	}
	text := ""
	if late > 0 {
		_, grace := g.Checkpoint()
		text = fmt.Sprintf("; %d of %d members still ran %s after %s, and had to be killed", late, len(members), grace, g.Record.Current.GraceSignal)
	}
	if killed > 0 {
		text += fmt.Sprintf("; %d of %d members outlasted their kill_timeout, and were killed by SIGKILL", killed, len(members))
	}
	return text
}

// awaitGrace sends the grace signal to allocations that are to stop. wait says that they still have time to
// save.
func (g *Gang) awaitGrace(allocs []*nomad.Alloc) (action *Action, wait bool) {
	current := &g.Record.Current
	if len(allocs) == 0 || !g.Now.Before(current.StopAt) || g.nobodyHandlesGraceSignal(allocs) {
		return nil, false
	}
	action, _ = g.signalMainTasks(allocs, current.GraceSignal, fmt.Sprint("grace until ", current.StopAt.UnixNano()))
	return action, true
}
