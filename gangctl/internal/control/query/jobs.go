// Package query answers users' questions from a published state: about jobs, GPUs, queues and usage, and
// what would become of a job that is submitted now. It runs on the caller's goroutine, and changes nothing.
package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// Jobs reports on the jobs of the namespaces that pass: those in line first, in its order.
func Jobs(s *state.State, namespace func(string) bool) []report.Job {
	jobs := []report.Job{}
	for key, j := range s.Jobs {
		if j.Job == nil || !namespace(key.Namespace) {
			continue
		}
		// A derived job that still runs shows for itself if its parent is gone.
		if j.IsDerived() && (s.Parent(j) != nil || j.Phase() == record.Done) {
			continue
		}
		if job := Job(s, key); job != nil {
			jobs = append(jobs, *job)
		}
	}
	rank := map[report.State]int{report.Running: -3, report.Starting: -2, report.Queued: -1}
	slices.SortFunc(jobs, func(a, b report.Job) int {
		return cmp.Or(rank[a.State]-rank[b.State], cmp.Compare(uint(a.Position-1), uint(b.Position-1)),
			a.Submitted.Compare(b.Submitted), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return jobs
}

// Job returns nil for a job that Caravan has nothing to say about.
func Job(s *state.State, key jobspec.Key) *report.Job {
	out := &report.Job{ID: key.ID, Namespace: key.Namespace, Members: []report.Member{}}
	j := asOfNow(s, key)
	job := j.Job
	if job == nil {
		return reportRemoved(s, j, out)
	}
	out.Name, out.Type, out.Priority, out.Submitted = job.Name, job.Type, job.Priority, job.Submitted
	switch {
	case j.HasSpec() && j.Record != nil && j.Record.CreateIndex != j.Job.CreateIndex:
		out.State, out.Reason = report.Queued, "1 earlier job with this ID has yet to be cleared away"
	case j.HasSpec():
		reportGang(s, j, out)
	case j.Record != nil && j.Record.Unheld:
		out.State, out.Reason, out.Ended = report.State(j.Record.Outcome), j.Record.Reason, j.Record.Ended
	case s.UnreadableRecord(key) != "":
		out.State, out.Reason = report.Invalid, s.UnreadableRecord(key)
	case len(job.IgnoredOptions) > 0:
		out.State = cmp.Or(report.State(state.PlainOutcome(job, j.Allocs)), report.Running)
		out.Warnings = []string{fmt.Sprintf("the job has %s but not the hold, so Nomad places it alone and the keys do nothing: "+
			"add the hold, or submit it with gangctl run", strings.Join(job.IgnoredOptions, ", "))}
	default:
		return nil
	}
	return out
}

// asOfNow returns a copy of a job to report on.
func asOfNow(s *state.State, key jobspec.Key) *state.Job {
	j := *cmp.Or(s.Jobs[key], &state.Job{Key: key})
	j.Now = time.Now()
	// A job that was submitted again must not show the last run's outcome while its new record is being saved.
	if j.HasSpec() && j.Phase() == record.Done && !j.Idle() {
		j.Record = j.ExpectedRecord()
	}
	return &j
}

// reportRemoved is for a job that Nomad doesn't have.
func reportRemoved(s *state.State, j *state.Job, out *report.Job) *report.Job {
	ending := s.History.Find(j.Key)
	if j.Record != nil && !j.Record.Unheld && !j.InHistory() {
		if j.Record.Phase != record.Done {
			out.State, out.Attempt, out.Reason = report.Running, j.Record.Attempt, "Nomad no longer has the job, and its result is being read"
			return out
		}
		ending = new(j.Record.Ending())
	}
	if plain := s.History.FindPlain(j.Key); plain != nil && (ending == nil || plain.Ended.After(ending.Ended)) {
		ending = plain
		ending.Reason = "it had no hold, and Nomad no longer has it"
	}
	if ending == nil {
		return nil
	}
	out.State, out.Ended, out.ExitCode, out.Attempt, out.Restarts = report.State(ending.Outcome), ending.Ended, ending.ExitCode, ending.Attempt, ending.Restarts
	out.Reason = cmp.Or(ending.Reason, "Nomad no longer has the job")
	return out
}

func reportGang(s *state.State, j *state.Job, out *report.Job) {
	d, r := j.Description, j.Record
	if r == nil {
		r = j.EditRecord()
	}
	out.Queue, out.Priority, out.WalltimeSeconds = cmp.Or(d.Gang.Queue, r.Current.Queue), d.Gang.Priority, d.Gang.Walltime
	out.Attempt, out.Restarts, out.Submitted = r.Attempt, r.Restarts, r.Submitted
	for _, past := range r.PastAttempts {
		out.Attempts = append(out.Attempts, report.Attempt(past))
	}
	out.Size, out.Warnings = d.Spec.Size(), slices.Clone(d.Warnings)
	for _, group := range d.Gang.Groups {
		for _, variant := range group.Variants[:min(1, len(group.Variants))] {
			for _, share := range variant.Shares {
				out.GPUMilli += share.Milli * group.Count
			}
		}
	}
	switch j.Phase() {
	case record.Queued:
		reportWait(s, j, r, out)
	case record.Starting:
		out.State, out.Attempt = report.Starting, r.Attempt+1
		out.Reason = fmt.Sprintf("%d members are placed, and wait at the gate", len(j.AttemptAllocs()))
	case record.Running:
		reportRunning(s, j, out)
	case record.Stopping:
		out.State, out.Reason = report.Queued, r.Reason+"; "+stoppingDelay(j)
	case record.Done:
		out.State, out.Reason, out.ExitCode = report.State(r.Outcome), r.Reason, r.Current.ExitCode
		out.Started, out.Ended, out.Members = r.Current.Started, r.Ended, reportMembers(s, j)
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
	if r.DerivedJobs != nil {
		out.Started = r.Current.Started
		reportDerived(s, j, out)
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
	out.Reason = cmp.Or(j.DisconnectionStatus(), j.PreparationStatus(), shrinkage(j))
	if j.AwaitsDrainTurn {
		out.Reason = "1 member is on a draining node, and moves when the migrate block allows"
	}
	out.Warnings = append(out.Warnings, j.DiskWarnings()...)
	if problem := j.Problem(); problem != nil {
		out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid, so the one before runs on: "+problem.Error())
	}
}

// shrinkage says why a gang has fewer members than it asks for, if it was shrunk.
func shrinkage(j *state.Job) string {
	current, members := &j.Record.Current, len(j.Members())
	if current.ShrinkReason == "" || members == j.Spec().Size() {
		return ""
	}
	text := fmt.Sprintf("%d of %d members run; %s", members, j.Spec().Size(), current.ShrinkReason)
	if leaving := len(j.SurplusAllocs()); leaving > 0 {
		text += fmt.Sprintf("; it waits for %d more to exit", leaving)
	}
	return text
}

// stoppingDelay says what keeps an attempt from being over.
func stoppingDelay(j *state.Job) string {
	current := &j.Record.Current
	live := slices.DeleteFunc(slices.Clone(j.Allocs), func(a *nomad.Alloc) bool { return !a.Live() })
	text := fmt.Sprintf("it waits for %d of its members to exit", len(live))
	switch {
	case len(live) == 0 && j.AwaitsGPUFault():
		return fmt.Sprintf("a faulty GPU could be reported for another %.0f s", time.Until(current.GPUFaultDeadline).Seconds())
	case j.DisconnectionStatus() != "":
		return j.DisconnectionStatus()
	case slices.ContainsFunc(live, j.StuckInDownload):
		return text + ", and Nomad can't interrupt a download"
	case time.Now().Before(current.StopAt):
		return fmt.Sprintf("%s, which have another %.0f s to save after %s", text, time.Until(current.StopAt).Seconds(), current.GraceSignal)
	}
	return text
}

func reportWait(s *state.State, j *state.Job, r *record.Record, out *report.Job) {
	d := j.Description
	wait, waiting := s.Decision.Waits()[d.Gang.ID]
	out.State, out.Position, out.ExpectedStart, out.Lacks = report.Queued, wait.Position, snapshot.Time(wait.ExpectedStart), wait.Lacks
	switch {
	case j.Job.Stop:
		out.State, out.Reason = report.Cancelled, "the job was stopped"
		return
	case d.Problem != nil:
		out.State, out.Reason = report.Invalid, d.Problem.Error()
		return
	case d.Spec.Kind == jobspec.Launcher:
		out.State, out.Reason = report.Running, "each of its launches is queued as a job of its own"
	case s.Offline:
		out.Reason = fmt.Sprintf("no controller answered, so none of its %d members is being placed", out.Size)
	case j.Failure != nil:
		out.Reason = fmt.Sprintf("0 of %d members are placed, and the controller is retrying: %v", out.Size, j.Failure.Err)
	case j.PastMaxWaiting:
		out.Reason = fmt.Sprintf("%d jobs wait, and max_waiting lets %d into the line: this one enters when others of its namespace have left",
			s.NewlyWaiting, s.Config.MaxWaiting)
	case j.Vetting.Suspension() != "":
		out.Reason = j.Vetting.Suspension()
	case j.AwaitsPredecessorExit:
		out.Reason = "0 of 1 members can start until the one that it replaces has exited"
	case waiting && time.Now().Before(j.NotBefore()) && wait.Position == 0:
		out.Reason = fmt.Sprintf("%s, for another %.0f s", wait.Reason, math.Ceil(time.Until(j.NotBefore()).Seconds()))
	case waiting:
		out.Reason = wait.Reason
	case j.DisconnectionStatus() != "":
		out.Reason = j.DisconnectionStatus()
	case out.Size == 0:
		out.Reason = "every group has a count of 0"
	case j.HoldsResources() && !j.Admitting():
		out.Reason = fmt.Sprintf("0 of %d members can start until those of an earlier version have exited", out.Size)
	default:
		out.Reason = fmt.Sprintf("%d of %d members fit, and are next to be admitted", out.Size, out.Size)
	}
	if r.Reason != "" {
		out.Reason += "; last time, " + r.Reason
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
	out := report.Member{
		Group: m.Group, Rank: m.Rank, Node: m.Alloc.NodeID, AllocID: m.Alloc.ID, Status: m.Alloc.Status, Job: j.Key.ID,
		GPUs: []report.Share{},
	}
	switch j.Interruption(m) {
	case life.Stopped:
		out.Status = report.MemberStopped
	case life.Killed:
		out.Status = report.MemberKilled
	case life.NotInterrupted:
	}
	if group := j.SpecGroup(m.SpecIndex); group != nil {
		out.Group, out.Tasks = group.Name, group.MainTasks()
	}
	if node := s.Nodes[m.Alloc.NodeID]; node != nil {
		out.Node = node.Name
	}
	for _, b := range m.Alloc.Holdings.GPUs {
		out.GPUs = append(out.GPUs, report.Share{UUID: b.UUID, Milli: b.Milli})
	}
	return out
}
