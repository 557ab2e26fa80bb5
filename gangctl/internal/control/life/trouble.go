package life

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
	"caravan/internal/names"
)

// trouble is a reason to stop the gang.
type trouble struct {
	cause    record.Cause
	reason   string
	exitCode int
	// first orders failures: the others may only have followed the first.
	first uint64
}

// graver prefers what is nobody's fault: when one member is taken away, its peers often crash.
func graver(a, b *trouble) *trouble {
	switch {
	case a == nil:
		return b
	case b == nil, a.cause != record.MemberFailed:
		return a
	case b.cause != record.MemberFailed, b.first < a.first:
		return b
	}
	return a
}

func (g *Gang) troubleOf(alloc *nomad.Alloc) *trouble {
	if g.awaitsNode(alloc) && !alloc.Leaving {
		return nil
	}
	if t := g.misfortune(alloc); t != nil {
		return t
	}
	if alloc.Leaving {
		reason := "was stopped: " + cmp.Or(alloc.Why, "it is to move")
		if g.draining(alloc) {
			reason = "was stopped by a drain"
		}
		return &trouble{cause: record.Displaced, reason: g.describe(alloc) + " " + reason}
	}
	return g.failure(alloc)
}

// misfortune is what can happen to an allocation that we didn't ask for and it didn't cause.
func (g *Gang) misfortune(alloc *nomad.Alloc) *trouble {
	switch {
	case alloc.Lost():
		return &trouble{cause: record.Displaced, reason: g.describe(alloc) + " was lost with its node"}
	case alloc.Preempted:
		return &trouble{cause: record.Displaced, reason: g.describe(alloc) + " was preempted by Nomad"}
	case g.unadmitted(alloc):
		return &trouble{cause: record.Displaced, reason: "the job was submitted again as " + g.describe(alloc) + " was being placed"}
	}
	if t := g.askedRestart(alloc); t != nil {
		return t
	}
	if node := g.Nodes[alloc.NodeID]; node != nil {
		for _, booking := range alloc.Holdings.GPUs {
			if i := node.GPUIndex(booking.UUID); i >= 0 && node.GPUs[i].Faulty {
				reason := fmt.Sprintf("%s has the faulty GPU %s: %s", g.describe(alloc), booking.UUID, node.GPUs[i].Trouble)
				return &trouble{cause: record.Displaced, reason: reason}
			}
		}
	}
	return nil
}

// askedRestart is for a task that Nomad was asked to restart, and that can't do so in its allocation.
func (g *Gang) askedRestart(alloc *nomad.Alloc) *trouble {
	if !anyTask(alloc, func(t nomad.Task) bool { return t.RestartAsked != "" }) {
		return nil
	}
	group := g.SpecGroup(g.GroupOf(alloc))
	for _, name := range slices.Sorted(maps.Keys(alloc.Tasks)) {
		task := alloc.Tasks[name]
		inPlace := group != nil && g.Spec().RestartsInPlace(group, name) && (!task.Failed || !task.Restarting)
		if task.RestartAsked != "" && !inPlace {
			return &trouble{
				cause:  record.RestartRequested,
				reason: fmt.Sprintf("Nomad was asked to restart task %q of %s: %.200s", name, g.describe(alloc), task.RestartAsked),
			}
		}
	}
	return nil
}

// awaitsNode reports whether an allocation's node doesn't answer, and its group says to wait for that.
func (g *Gang) awaitsNode(alloc *nomad.Alloc) bool {
	if alloc.Status != api.AllocClientStatusUnknown || g.Job == nil || g.Job.Spec == nil || g.Job.Stop {
		return false
	}
	group := g.SpecGroup(g.GroupOf(alloc))
	return group != nil && group.Source != nil && group.OutlastsDisconnection()
}

// DisconnectionStatus says which members' nodes the gang waits for, or returns "".
func (g *Gang) DisconnectionStatus() string {
	away := slices.DeleteFunc(slices.Clone(g.Allocs), func(a *nomad.Alloc) bool { return !g.awaitsNode(a) })
	if len(away) == 0 {
		return ""
	}
	return fmt.Sprintf("%s is disconnected, and its disconnect block says to wait for it; %d of %d members are",
		g.describe(away[0]), len(away), g.Spec().Size())
}

// unadmitted reports whether an allocation runs a version of the job without our changes. From
// 1.11.2 on, Nomad gives it the version that is the latest when it is placed, whichever was planned.
func (g *Gang) unadmitted(alloc *nomad.Alloc) bool {
	for _, task := range alloc.Tasks {
		if strings.Contains(task.Message, admission.Missing) {
			return true
		}
	}
	_, gated := alloc.Tasks[names.GateTask]
	return g.Record.Current.Gated && len(alloc.Tasks) > 0 && !gated
}

// failure is for an allocation that is known not to have succeeded.
func (g *Gang) failure(alloc *nomad.Alloc) *trouble {
	t := &trouble{cause: record.MemberFailed, first: cmp.Or(alloc.EndIndex, alloc.ModifyIndex)}
	if !alloc.Live() {
		t.reason = g.describe(alloc) + " ended without success"
	}
	for name, task := range alloc.Tasks {
		if task.Failed || task.Restarted && name != names.GateTask {
			t.reason, t.exitCode = g.blame(alloc)
			break
		}
	}
	if t.reason == "" {
		return nil
	}
	// Nomad checks a task's health from its start, though our driver may still keep its command back.
	if anyTask(alloc, func(task nomad.Task) bool { return task.Unhealthy }) && !g.RanCommands() {
		t.cause, t.exitCode = record.PreparationFailed, 0
		t.reason += ", before its command had started: give check_restart a grace that outlasts the other members' downloads"
	}
	return t
}

func (g *Gang) blame(alloc *nomad.Alloc) (reason string, exitCode int) {
	for _, name := range slices.Sorted(maps.Keys(alloc.Tasks)) {
		switch task := alloc.Tasks[name]; {
		case task.Restarted && name != names.GateTask:
			return fmt.Sprintf("task %q of %s had to be started a second time", name, g.describe(alloc)), task.ExitCode
		case task.Failed:
			return fmt.Sprintf("task %q of %s failed: %.300s", name, g.describe(alloc), task.Message), task.ExitCode
		}
	}
	return "", 0
}

func (g *Gang) describe(alloc *nomad.Alloc) string {
	where := alloc.NodeID
	if node := g.Nodes[where]; node != nil {
		where = node.Name
	}
	if rank := g.rankOf(alloc); rank >= 0 {
		return fmt.Sprintf("%s[%d] (rank %d) on %s", alloc.Group, alloc.Number, rank, where)
	}
	return fmt.Sprintf("%s[%d] on %s", alloc.Group, alloc.Number, where)
}
