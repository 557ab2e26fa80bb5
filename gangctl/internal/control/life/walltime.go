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
	current := &g.Record.Current
	if current.CommandsStarted {
		return current.Started
	}
	start, latest := g.firstMainTaskStart(g.Members()...), g.commandsDeadline()
	switch {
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
	if g.Phase() != record.Running || g.Now.Before(g.commandsDeadline()) || !g.awaitsFirstTask() {
		return ""
	}
	return fmt.Sprintf("0 of %d members have been started by their nodes after %s", len(g.Members()), g.Timing.StartTimeout)
}

func (g *Gang) commandsDeadline() time.Time {
	return g.Record.Current.Started.Add(g.Timing.StartTimeout)
}

// awaitsFirstTask reports whether a Running gang has nothing to prepare, and none of its main tasks has started.
func (g *Gang) awaitsFirstTask() bool {
	return !g.Record.Current.CommandsStarted && g.commandsStarted() && g.firstMainTaskStart(g.Members()...).IsZero()
}
