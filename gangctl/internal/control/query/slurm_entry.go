package query

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// This file puts one job into Slurm's terms.

func unixOrZero(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

// describe returns what all entries of a job have in common.
func (l *slurmList) describe(source slurmSource) report.SlurmJob {
	base := report.SlurmJob{Namespace: source.key.Namespace, ID: source.key.ID, Number: source.number}
	if run := source.stored; source.live == nil {
		base.Request, base.Name, base.User, base.Submitted = run.Request, run.Name, run.User, unixOrZero(run.Submitted)
		base.Priority, base.LimitSeconds = run.Priority, int64(run.WalltimeSeconds)
		return base
	}
	j := *source.live
	j.Directory = l.state.Directory
	d := j.Description
	base.User, base.Submitted, base.Begin = j.ShownOwner().User, unixOrZero(j.ShownSubmitted()), unixOrZero(j.Begin())
	base.Priority, base.LimitSeconds = d.Gang.Priority, int64(d.Gang.Walltime)
	if base.Request, base.Name = j.Job.Spec.Slurm, j.Job.Name; source.number == 0 {
		base.Request = otherRequest(l.state, &j)
	}
	base.Request, base.Name = d.Overrides.Slurm.Apply(base.Request, base.Name)
	return base
}

// otherRequest stands in for the request of a job that isn't Slurm's. Each member counts as a node.
func otherRequest(s *state.State, j *state.Job) *slurmjob.Job {
	spec, members := j.Job.Spec, 1
	if !spec.IsArray() {
		members = min(spec.Size(), jobspec.MaxIndependent)
	}
	return &slurmjob.Job{
		Cluster: s.Config.Slurm.ClusterName, Partition: *cmp.Or(spec.Source.NodePool, new(api.NodePoolDefault)), Account: j.Description.Gang.Queue,
		Nodes: slices.Repeat([]slurmjob.Node{{Tasks: 1}}, members),
	}
}

// briefly is Job for a job that Nomad has. Of one that waits it gives only why, since its warnings take a look at
// every node.
func briefly(s *state.State, j *state.Job) *report.Job {
	if j.Phase() != record.Queued || j.HasEarlierJobsRecord() {
		return Job(s, j.Key)
	}
	r := cmp.Or(j.Record, &noRecord)
	out := &report.Job{Attempt: r.Attempt}
	reportQueued(s, asOfNow(s, j.Key), r, out)
	if j.Paused() && out.State == report.Queued {
		out.WaitCause = report.WaitsForResume
	}
	return out
}

var noRecord record.Record

// liveEntry returns the entry of a job that Nomad has, or of the task that a derived job has now.
func (l *slurmList) liveEntry(base report.SlurmJob, j *state.Job) report.SlurmJob {
	job := briefly(l.state, j)
	stopping := j.Phase() == record.Stopping && !j.Record.Current.Started.IsZero() && (job.Stopping || job.State == report.Queued)
	if stopping {
		job.State, job.Started, job.Members = report.Running, j.Record.Current.Started, reportMembers(l.state, j)
	}
	entry := slurmEntry(base, job)
	switch {
	case stopping:
		entry.State = report.SlurmCompleting
	case entry.State.Ended():
		// The member of a script that has ended by itself has nothing left to do.
		entry.Exiting = j.HoldsResources() && entry.Started != 0 && entry.State != report.SlurmCompleted
		entry.Ended = cmp.Or(entry.Ended, l.now.Unix())
	case job.WaitCause == report.WaitsForDependency:
		entry.Dependency = l.openDependencies(j.Key.Namespace, base.Request.Dependency)
	}
	return entry
}

var slurmReasons = map[report.WaitCause]string{
	report.WaitsForDependency: "Dependency", report.WaitsForBegin: "BeginTime", report.WaitsForDelay: "BeginTime",
	report.WaitsForLimit: "QOSResourceLimit", report.WaitsForPriority: "Priority", report.WaitsForResources: "Resources",
	report.WaitsForReservation: "Reservation", report.WaitsForNodes: "ReqNodeNotAvail", report.WaitsForEver: "PartitionConfig",
	report.WaitsForResume: report.SlurmHeld, report.WaitsForExit: "Cleaning", report.WaitsForSiblings: "JobArrayTaskLimit",
}

var (
	slurmOutcomes = map[report.State]report.SlurmState{
		report.Succeeded: report.SlurmCompleted, report.Failed: report.SlurmFailed, report.Cancelled: report.SlurmCancelled,
	}
	slurmEnds = map[report.EndCause]report.SlurmState{
		report.EndedByWalltime: report.SlurmTimeout, report.EndedByMemory: report.SlurmOutOfMemory, report.EndedByLostNode: report.SlurmNodeFail,
		report.EndedByDisplacement: report.SlurmNodeFail, report.EndedByPreemption: report.SlurmPreempted, report.EndedByIdleness: report.SlurmCancelled,
	}
)

// slurmEntry adds to an entry how far a job has come. One that starts is still pending, since it may be rolled back.
func slurmEntry(entry report.SlurmJob, job *report.Job) report.SlurmJob {
	switch job.State {
	case report.Queued:
		entry.State, entry.Reason, entry.Restarts = report.SlurmPending, slurmReasons[job.WaitCause], job.Attempt
		entry.Position, entry.Expected = job.Position, unixOrZero(job.ExpectedStart)
		if job.WaitCause == report.WaitsForBegin && entry.Begin == entry.Request.ReservationStart {
			entry.Reason = slurmReasons[report.WaitsForReservation]
		}
		return entry
	case report.Starting:
		entry.State, entry.Restarts = report.SlurmPending, max(0, job.Attempt-1)
		return entry
	case report.Invalid:
		entry.State, entry.Reason = report.SlurmPending, "BadConstraints"
		return entry
	}
	entry.State = cmp.Or(slurmEnds[job.EndCause], slurmOutcomes[job.State], report.SlurmRunning)
	entry.Started, entry.Ended, entry.Restarts = unixOrZero(job.Started), unixOrZero(job.Ended), max(0, job.Attempt-1)
	if entry.Started != 0 {
		for _, m := range job.Members {
			entry.Nodes = append(entry.Nodes, m.Node)
		}
	}
	if job.EndCause == report.EndedByDependency {
		entry.Reason = "DependencyNeverSatisfied"
	}
	if entry.State == report.SlurmCancelled {
		entry.CancelledBy = cmp.Or(lastCancel(job.Changes).User, entry.CancelledBy)
	}
	entry.ExitCode, entry.Signal = scriptExit(job, entry.State)
	return entry
}

func lastCancel(changes []report.Change) report.Change {
	for _, change := range slices.Backward(changes) {
		if change.Action == record.ActionCancel {
			return change
		}
	}
	return report.Change{}
}

// scriptExit returns how the script has ended. A job that was stopped has no exit code of its own, so that of its
// first member counts, in which 128 and more stand for signals.
func scriptExit(job *report.Job, state report.SlurmState) (code, signal int) {
	const signalBase, lastSignal = 128, 64
	switch {
	case job.Signal != 0:
		return 0, job.Signal
	case state == report.SlurmFailed || !state.Ended() || len(job.Members) == 0 || job.Members[0].ExitCode == nil:
		return job.ExitCode, 0
	}
	if code = *job.Members[0].ExitCode; code > signalBase && code <= signalBase+lastSignal {
		return 0, code - signalBase
	}
	return code, 0
}

// openDependencies returns those of a --dependency that aren't met, in the form "afterok:12(unfulfilled)".
func (l *slurmList) openDependencies(namespace, dependency string) string {
	separator := ","
	if strings.Contains(dependency, "?") {
		separator = "?"
	}
	var open []string
	for term := range strings.SplitSeq(dependency, separator) {
		kind, jobs, hasJobs := strings.Cut(term, ":")
		if !hasJobs {
			open = append(open, term+"(unfulfilled)")
			continue
		}
		for id := range strings.SplitSeq(jobs, ":") {
			other, delay := jobspec.CutDelay(id)
			key := jobspec.Key{Namespace: namespace, ID: other}
			outcome, _ := l.state.Outcome(key)
			if kind == "after" && (delay != "" || l.state.StartOf(key).IsZero()) || kind != "after" && outcome == "" {
				if j := l.state.Jobs[key]; j != nil && j.HasSpec() && j.Job.Spec.IsArray() {
					other += "_*"
				}
				open = append(open, kind+":"+other+delay+"(unfulfilled)")
			}
		}
	}
	return strings.Join(open, separator)
}
