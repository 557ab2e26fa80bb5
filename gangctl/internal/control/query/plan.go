package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
	"caravan/internal/sched"
)

// Plan says what would happen to a job if a user submitted it now. It names only the victims whose
// namespaces mayRead allows.
func Plan(s *state.State, job *jobspec.Job, submitter report.Identity, mayRead func(string) bool) report.Plan {
	j := &state.Job{Key: job.Key, Gang: life.Gang{Job: job}, Managed: true}
	j.Record = j.EditRecord()
	j.Record.Owner = record.Owner{User: submitter.User, Unverified: submitter.Unverified}
	plan := report.Plan{ID: job.ID, Verdict: "wait", Members: []report.Member{}, Preempts: []string{}}
	d := snapshot.Describe(s, j)
	plan.Warnings = slices.Clone(d.Warnings)
	if d.Problem != nil {
		plan.Verdict, plan.Reason = "invalid", d.Problem.Error()
		return plan
	}
	if len(d.Gang.Groups) == 1 {
		plan.NodeShapes = nodeShapes(s, &d.Gang.Groups[0])
	}
	if present := Job(s, job.Key); present != nil && !present.State.Ended() && mayRead(job.Namespace) {
		if warning := report.TakeoverWarning(job.ID, present.User, submitter); warning != "" {
			plan.Warnings = append(plan.Warnings, warning)
		}
		if present.Paused {
			plan.Reason = pausedReason(s.Jobs[job.Key], d.Spec.Size())
			return plan
		}
	}
	switch j.Now = time.Now(); {
	case j.Paused():
		plan.Reason = fmt.Sprintf("it would start out paused, and 0 of %d members start until it is resumed", d.Spec.Size())
		return plan
	case j.AwaitsBegin():
		plan.Reason, plan.ExpectedStart = beginReason(d.Spec, j.Begin(), j.Now), j.Begin()
		return plan
	}
	j.EarlierArrays = s.EarlierArrays(j)
	if count, reason := j.MembersAwaitingArrays(); count > 0 && count == d.Spec.Size() {
		plan.Reason = fmt.Sprintf("0 of %d members can start: %s", count, reason)
		return plan
	}
	if j.IsWaitingSingleton() {
		j.Record.Submitted = time.Now()
		j.AwaitsNamesake = s.AwaitedNamesakes([]*state.Job{j})[j.Key].ID
	}
	trial, described := trialSnapshot(s, d.Gang.Groups), d.Gang
	if d.Spec.Options.Independent {
		// It starts with whatever fits.
		described.Groups = slices.Clone(described.Groups)
		for i := range described.Groups {
			group := &described.Groups[i]
			group.Min, group.Count = min(1, group.Count), min(group.Count, cmp.Or(d.Spec.Options.MaxParallel, gate.MaxMembers))
		}
	}
	described.Submitted, described.After, described.Owner = trial.Now, snapshot.Dependencies(s, j), submitter.User
	// The job would replace an earlier version of itself, whose room it could then have.
	at, found := findGang(trial, described.ID)
	if found {
		trial.Gangs[at] = &described
	} else {
		trial.Gangs = slices.Insert(trial.Gangs, at, &described)
	}
	decision := s.Scheduler.Clone().Decide(trial)

	wait := decision.Waits()[described.ID]
	plan.Reason, plan.Position, plan.ExpectedStart, plan.Lacks = wait.Reason, wait.Position, snapshot.Time(wait.ExpectedStart), wait.Lacks
	plan.Passing = wait.Passing
	for _, stop := range decision.Stops {
		switch victim, _ := findGang(trial, stop.Gang); {
		case stop.Gang == described.ID:
			plan.Verdict, plan.Reason = "invalid", stop.Reason
		case stop.For != described.ID:
		case stop.Kind == sched.Move:
			plan.Moves = append(plan.Moves, plannedMove(s, nameFor(trial.Gangs[victim], mayRead), trial.Gangs[victim], stop.To))
		default:
			plan.Verdict, plan.Preempts = "preempt", append(plan.Preempts, nameFor(trial.Gangs[victim], mayRead))
			if stop.Kind == sched.RequeueIdle || stop.Kind == sched.StopIdle {
				plan.Idle = append(plan.Idle, nameFor(trial.Gangs[victim], mayRead))
			}
		}
	}
	if plan.Verdict == "wait" && len(plan.Moves) > 0 {
		plan.Verdict = "move"
	}
	for _, admission := range decision.Admissions {
		if admission.Gang == described.ID {
			plan.Verdict, plan.Members = "start", plannedMembers(s, d.Spec, admission.Members)
			plan.Warnings = append(plan.Warnings, plannedWarnings(s, d.Spec, admission.Members)...)
		}
	}
	if plan.Verdict != "start" && plan.Verdict != "invalid" {
		plan.Warnings = append(plan.Warnings, waitingWarnings(s, d)...)
	}
	plan.Warnings = append(plan.Warnings, sharedGPUWarnings(d, plan.Members)...)
	return plan
}

// nameFor is how a gang is named to a caller who may read some namespaces.
func nameFor(gang *sched.Gang, mayRead func(string) bool) string {
	if mayRead(gang.Namespace) {
		return gang.ID
	}
	return "a job of another namespace"
}

// trialSnapshot returns a snapshot of the present that the caller may add a gang with some groups to.
func trialSnapshot(s *state.State, groups []sched.Group) *sched.Snapshot {
	trial := new(*s.Snapshot)
	trial.Gangs = slices.Clone(trial.Gangs)
	unknown := func(claim string) bool { return !s.Claims[claim] }
	if slices.ContainsFunc(groups, func(group sched.Group) bool { return slices.ContainsFunc(group.Claims, unknown) }) {
		// The state's snapshot doesn't say who has a static port that no gang requests.
		trial = snapshot.Fresh(s, groups)
	}
	trial.Now, trial.Promised, trial.Reservations = snapshot.Seconds(time.Now()), s.Promised, s.Decision.Reservations
	return trial
}

func findGang(in *sched.Snapshot, id string) (index int, found bool) {
	return slices.BinarySearchFunc(in.Gangs, id, func(g *sched.Gang, id string) int { return cmp.Compare(g.ID, id) })
}

func plannedMembers(s *state.State, spec *jobspec.Spec, members []sched.Member) []report.Member {
	var out []report.Member
	var positions []life.Position
	for rank, m := range members {
		node := s.Cluster.Nodes[m.Node]
		member := report.Member{Group: spec.Groups[m.Group].Name, Rank: rank, Node: node.Name, GPUs: []report.Share{}}
		var uuids []string
		for _, b := range m.GPUs {
			uuids = append(uuids, node.GPUs[b.GPU].UUID)
			member.GPUs = append(member.GPUs, report.Share{UUID: node.GPUs[b.GPU].UUID, Milli: b.Milli})
		}
		out, positions = append(out, member), append(positions, life.PositionOf(m.Group, node, s.Levels(), uuids))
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
