package jobspec

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Differences says what the jobspec asks for that Caravan doesn't do as plain Nomad would, and what
// to do instead. docs/jobspec-blocks.md has the table.
//
// A job that Nomad has stored can't tell a default from the same value written out, so a default is
// never a difference. A derived job has none, since the job that it came from shows them.
func (s *Spec) Differences() []string {
	if s.Problem != nil || s.Derived() {
		return nil
	}
	var found differences
	for i := range s.Groups {
		group := &s.Groups[i]
		found.group = group.Name
		s.policyDifferences(group, &found)
		s.placementDifferences(group, &found)
		s.diskDifferences(group, &found)
		s.gpuKeyDifferences(group, &found)
		if s.Kind != Gang {
			s.derivedDifferences(group, &found)
		}
		for _, task := range group.Source.Tasks {
			s.taskDifferences(group, task, &found)
			s.templateDifferences(group, task, &found)
		}
	}
	return s.moveDifferences(found.warnings())
}

// differences collects warnings, each once for all the groups that have it.
type differences struct {
	// group is the one that is being looked at.
	group string
	list  []difference
}

type difference struct {
	text   string
	groups []string
}

func (d *differences) add(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	i := slices.IndexFunc(d.list, func(known difference) bool { return known.text == text })
	if i < 0 {
		i = len(d.list)
		d.list = append(d.list, difference{text: text})
	}
	if known := &d.list[i]; !slices.Contains(known.groups, d.group) {
		known.groups = append(known.groups, d.group)
	}
}

func (d *differences) warnings() []string {
	var warnings []string
	for _, known := range d.list {
		where := fmt.Sprintf("group %q", known.groups[0])
		if more := len(known.groups) - 1; more > 0 {
			where += fmt.Sprintf(" and %d more", more)
		}
		warnings = append(warnings, where+": "+known.text)
	}
	return warnings
}

// startsTogether reports whether the job has several members that start and stop as one.
func (s *Spec) startsTogether() bool { return !s.Options.Independent && s.Size() > 1 }

func (s *Spec) placementDifferences(group *Group, found *differences) {
	source := group.Source
	if len(s.Source.Affinities)+len(source.Affinities) > 0 ||
		slices.ContainsFunc(source.Tasks, func(t *api.Task) bool { return len(t.Affinities) > 0 }) ||
		slices.ContainsFunc(group.Shares, func(share Share) bool { return len(share.Affinities) > 0 && !group.FollowsAffinities(share) }) {
		found.add("an affinity only decides between nodes that the placement policy rates alike: write a constraint to insist")
	}
	if len(s.Source.Spreads)+len(source.Spreads) > 0 {
		found.add("spread only decides between nodes that the placement policy rates alike: " +
			"write a distinct_hosts or distinct_property constraint to insist")
	}
	if source.Scaling != nil && !s.Options.Independent {
		found.add(`the scaling block is off while a gang runs: use gang_min and gang_grow, or gang_mode = "independent"`)
	}
}

func (s *Spec) diskDifferences(group *Group, found *differences) {
	disk := valueOr(group.Source.EphemeralDisk, api.EphemeralDisk{})
	migrate := valueOr(disk.Migrate, false)
	switch {
	case s.startsTogether() && s.Options.RanksByTopology && (migrate || valueOr(disk.Sticky, false)):
		found.add("the data of a gang's ephemeral_disk stays on its node, so a rank finds its own only if the gang starts again on the same nodes")
	case s.startsTogether() && (migrate || valueOr(disk.Sticky, false)):
		found.add("the data of a gang's ephemeral_disk stays on its node, and may go to a member with another index there: " +
			"keep what belongs to one member on a volume")
	case migrate && !s.Service():
		found.add("ephemeral_disk.migrate doesn't take a batch job's data to another node: keep it on a volume")
	}
	for _, volume := range group.Source.Volumes {
		if volume.PerAlloc && s.Options.Grow && group.Min > 0 {
			found.add("members that gang_grow adds are numbered from 0 again, and get the per_alloc volumes of others: use one volume")
		}
	}
}
