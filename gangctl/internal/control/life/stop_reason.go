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

// stopReason is a reason to stop the gang.
type stopReason struct {
	cause record.Cause
	text  string
	// failed is the task whose exit is the reason, if there is one.
	failed nomad.Task
	// endIndex orders failures, since the later ones may only have followed from the first.
	endIndex uint64
}

// decisive returns the one of two reasons that the attempt is judged by. Either may be nil. It prefers a
// reason that is nobody's fault, because the peers of a member that is taken away often crash. Of two failures
// it returns the earlier.
func decisive(a, b *stopReason) *stopReason {
	switch {
	case a == nil:
		return b
	case b == nil, a.cause != record.MemberFailed:
		return a
	case b.cause != record.MemberFailed, b.endIndex < a.endIndex:
		return b
	}
	return a
}

// stopReasonOf returns why an allocation makes its gang stop, or nil if it doesn't.
func (g *Gang) stopReasonOf(alloc *nomad.Alloc) *stopReason {
	if g.awaitsNode(alloc) && !alloc.Leaving {
		return nil
	}
	if t := g.externalCause(alloc); t != nil {
		return t
	}
	if alloc.Leaving {
		reason := "was stopped: " + cmp.Or(alloc.LeavingReason, "it is to move")
		if g.draining(alloc) {
			reason = "was stopped by a drain"
		}
		return &stopReason{cause: record.Displaced, text: g.memberName(alloc) + " " + reason}
	}
	if exited, _ := g.exitedUnanswered(alloc); exited {
		return &stopReason{cause: record.Displaced, text: g.memberName(alloc) + " never got the controller's answer that gave it this task"}
	}
	return g.ownFailure(alloc)
}

// externalCause returns what has happened to an allocation that the controller didn't ask for and its tasks
// didn't cause, or nil.
func (g *Gang) externalCause(alloc *nomad.Alloc) *stopReason {
	switch {
	case alloc.Lost():
		return &stopReason{cause: record.Displaced, text: g.memberName(alloc) + " was lost with its node"}
	case alloc.Preempted:
		return &stopReason{cause: record.Displaced, text: g.memberName(alloc) + " was preempted by Nomad"}
	case g.runsHeldVersion(alloc):
		return &stopReason{cause: record.Displaced, text: "the job was submitted again as " + g.memberName(alloc) + " was being placed"}
	}
	if t := g.requestedRestart(alloc); t != nil {
		return t
	}
	if node := g.Nodes[alloc.NodeID]; node != nil {
		for _, booking := range alloc.Holdings.GPUs {
			if i := node.GPUIndex(booking.UUID); i >= 0 && node.GPUs[i].Faulty {
				reason := fmt.Sprintf("%s has the faulty GPU %s: %s", g.memberName(alloc), booking.UUID, node.GPUs[i].Trouble)
				return &stopReason{cause: record.Displaced, text: reason}
			}
		}
	}
	return nil
}

// requestedRestart returns a reason if Nomad was asked to restart a task that can't restart within its
// allocation.
func (g *Gang) requestedRestart(alloc *nomad.Alloc) *stopReason {
	if !anyTask(alloc, func(t nomad.Task) bool { return t.RestartAsked != "" }) {
		return nil
	}
	group := g.SpecGroup(g.GroupOf(alloc))
	for _, name := range slices.Sorted(maps.Keys(alloc.Tasks)) {
		task := alloc.Tasks[name]
		inPlace := group != nil && g.Spec().RestartsInPlace(group, name) && (!task.Failed || !task.Restarting)
		if task.RestartAsked != "" && !inPlace {
			return &stopReason{
				cause: record.RestartRequested,
				text:  fmt.Sprintf("Nomad was asked to restart task %q of %s: %.200s", name, g.memberName(alloc), task.RestartAsked),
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
	disconnected := slices.DeleteFunc(slices.Clone(g.Allocs), func(a *nomad.Alloc) bool { return !g.awaitsNode(a) })
	if len(disconnected) == 0 {
		return ""
	}
	return fmt.Sprintf("%s is disconnected, and its disconnect block says to wait for it; %d of %d members are",
		g.memberName(disconnected[0]), len(disconnected), g.Spec().Size())
}

// runsHeldVersion reports whether an allocation runs a version of the job that wasn't admitted. From 1.11.2
// on, Nomad gives an allocation the version that is the latest when it is placed, whichever version was
// planned.
func (g *Gang) runsHeldVersion(alloc *nomad.Alloc) bool {
	for _, task := range alloc.Tasks {
		if strings.Contains(task.Message, admission.Missing) {
			return true
		}
	}
	_, gated := alloc.Tasks[names.GateTask]
	return g.Record.Current.Gated && len(alloc.Tasks) > 0 && !gated
}

// ownFailure returns how an allocation has failed, or nil if it is still running well. It must be known not to
// have succeeded.
func (g *Gang) ownFailure(alloc *nomad.Alloc) *stopReason {
	t := &stopReason{cause: record.MemberFailed, endIndex: cmp.Or(alloc.EndIndex, alloc.ModifyIndex)}
	if !alloc.Live() {
		t.text = g.memberName(alloc) + " ended without success"
	}
	for name, task := range alloc.Tasks {
		if task.Failed || task.Restarted && name != names.GateTask {
			t.text, t.failed = g.failedTask(alloc)
			break
		}
	}
	if t.text == "" {
		return nil
	}
	// Nomad checks a task's health from its start, though our driver may still keep its command back.
	if anyTask(alloc, func(task nomad.Task) bool { return task.Unhealthy }) && !g.RanCommands() {
		t.cause, t.failed = record.PreparationFailed, nomad.Task{}
		t.text += ", before its command had started: give check_restart a grace that outlasts the other members' downloads"
	}
	// A task that only waited for the release has died with its client, which is no failure of its command.
	if strings.Contains(t.failed.Message, admission.SecondStart) && !g.RanCommands() {
		t.cause, t.failed = record.PreparationFailed, nomad.Task{}
	}
	return t
}

// failedTask describes the first task, by name, that has failed or was started a second time.
func (g *Gang) failedTask(alloc *nomad.Alloc) (reason string, failed nomad.Task) {
	for _, name := range slices.Sorted(maps.Keys(alloc.Tasks)) {
		switch task := alloc.Tasks[name]; {
		case task.Restarted && name != names.GateTask:
			return fmt.Sprintf("task %q of %s had to be started a second time", name, g.memberName(alloc)), task
		case task.Failed:
			return fmt.Sprintf("task %q of %s failed: %.300s", name, g.memberName(alloc), task.Message), task
		}
	}
	return "", nomad.Task{}
}
