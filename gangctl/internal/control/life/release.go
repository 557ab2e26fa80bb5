package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
	"caravan/internal/names"
)

// Nomad renders a main task's templates and fetches its artifacts only after the gate has opened.
// So our driver keeps the commands back once more, until all members have come that far. This file
// releases them, or gives the start up.

// prepare marks groups that are about to pass the gate.
func (g *Gang) prepare(r *record.Record, groups []record.Group) []record.Group {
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
		if group.Stage != "" && (len(groups) == 0 || !g.Spec().Options.InOrder) {
			groups = append(groups, group.Name)
		}
	}
	return groups
}

// delay is what keeps a member's main tasks from starting.
type delay struct {
	text string
	// long marks a download or a prestart task, and forPeers a prestart task that waits for other members.
	long, forPeers bool
}

// delayOf returns nil once Nomad has started all of a member's main tasks.
func (g *Gang) delayOf(m Member) *delay {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || m.Succeeded || mainStarted(group, m.Alloc) {
		return nil
	}
	who := g.describe(m.Alloc)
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

func anyTask(alloc *nomad.Alloc, is func(nomad.Task) bool) bool {
	for _, task := range alloc.Tasks {
		if is(task) {
			return true
		}
	}
	return false
}

// mainStarted counts a task that its leader's end has made needless.
func mainStarted(group *jobspec.Group, alloc *nomad.Alloc) bool {
	return !slices.ContainsFunc(group.MainTasks(), func(task string) bool {
		return alloc.Tasks[task].Started.IsZero() && !alloc.Tasks[task].Ended
	})
}

// preparation is how far the preparingGroups have come.
type preparation struct {
	groups []string
	// whole says that they are all of the gang's.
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

func (g *Gang) preparedBy() time.Time {
	return g.Record.Current.PreparingSince.Add(g.preparationLimit())
}

// release takes the preparingGroups one step toward their commands.
func (g *Gang) release(members []Member) *Action {
	if len(g.preparingGroups()) == 0 {
		return nil
	}
	p := g.preparation(members)
	at := func(stage record.Stage) *Action {
		r := g.begin()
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
	case g.added(p.groups) && !releasing && !g.CanShrink():
		// The gang is finishing, and they would run without it.
		return g.giveUp(p, 0)
	case len(p.delays)+len(signals) == 0:
		return at("")
	case mayRun && !releasing && len(signals) > 0:
		return at(record.Releasing)
	case releasing && len(signals) > 0 && !g.Now.Before(g.ResendAt):
		return &Action{Signals: signals}
	case g.RanCommands() && !g.begun():
		return &Action{Save: g.begin()}
	case long != g.Record.Current.Downloading:
		r := g.EditRecord()
		r.Current.PreparingSince, r.Current.Downloading = g.Now, long
		return &Action{Save: r}
	case g.Now.Before(g.preparedBy()):
		return nil
	}
	return g.giveUp(p, len(signals))
}

// begun reports whether the record has the time at which the attempt's first command ran.
func (g *Gang) begun() bool {
	current := &g.Record.Current
	return current.CommandsStarted || slices.ContainsFunc(current.Groups, func(group record.Group) bool { return group.Stage != record.Preparing })
}

// begin returns a copy of the record whose walltime counts from now, unless it has begun to.
func (g *Gang) begin() *record.Record {
	r := g.EditRecord()
	if !g.begun() {
		r.Current.Started, r.Current.CommandsStarted = g.Now, true
	}
	return r
}

// added reports whether groups are those by which the gang has grown.
func (g *Gang) added(groups []string) bool {
	return !slices.ContainsFunc(groups, func(name string) bool { return g.Spec().GroupIndex(name) >= 0 })
}

// giveUp lets added members go, or rolls the whole start back.
func (g *Gang) giveUp(p preparation, unreached int) *Action {
	if g.added(p.groups) {
		r := g.EditRecord()
		for i, group := range r.Current.Groups {
			if slices.Contains(p.groups, group.Name) {
				r.Current.Groups[i].Members, r.Current.Groups[i].Stage = nil, ""
			}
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

// releaseSignals returns the one that each member still needs.
func (g *Gang) releaseSignals(members []Member) []Signal {
	var signals []Signal
	for _, m := range members {
		if task := g.keptBack(m); task != "" && !m.Alloc.Tasks[task].Ended {
			if signal := (Signal{Alloc: m.Alloc.ID, Task: task, Name: admission.ReleaseSignal}); !g.Signalled[signal] {
				signals = append(signals, signal)
			}
		}
	}
	return signals
}

// keptBack names a main task of a member whose command waits for the release, or returns "".
func (g *Gang) keptBack(m Member) string {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || !g.knowsOurSignals(m.Alloc) {
		return ""
	}
	for _, task := range group.Source.Tasks {
		if task.Lifecycle.Empty() && g.Spec().AwaitsRelease(group, task) {
			return task.Name
		}
	}
	return ""
}

// unreleased reports whether our driver still keeps an allocation's commands back.
func (g *Gang) unreleased(alloc *nomad.Alloc) bool {
	return g.stageOf(alloc.Group) == record.Preparing && g.keptBack(Member{SpecIndex: g.GroupOf(alloc), Alloc: alloc}) != ""
}

// knowsOurSignals is false on a node whose driver is of the first release.
func (g *Gang) knowsOurSignals(alloc *nomad.Alloc) bool {
	return cmp.Or(g.Nodes[alloc.NodeID], &nomad.Node{}).Attributes[names.NodeAttrSignals] == "true"
}

func (g *Gang) stageOf(group string) record.Stage {
	for _, stored := range g.Record.Current.Groups {
		if stored.Name == group {
			return stored.Stage
		}
	}
	return ""
}

// RanCommands reports whether the command of any member's main task may have run in this attempt.
func (g *Gang) RanCommands() bool {
	if g.Record == nil || len(g.Record.Current.Groups) == 0 {
		return false
	}
	if slices.ContainsFunc(g.Record.Current.Groups, func(group record.Group) bool { return group.Stage != record.Preparing }) {
		return true
	}
	return slices.ContainsFunc(g.Members(), g.runsUnreleased)
}

// runsUnreleased reports whether a member has started a main task that our driver doesn't keep back.
func (g *Gang) runsUnreleased(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	return m.Alloc != nil && group != nil && slices.ContainsFunc(group.Source.Tasks, func(task *api.Task) bool {
		free := !g.Spec().AwaitsRelease(group, task) || !g.knowsOurSignals(m.Alloc)
		return task.Lifecycle.Empty() && free && !m.Alloc.Tasks[task.Name].Started.IsZero()
	})
}
