package proxy

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// This file says what a planned change would do to each group's members. "nomad job plan" takes its exit status from that.

// annotate fills the plan's counts in, and reports whether any member would have to be placed.
func (p *jobPlan) annotate() (places bool) {
	before, after := p.counts()
	restartsAll := p.restartsAll(before, after)
	p.Annotations = &api.PlanAnnotations{DesiredTGUpdates: map[string]*api.DesiredUpdates{}}
	for _, group := range p.Diff.TaskGroups {
		was, is := before[group.Name], after[group.Name]
		kept := min(was, is)
		updates := &api.DesiredUpdates{Place: is - kept, Stop: was - kept}
		restarts := restartsAll || groupRestarts(group)
		switch {
		case restarts:
			updates.DestructiveUpdate = kept
		case group.Type != jobdiff.None && was == is:
			updates.InPlaceUpdate = kept
		default:
			updates.Ignore = kept
		}
		p.Annotations.DesiredTGUpdates[group.Name] = updates
		places = places || updates.Place+updates.DestructiveUpdate > 0
		annotateGroup(group, updates, restarts && kept > 0)
	}
	return places
}

// counts returns the members that each group has and would have.
func (p *jobPlan) counts() (before, after map[string]uint64) {
	before, after = map[string]uint64{}, map[string]uint64{}
	for _, group := range p.held.Spec.Groups {
		if !p.held.Stop {
			after[group.Name] = uint64(max(0, group.Count))
		}
	}
	if !p.running() {
		return before, after
	}
	if old, err := p.stored.unadmitted(); err == nil {
		for name, count := range countsOf(old) {
			before[name] = uint64(count)
		}
	}
	return before, after
}

// restartsAll reports whether the change restarts the members of every group, whether that has changed or not.
func (p *jobPlan) restartsAll(before, after map[string]uint64) bool {
	old := p.stored.spec()
	switch {
	case p.Diff.Type == jobdiff.None && p.hiddenChange == "":
		return false
	case old == nil, anyRestarts(p.Diff.Fields, p.Diff.Objects):
		return true
	case old.Options.Independent:
		// A service replaces only the replicas of the groups that have changed, and an array starts anew.
		return !old.Service() || p.hiddenChange != ""
	}
	return !maps.Equal(before, after) || slices.ContainsFunc(p.Diff.TaskGroups, groupRestarts) || old.FirstRestartingDifference(p.job) != ""
}

// groupRestarts reports whether a group's own changes, apart from its count, restart its members.
func groupRestarts(group *api.TaskGroupDiff) bool {
	fields := slices.DeleteFunc(slices.Clone(group.Fields), func(field *api.FieldDiff) bool { return field.Name == "Count" })
	return anyRestarts(fields, group.Objects) || slices.ContainsFunc(group.Tasks, taskRestarts)
}

func taskRestarts(task *api.TaskDiff) bool { return anyRestarts(task.Fields, task.Objects) }

func anyRestarts(fields []*api.FieldDiff, blocks []*api.ObjectDiff) bool {
	return slices.ContainsFunc(fields, func(field *api.FieldDiff) bool {
		return field.Type != jobdiff.None && !jobspec.ChangesInPlace(field.Name)
	}) ||
		slices.ContainsFunc(blocks, func(block *api.ObjectDiff) bool {
			// A diff names each item of a list, such as Services, in the singular.
			inPlace := jobspec.ChangesInPlace(block.Name) || jobspec.ChangesInPlace(block.Name+"s")
			return block.Type != jobdiff.None && !inPlace && !jobspec.IsImpliedTarget(jobdiff.Value(block, "LTarget"))
		})
}

// annotateGroup labels a group's diff in Nomad's words.
func annotateGroup(group *api.TaskGroupDiff, updates *api.DesiredUpdates, restarts bool) {
	group.Updates = map[string]uint64{}
	for label, count := range map[string]uint64{
		"create": updates.Place, "destroy": updates.Stop, "ignore": updates.Ignore,
		"in-place update": updates.InPlaceUpdate, "create/destroy update": updates.DestructiveUpdate,
	} {
		if count > 0 {
			group.Updates[label] = count
		}
	}
	for _, task := range group.Tasks {
		switch {
		case task.Type == jobdiff.Added:
			task.Annotations = []string{"forces create"}
		case task.Type == jobdiff.Deleted:
			task.Annotations = []string{"forces destroy"}
		case task.Type == jobdiff.Edited && restarts:
			task.Annotations = []string{"forces create/destroy update"}
		case task.Type == jobdiff.Edited && updates.InPlaceUpdate > 0:
			task.Annotations = []string{"forces in-place update"}
		}
	}
}
