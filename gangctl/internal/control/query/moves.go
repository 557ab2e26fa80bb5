package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// reportMoves adds whether a job may move, how often it has, and where it is moving to.
func reportMoves(s *state.State, j *state.Job, r *record.Record, out *report.Job) {
	out.Movable = s.Config.Sched.MayMove(&j.Description.Gang)
	out.Moves, out.WalltimeUsedSeconds = r.Moves, r.WalltimeUsed.Seconds()
	if out.WalltimeSeconds == 0 {
		out.WalltimeUsedSeconds = 0
	}
	if to, _ := j.NewPlace(); to != nil {
		out.MovingTo = nodeNames(s, to)
	}
	if j.Phase() != record.Running {
		return
	}
	if refusal := j.Vetting.Suspension(); refusal != "" {
		out.Warnings = append(out.Warnings, "it isn't moved for now: "+refusal)
	}
	if parent := s.Parent(j); parent != nil {
		if m := parent.Record.MovedReplica(*j.DerivedID); m != nil && m.Tag == j.DerivedID.Tag {
			out.MovingTo = nodeNames(s, m.To)
		}
	}
}

// reportMovedReplicas adds the moves of a service's replicas to the service's own report.
func reportMovedReplicas(s *state.State, j *state.Job, out *report.Job) {
	for _, m := range j.Record.DerivedJobs.Moved {
		out.Moves += m.Moves
		switch nodes := nodeNames(s, m.To); {
		case j.Phase() != record.Split:
		case m.NextTag != "":
			out.MovingTo = append(out.MovingTo, nodes...)
			out.Reason += fmt.Sprintf("; %s[%d] starts anew on %s, and the old one runs until that is healthy: %s", m.Group, m.Number, strings.Join(nodes, ", "), m.Reason)
		case j.Now.Before(m.RetryAt):
			out.Warnings = appendNewWarnings(out.Warnings, []string{fmt.Sprintf("the move of %s[%d] was given up, since %s", m.Group, m.Number, m.Reason)})
		}
	}
	slices.Sort(out.MovingTo)
	out.MovingTo = slices.Compact(out.MovingTo)
}

// formerReplicas returns the derived jobs that a service's moves have left behind, oldest first.
func formerReplicas(s *state.State, j *state.Job, groups []jobspec.DerivedGroup) (former []report.FormerReplica) {
	moved := j.Record.DerivedJobs.Moved
	if len(moved) == 0 {
		return nil
	}
	children := slices.DeleteFunc(slices.Clone(s.DerivedJobs(j.Key)), func(child *state.Job) bool {
		return child.Job == nil || !slices.ContainsFunc(moved, func(m record.MovedReplica) bool {
			id := child.DerivedID
			return m.Group == id.Group && m.Number == id.Number && id.Tag != m.Tag && id.Tag != m.NextTag
		})
	})
	slices.SortFunc(children, func(a, b *state.Job) int { return cmp.Compare(a.Job.CreateIndex, b.Job.CreateIndex) })
	for _, child := range children {
		if rank, _ := life.RankOf(groups, *child.DerivedID); rank >= 0 {
			former = append(former, report.FormerReplica{Job: child.Key.ID, Rank: j.Job.Spec.ArrayIndex(rank)})
		}
	}
	return former
}

// nodeNames returns those of some places, sorted and each once.
func nodeNames(s *state.State, places []record.Place) []string {
	var names []string
	for _, place := range places {
		if node := s.Nodes[place.Node]; node != nil {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// plannedMove describes the move of a gang under a name.
func plannedMove(s *state.State, name string, gang *sched.Gang, to []sched.Member) report.Move {
	places := func(members []sched.Member) []report.Place {
		out := []report.Place{}
		for _, m := range members {
			node := s.Cluster.Nodes[m.Node]
			place := report.Place{Node: node.Name, GPUs: []report.Share{}}
			for _, share := range m.GPUs {
				place.GPUs = append(place.GPUs, report.Share{UUID: node.GPUs[share.GPU].UUID, Milli: share.Milli})
			}
			out = append(out, place)
		}
		return out
	}
	return report.Move{Job: name, From: places(gang.Members), To: places(to)}
}
