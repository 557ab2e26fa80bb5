package life

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
)

// StartedAsSubmitted reports whether the commands of the jobspec that was submitted last have started: all of
// them while the gang runs, and any once its run has ended. It is for a job that is admitted under its own ID.
func (g *Gang) StartedAsSubmitted() bool {
	if g.Record == nil || g.Job == nil || g.Job.Spec == nil || g.Job.Spec.Fingerprint != g.Record.Fingerprint {
		return false
	}
	members := g.Members()
	switch g.Phase() {
	case record.Done:
		return g.Record.Outcome == record.Succeeded || g.RanCommands() && slices.ContainsFunc(members, g.ranCommand)
	case record.Running:
		prepares := slices.ContainsFunc(g.Record.Current.Groups, func(group record.Group) bool { return group.Stage != "" })
		late := slices.ContainsFunc(members, func(m Member) bool { return !g.mainTaskStarted(m) || !m.Succeeded && m.Alloc.Leaving })
		// An attempt may be over before its record says so. A submission that came after its end asks for a new run.
		complete, _ := g.succeededAsWhole(members)
		over := complete || !slices.ContainsFunc(members, func(m Member) bool { return m.Alloc != nil && m.Alloc.Live() })
		return !g.jobspecChanged() && g.RanCommands() && !prepares && !late && !over
	}
	return false
}

// ranCommand reports whether a member is known to have run a command. Our driver may have kept that of a started task back.
func (g *Gang) ranCommand(m Member) bool {
	if !g.needsRelease(m) {
		return g.mainTaskStarted(m)
	}
	task := m.Alloc.Tasks[g.taskAwaitingRelease(m)]
	return showsRelease(m) || task.Exited && !task.Killed
}

func (g *Gang) mainTaskStarted(m Member) bool {
	return m.Succeeded || !g.firstMainTaskStart(m).IsZero()
}

// firstMainTaskStart returns the earliest start of a main task of some members, by its node's clock, or zero.
func (g *Gang) firstMainTaskStart(members ...Member) (first time.Time) {
	for _, m := range members {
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
