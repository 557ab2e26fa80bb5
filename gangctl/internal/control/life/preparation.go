package life

import (
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Nomad renders a main task's templates and fetches its artifacts only after the gate has opened. That is the
// preparation. Our driver keeps the commands back until all members are through it, and release.go then lets
// them run, or gives the start up.

// markPreparing sets the stage of groups that are about to pass the gate, if the jobspec has anything to
// prepare.
func (g *Gang) markPreparing(r *record.Record, groups []record.Group) []record.Group {
	if g.Spec().NeedsPreparation() {
		r.Current.PreparingSince, r.Current.Downloading = g.Now, false
		for i := range groups {
			groups[i].Stage = record.Preparing
		}
	}
	return groups
}

// preparingGroups names the groups that are to start next, together.
func (g *Gang) preparingGroups() []string {
	var groups []string
	for _, group := range g.Record.Current.Groups {
		// A group that has lost all members keeps its stage until they have exited, since that tells whether they ran.
		dropped := len(group.Members) == 0 && g.Record.Current.Shrinking
		if group.Stage != "" && !dropped && (len(groups) == 0 || !g.Spec().Options.InOrder) {
			groups = append(groups, group.Name)
		}
	}
	return groups
}

// delay is what keeps a member's main tasks from starting.
type delay struct {
	text string
	// long is set for a download or a prestart task, which have the longer timeout. forPeers is set for a
	// prestart task that waits for other members.
	long, forPeers bool
}

// delayOf returns what a member waits for, or nil once Nomad has started all of its main tasks.
func (g *Gang) delayOf(m Member) *delay {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || m.Succeeded || mainStarted(group, m.Alloc) {
		return nil
	}
	who := g.memberName(m.Alloc)
	found := &delay{text: who + " is being set up by its client"}
	if m.Alloc.Replaces != "" && group.MigratesDisk() && !anyTask(m.Alloc, func(t nomad.Task) bool { return t.SetUp }) {
		return &delay{text: who + " is copying its disk from another node", long: true}
	}
	for _, task := range group.Source.Tasks {
		switch state := m.Alloc.Tasks[task.Name]; {
		case state.Downloading:
			return &delay{text: fmt.Sprintf("task %q of %s is downloading %s", task.Name, who, state.Awaits), long: true}
		case state.Awaits != "":
			return &delay{text: fmt.Sprintf("task %q of %s waits for a template (%.200s)", task.Name, who, state.Awaits)}
		case jobspec.IsSetupTask(task) && !state.Started.IsZero() && !state.Ended:
			found = &delay{
				text: fmt.Sprintf("the prestart task %q of %s is running", task.Name, who),
				long: true, forPeers: found.forPeers || g.Spec().WaitsForPeers(task),
			}
		}
	}
	return found
}

// mainStarted reports whether Nomad has started all main tasks of an allocation. A task that has ended without
// starting, because its leader had ended, counts too.
func mainStarted(group *jobspec.Group, alloc *nomad.Alloc) bool {
	return !slices.ContainsFunc(group.MainTasks(), func(task string) bool {
		return alloc.Tasks[task].Started.IsZero() && !alloc.Tasks[task].Ended
	})
}

// preparation is how far the preparingGroups have come.
type preparation struct {
	groups []string
	// whole says that these are all of the gang's groups.
	whole bool
	// ready are the members whose main tasks have started, and delays has one for each of the others,
	// the long ones first.
	ready  []Member
	delays []*delay
}

func (g *Gang) preparation(members []Member) preparation {
	p := preparation{groups: g.preparingGroups()}
	p.whole = len(p.groups) == len(g.Record.Current.Groups)
	for _, m := range members {
		if !slices.Contains(p.groups, m.Group) {
			continue
		}
		switch d := g.delayOf(m); {
		case d == nil:
			p.ready = append(p.ready, m)
		case d.long:
			p.delays = slices.Insert(p.delays, 0, d)
		default:
			p.delays = append(p.delays, d)
		}
	}
	return p
}

// count returns a text such as "2 of 4 members".
func (p preparation) count() string {
	text := fmt.Sprintf("%d of %d members", len(p.ready), len(p.ready)+len(p.delays))
	if !p.whole {
		text += fmt.Sprintf(" of group %q", p.groups[0])
	}
	return text
}

func (p preparation) String() string {
	text := p.count() + " are ready to start"
	if len(p.delays) > 0 {
		text += ": " + p.delays[0].text
	}
	return text
}

// PreparationStatus says what the gang's members wait for behind the open gate, or returns "".
func (g *Gang) PreparationStatus() string {
	if g.Phase() != record.Running || len(g.preparingGroups()) == 0 {
		return ""
	}
	p := g.preparation(g.Members())
	return fmt.Sprintf("%s; the limit is %s", p, g.preparationLimit())
}

func (g *Gang) preparationLimit() time.Duration {
	if g.Record.Current.Downloading {
		return max(g.Timing.DownloadTimeout, g.Spec().Options.Walltime)
	}
	return g.Timing.StartTimeout
}

func (g *Gang) preparationDeadline() time.Time {
	return g.Record.Current.PreparingSince.Add(g.preparationLimit())
}

// stageOf returns the stage of one of the record's groups, or "".
func (g *Gang) stageOf(group string) record.Stage {
	for _, stored := range g.Record.Current.Groups {
		if stored.Name == group {
			return stored.Stage
		}
	}
	return ""
}
