package loop

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
	"caravan/internal/sched"
)

// Plan says what would happen to a job if it were submitted now. It names only the victims whose
// namespaces pass.
func (v View) Plan(job *jobspec.Job, namespace func(string) bool) report.Plan {
	c := v.c
	g := &gang{key: job.Key, Gang: life.Gang{Job: job}}
	plan := report.Plan{ID: job.ID, Verdict: "wait", Members: []report.Member{}, Preempts: []string{}}
	d := c.describe(g)
	plan.Warnings = slices.Clone(d.warnings)
	if d.problem != nil {
		plan.Verdict, plan.Reason = "invalid", d.problem.Error()
		return plan
	}
	if len(d.gang.Groups) == 1 {
		plan.NodeShapes = c.nodeShapes(&d.gang.Groups[0])
	}
	// The job would replace an earlier version of itself, whose room it could then have.
	trial, described := c.newSnapshot(time.Now(), d.gang.Groups), d.gang
	trial.Usage = c.snapshot.Usage
	if d.spec.Options.Independent {
		// It starts with whatever fits.
		described.Groups = slices.Clone(described.Groups)
		for i := range described.Groups {
			group := &described.Groups[i]
			group.Min, group.Count = min(1, group.Count), min(group.Count, cmp.Or(d.spec.Options.MaxParallel, gate.MaxMembers))
		}
	}
	described.Submitted, described.After = trial.Now, c.dependencies(g)
	trial.Gangs = append(slices.DeleteFunc(slices.Clone(trial.Gangs), func(o *sched.Gang) bool { return o.ID == described.ID }), &described)
	decision := c.scheduler.Decide(&trial.Snapshot)

	wait := decision.Waits()[described.ID]
	plan.Reason, plan.Position, plan.ExpectedStart, plan.Lacks = wait.Reason, wait.Position, moment(wait.ExpectedStart), wait.Lacks
	for _, stop := range decision.Stops {
		switch {
		case stop.Gang == described.ID:
			plan.Verdict, plan.Reason = "invalid", stop.Reason
		case stop.For != described.ID:
		case namespace(trial.gangs[stop.Gang].key.Namespace):
			plan.Verdict, plan.Preempts = "preempt", append(plan.Preempts, stop.Gang)
		default:
			plan.Verdict, plan.Preempts = "preempt", append(plan.Preempts, "a job of another namespace")
		}
	}
	for _, admission := range decision.Admissions {
		if admission.Gang == described.ID {
			plan.Verdict, plan.Members = "start", c.plannedMembers(d.spec, admission.Members)
			plan.Warnings = append(plan.Warnings, c.plannedWarnings(d.spec, admission.Members)...)
		}
	}
	if plan.Verdict == "wait" || plan.Verdict == "preempt" {
		plan.Warnings = append(plan.Warnings, c.waitingWarnings(d)...)
	}
	plan.Warnings = append(plan.Warnings, sharedGPUWarnings(d, plan.Members)...)
	return plan
}

func (c *Controller) plannedMembers(spec *jobspec.Spec, members []sched.Member) []report.Member {
	var out []report.Member
	var positions []life.Position
	for rank, m := range members {
		node := c.cluster.Nodes[m.Node]
		member := report.Member{Group: spec.Groups[m.Group].Name, Rank: rank, Node: node.Name, GPUs: []report.Share{}}
		var uuids []string
		for _, b := range m.GPUs {
			uuids = append(uuids, node.GPUs[b.GPU].UUID)
			member.GPUs = append(member.GPUs, report.Share{UUID: node.GPUs[b.GPU].UUID, Milli: b.Milli})
		}
		out, positions = append(out, member), append(positions, life.PositionOf(m.Group, node, c.levels(), uuids))
	}
	if !spec.Options.RanksByTopology || spec.Options.Independent {
		return out
	}
	ranked := make([]report.Member, len(out))
	for rank, i := range life.TopologyOrder(spec, positions) {
		ranked[rank] = out[i]
		ranked[rank].Rank = rank
	}
	return ranked
}
