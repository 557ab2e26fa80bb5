package life

import (
	"fmt"
	"time"

	"caravan/gangctl/internal/control/record"
)

// A gang with nothing to prepare is Running as soon as nothing keeps its commands back, which saves a write for
// each start. A busy node starts them later than that, and the wait must not use up the walltime.

// WalltimeStart returns when the walltime of a Running gang began, or zero if its nodes have yet to start a command.
// They get StartTimeout at most, which also bounds what a node's wrong clock can add.
func (g *Gang) WalltimeStart() time.Time {
	current, start := &g.Record.Current, g.firstTaskStart()
	switch latest := g.commandsDeadline(); {
	case current.CommandsStarted:
		return current.Started
	case start.IsZero() && g.Now.Before(latest):
		return time.Time{}
	case start.IsZero() || start.After(latest):
		return latest
	case start.Before(current.Started):
		return current.Started
	}
	return start
}

// StalledStatus says that no node has started a command of a Running gang in time, or returns "".
func (g *Gang) StalledStatus() string {
	if !g.awaitsFirstTask() || g.Now.Before(g.commandsDeadline()) {
		return ""
	}
	return fmt.Sprintf("0 of %d members have been started by their nodes after %s", len(g.Members()), g.Timing.StartTimeout)
}

func (g *Gang) commandsDeadline() time.Time {
	return g.Record.Current.Started.Add(g.Timing.StartTimeout)
}

// awaitsFirstTask reports whether a gang that has nothing to prepare is Running, and none of its main tasks is.
func (g *Gang) awaitsFirstTask() bool {
	return g.Phase() == record.Running && !g.Record.Current.CommandsStarted && g.commandsStarted() && g.firstTaskStart().IsZero()
}

// firstTaskStart returns the earliest start of a member's main task, by its node's clock, or zero.
func (g *Gang) firstTaskStart() (first time.Time) {
	for _, m := range g.Members() {
		group := g.SpecGroup(m.SpecIndex)
		if m.Alloc == nil || group == nil {
			continue
		}
		for _, task := range group.MainTasks() {
			if start := m.Alloc.Tasks[task].Started; !start.IsZero() && (first.IsZero() || start.Before(first)) {
				first = start
			}
		}
	}
	return first
}
