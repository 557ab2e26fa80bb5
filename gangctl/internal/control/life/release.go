package life

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
	"caravan/internal/names"
)

// release takes the preparingGroups one step toward running their commands.
func (g *Gang) release(members []Member) *Action {
	if len(g.preparingGroups()) == 0 {
		return nil
	}
	p := g.preparation(members)
	moveToStage := func(stage record.Stage) *Action {
		r := g.recordWithWalltimeStarted()
		for i, group := range r.Current.Groups {
			if slices.Contains(p.groups, group.Name) {
				r.Current.Groups[i].Stage = stage
			}
		}
		r.Current.PreparingSince = g.Now
		return &Action{Save: r}
	}
	signals := g.releaseSignals(p.ready)
	mayRun := len(p.ready) > 0 && !slices.ContainsFunc(p.delays, func(d *delay) bool { return !d.forPeers })
	releasing, long := g.stageOf(p.groups[0]) == record.Releasing, len(p.delays) > 0 && p.delays[0].long
	switch {
	case g.areAdded(p.groups) && !releasing && !g.CanShrink():
		// The gang is finishing, and the added members would run without it.
		return g.abandonPreparation(p, 0)
	case len(p.delays)+len(signals) == 0:
		return moveToStage("")
	case mayRun && !releasing && len(signals) > 0:
		return moveToStage(record.Releasing)
	case releasing && len(signals) > 0 && !g.Now.Before(g.ResendAt):
		return &Action{Signals: signals}
	case g.RanCommands() && !g.commandsStarted():
		return &Action{Save: g.recordWithWalltimeStarted()}
	case long != g.Record.Current.Downloading:
		r := g.EditRecord()
		r.Current.PreparingSince, r.Current.Downloading = g.Now, long
		return &Action{Save: r}
	case g.Now.Before(g.preparationDeadline()):
		return nil
	}
	return g.abandonPreparation(p, len(signals))
}

// commandsStarted reports whether the record has the time at which the attempt's first command ran.
func (g *Gang) commandsStarted() bool {
	current := &g.Record.Current
	return current.CommandsStarted || slices.ContainsFunc(current.Groups, func(group record.Group) bool { return group.Stage != record.Preparing })
}

// recordWithWalltimeStarted returns a copy of the record whose walltime counts from now, unless it is counting
// already.
func (g *Gang) recordWithWalltimeStarted() *record.Record {
	r := g.EditRecord()
	if !g.commandsStarted() {
		r.Current.Started, r.Current.CommandsStarted = g.Now, true
	}
	return r
}

// abandonPreparation drops added members that aren't ready in time. For any others it rolls the whole start
// back. unreached counts the members that the release signal hasn't reached.
func (g *Gang) abandonPreparation(p preparation, unreached int) *Action {
	if g.areAdded(p.groups) {
		r := g.EditRecord()
		for i, group := range r.Current.Groups {
			if !slices.Contains(p.groups, group.Name) {
				continue
			}
			// A release that got no answer may have arrived, and the gang then loses members that work.
			if slices.ContainsFunc(g.Members(), func(m Member) bool { return m.Group == group.Name && showsRelease(m) }) {
				dropMembers(r, &r.Current.Groups[i], 0)
				r.Current.Shrinking = true
			}
			r.Current.Groups[i].Members, r.Current.Groups[i].Stage = nil, ""
		}
		g.backOff(r)
		return &Action{Save: r}
	}
	if len(p.delays) == 0 {
		return g.Stop(record.PlacementFailed, fmt.Sprintf("the clients of %d members didn't answer for %s", unreached, g.preparationLimit()))
	}
	cause := record.PreparationFailed
	// Another attempt would repeat work that is done, or that must never be retried.
	if g.RanCommands() && (!g.CanShrink() || g.Spec().Options.MaxRestarts == 0) {
		cause = record.MemberFailed
	}
	return g.Stop(cause, fmt.Sprintf("only %s were ready to start after %s: %s", p.count(), g.preparationLimit(), p.delays[0].text))
}

// releaseSignals returns the release signal of each member that has yet to get it.
func (g *Gang) releaseSignals(members []Member) []Signal {
	var signals []Signal
	for _, m := range members {
		if task := g.taskAwaitingRelease(m); task != "" && !m.Alloc.Tasks[task].Ended {
			if signal := (Signal{Alloc: m.Alloc.ID, Task: task, Name: admission.ReleaseSignal}); !g.Signalled[signal] {
				signals = append(signals, signal)
			}
		}
	}
	return signals
}

// needsRelease reports whether a member's group is still being released, and it runs no command without that.
func (g *Gang) needsRelease(m Member) bool {
	return g.stageOf(m.Group) != "" && g.taskAwaitingRelease(m) != "" && !g.runsWithoutRelease(m)
}

// showsRelease reports whether a member's events have the release signal.
func showsRelease(m Member) bool {
	return m.Alloc != nil && anyTask(m.Alloc, func(t nomad.Task) bool { return slices.Contains(t.Signals, admission.ReleaseSignal) })
}

// taskAwaitingRelease names a main task of a member whose command waits for the release, or returns "".
func (g *Gang) taskAwaitingRelease(m Member) string {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || !g.driverSupportsSignals(m.Alloc) {
		return ""
	}
	for _, task := range group.Source.Tasks {
		if task.Lifecycle.Empty() && g.Spec().AwaitsRelease(group, task) {
			return task.Name
		}
	}
	return ""
}

// TaskAwaitsRelease reports whether our driver runs the command of an allocation's task only after the release.
func (g *Gang) TaskAwaitsRelease(alloc *nomad.Alloc, group *jobspec.Group, task *api.Task) bool {
	return g.driverSupportsSignals(alloc) && g.Spec().AwaitsRelease(group, task)
}

// AwaitsRelease reports whether our driver still keeps an allocation's commands back.
func (g *Gang) AwaitsRelease(alloc *nomad.Alloc) bool {
	return g.stageOf(alloc.Group) == record.Preparing && g.taskAwaitingRelease(Member{SpecIndex: g.GroupOf(alloc), Alloc: alloc}) != ""
}

// driverSupportsSignals reports whether our driver on an allocation's node knows the controller's signals. The
// driver of the first release doesn't.
func (g *Gang) driverSupportsSignals(alloc *nomad.Alloc) bool {
	return cmp.Or(g.Nodes[alloc.NodeID], &nomad.Node{}).Attributes[names.NodeAttrSignals] == "true"
}

// RanCommands reports whether the command of any member's main task may have run in this attempt.
func (g *Gang) RanCommands() bool {
	if g.Record == nil || len(g.Record.Current.Groups) == 0 {
		return false
	}
	return g.commandsStarted() || slices.ContainsFunc(g.Members(), g.runsWithoutRelease)
}

// runsWithoutRelease reports whether a member has started a main task that our driver doesn't keep back.
func (g *Gang) runsWithoutRelease(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	return m.Alloc != nil && group != nil && slices.ContainsFunc(group.Source.Tasks, func(task *api.Task) bool {
		free := !g.TaskAwaitsRelease(m.Alloc, group, task)
		return task.Lifecycle.Empty() && free && !m.Alloc.Tasks[task.Name].Started.IsZero()
	})
}
