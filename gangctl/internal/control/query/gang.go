package query

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// reportGang completes the report on a job that Nomad has, held or admitted.
func reportGang(s *state.State, j *state.Job, out *report.Job) {
	d, r := j.Description, j.Record
	if r == nil {
		r = j.EditRecord()
	}
	out.Queue, out.Priority, out.WalltimeSeconds = cmp.Or(d.Gang.Queue, r.Current.Queue), d.Gang.Priority, d.Gang.Walltime
	out.Attempt, out.Restarts, out.Submitted = r.Attempt, r.Restarts, j.ShownSubmitted()
	for _, past := range r.PastAttempts {
		out.Attempts = append(out.Attempts, report.Attempt{Attempt: past.Attempt, Started: past.Started, Ended: past.Ended, Reason: past.Reason})
	}
	out.RunSeconds, out.Begin = j.RunTime().Seconds(), j.Begin()
	out.Launcher = launcherKind(d.Spec)
	out.Array, out.ReusesMembers = j.Job.Spec.IsArray(), d.Spec.Options.ReuseMembers
	out.Size, out.GPUMilli, out.Warnings = d.Spec.Size(), d.Gang.GPUMilli(), slices.Clone(d.Warnings)
	if isIndependent(j) {
		waiting := waitingMembers(s, j)
		out.WaitingMembers, out.WaitingGPUMilli = waiting.count, waiting.milli
	}
	switch j.Phase() {
	case record.Queued:
		reportQueued(s, j, r, out)
	case record.Starting:
		out.State, out.Attempt = report.Starting, r.Attempt+1
		out.Reason = fmt.Sprintf("%d members are placed, and wait at the gate", len(j.AttemptAllocs()))
		if !r.Current.Gated {
			out.Reason = "Nomad is placing its 1 member"
		}
	case record.Running:
		reportRunning(s, j, out)
	case record.Stopping:
		reportStopping(s, j, out)
	case record.Done:
		out.State, out.Reason, out.ExitCode = report.State(r.Outcome), r.Reason, r.Current.ExitCode
		out.Signal, out.EndCause = r.Current.Signal, report.EndCause(r.Current.EndCause)
		out.Started, out.Ended, out.Members = r.Current.Started, r.WorkEnded(), reportMembers(s, j)
		if problem := j.Problem(); problem != nil && j.Job.Spec.Fingerprint != r.Fingerprint {
			out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid and never ran; the outcome is that of the one before: "+problem.Error())
		}
	}
	if len(out.Members) > 0 {
		out.Warnings = append(out.Warnings, placedWarnings(s, j)...)
	} else if out.State == report.Queued || out.State == report.Starting {
		out.Warnings = append(out.Warnings, waitingWarnings(s, d)...)
	}
	out.Warnings = append(out.Warnings, sharedGPUWarnings(d, out.Members)...)
	reportMoves(s, j, r, out)
	if r.DerivedJobs != nil {
		reportDerived(s, j, out)
		reportMovedReplicas(s, j, out)
	}
	if j.Paused() && out.State == report.Queued {
		// The last decision may be older than the pause.
		out.Paused, out.Position, out.ExpectedStart = true, 0, time.Time{}
		out.WaitCause = cmp.Or(out.WaitCause, report.WaitsForResume)
	}
	if j.IsDerived() {
		out.Parent = j.DerivedID.Parent.ID
	}
	if j.Failure != nil && j.Phase() != record.Queued {
		out.Warnings = append(out.Warnings, "the controller is retrying: "+j.Failure.Err.Error())
	}
}

func reportRunning(s *state.State, j *state.Job, out *report.Job) {
	out.State, out.Started, out.Members = report.Running, j.Record.Current.Started, reportMembers(s, j)
	if !j.RanCommands() {
		out.State, out.Started = report.Starting, time.Time{}
	}
	preparation := j.PreparationStatus()
	if out.State == report.Running && j.Work != nil && !j.Slow() {
		// The release is being sent, which is no wait to speak of.
		preparation = ""
	}
	out.Reason = cmp.Or(j.DisconnectionStatus(), preparation, j.StalledStatus(), shrinkReason(j))
	if j.AwaitsDrainTurn {
		out.Reason = "1 member is on a draining node, and moves when the migrate block allows"
	}
	out.Warnings = append(out.Warnings, j.DiskWarnings()...)
	out.Warnings = append(out.Warnings, reservationWarnings(s, j.Key.String())...)
	reportIdleness(s, j, out)
	if problem := j.Problem(); problem != nil {
		out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid, so the one before runs on: "+problem.Error())
	}
}

func reportStopping(s *state.State, j *state.Job, out *report.Job) {
	out.State, out.WaitCause, out.Reason = report.Queued, report.WaitsForExit, j.Record.Reason+"; "+stoppingReason(j)
	if j.RanCommands() {
		out.Stopping, out.Started, out.Members = true, j.Record.Current.Started, reportMembers(s, j)
		if j.IsLastAttempt() {
			out.State, out.WaitCause = report.Running, ""
			return
		}
	}
	if problem := j.Description.Problem; problem != nil {
		out.Warnings = append(out.Warnings, "it can't start again: "+problem.Error())
	}
}

func reportMembers(s *state.State, j *state.Job) []report.Member {
	members := []report.Member{}
	for _, m := range j.Members() {
		if m.Alloc != nil {
			members = append(members, reportMember(s, j, m))
		}
	}
	slices.SortFunc(members, func(a, b report.Member) int { return a.Rank - b.Rank })
	return members
}

func reportMember(s *state.State, j *state.Job, m life.Member) report.Member {
	out := memberOn(s, m.Alloc)
	out.Group, out.Rank = m.Group, m.Rank
	switch j.Interruption(m) {
	case life.Stopped:
		out.Status = report.MemberStopped
	case life.Killed:
		out.Status = report.MemberKilled
	case life.NotInterrupted:
	}
	if group := j.SpecGroup(m.SpecIndex); group != nil {
		out.Group, out.Tasks = group.Name, group.MainTasks()
		out.ExitCode, out.Ports = life.ExitCode(m.Alloc, group), portsOf(m.Alloc, group)
	}
	return out
}

// memberOn returns what an allocation alone says of a member.
func memberOn(s *state.State, alloc *nomad.Alloc) report.Member {
	out := report.Member{Group: alloc.Group, Node: alloc.NodeID, AllocID: alloc.ID, Status: alloc.Status, Job: alloc.Job.ID, GPUs: []report.Share{}}
	if node := s.Nodes[alloc.NodeID]; node != nil {
		out.Node = node.Name
	}
	for _, b := range alloc.Holdings.GPUs {
		out.GPUs = append(out.GPUs, report.Share{UUID: b.UUID, Milli: b.Milli, UsePercent: usePercent(s, alloc, b)})
	}
	return out
}

// portsOf returns the addresses of a live member's own ports.
func portsOf(alloc *nomad.Alloc, group *jobspec.Group) map[string]string {
	var ports map[string]string
	for _, port := range alloc.Holdings.Ports {
		if alloc.Live() && group.HasPort(port.Label) {
			if ports == nil {
				ports = map[string]string{}
			}
			ports[port.Label] = net.JoinHostPort(port.HostIP, strconv.Itoa(port.Value))
		}
	}
	return ports
}
