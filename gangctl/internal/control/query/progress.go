package query

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Progress says how far a job has come since it was submitted, or stopped, at a Raft index.
func Progress(s *state.State, key jobspec.Key, index uint64) report.Progress {
	j := asOfNow(s, key)
	out := report.Progress{Members: []report.Member{}}
	out.Seen = j.LookupIndex == 0 && !j.AwaitsRemovalEvent() && (s.Index >= index || j.Job != nil && j.LastSubmitted() >= index)
	if j.HasSpec() && j.Phase() == record.Done {
		// The last run's outcome says nothing about a job that has been submitted again.
		expected := j.ExpectedRecord()
		out.Seen = out.Seen && expected != nil && expected.Phase == record.Done
	}
	if j.HasSpec() {
		out.SpecIndex = j.SpecIndex()
	}
	children := s.DerivedJobs(key)
	for _, child := range children {
		// A replica that is being moved counts once.
		if child.IsDerived() && (life.DerivedJob{Gang: &child.Gang}).Active() && !j.IsBesideCurrent(*child.DerivedID) {
			out.DerivedJobs++
		}
	}
	job := Job(s, key)
	if job == nil {
		return out
	}
	out.State, out.Reason, out.Position, out.Warnings = job.State, job.Reason, job.Position, job.Warnings
	out.Priority, out.Ended, out.Members, out.User = job.Priority, job.Ended, job.Members, job.User
	if job.Stopping {
		// Its members are no start to wait for, nor to report.
		out.State, out.Members = report.Queued, []report.Member{}
	}
	if (out.State == report.Succeeded || out.State == report.Failed) && outcomeIsOfEarlierRun(s, j) {
		out.State, out.Reason = report.Cancelled, "what was submitted last never ran, and only an earlier run has "+string(out.State)
		if j.HasSpec() && j.Problem() != nil {
			out.State, out.Reason = report.Invalid, j.Problem().Error()
		}
		out.Ended, out.Members = j.Now, []report.Member{}
		return out
	}
	if !j.HasSpec() || j.Record != nil && j.Record.CreateIndex != j.Job.CreateIndex {
		return out
	}
	_, inLine := s.Decision.Waits()[j.Description.Gang.ID]
	out.Waits = job.State == report.Queued && (inLine || job.Position > 0 || j.PastMaxWaiting || job.Paused || job.WaitCause == report.WaitsForBegin)
	switch spec := j.Job.Spec; {
	case j.Problem() != nil && !j.Job.Stop:
		// An earlier jobspec may run on, but that is not what was submitted.
		out.State, out.Reason = report.Invalid, j.Problem().Error()
	case job.State == report.Invalid:
	case spec.Kind == jobspec.Launcher:
		out.Started = true
	case spec.Size() == 0:
		out.Started = !j.HoldsResources() && out.DerivedJobs == 0
	case spec.Kind == jobspec.Gang:
		// A read can show a submission before the events which say that the attempt had ended by then.
		readAhead := j.Phase() == record.Running && j.Job.Form == jobspec.Held && s.Index < j.Job.Index
		out.Started = j.StartedAsSubmitted() && !readAhead
	case j.Record != nil && j.Record.DerivedJobs != nil && (spec.Service() || spec.Fingerprint == j.Record.Fingerprint):
		derivedProgress(j, children, &out)
	}
	return out
}

// outcomeIsOfEarlierRun reports whether a job that has an outcome was last submitted in a form that never ran. That form
// was invalid when the run ended, came of scaling the job after its end, or was purged while it waited.
func outcomeIsOfEarlierRun(s *state.State, j *state.Job) bool {
	last := j.Job
	if last == nil && j.Removal != nil {
		last = j.Removal.Job
	}
	if last == nil || last.Spec == nil {
		return false
	}
	var ended record.Ending
	if j.Record != nil {
		ended = j.Record.Ending()
	} else if ending := s.Endings.Find(j.Key); ending != nil {
		ended = *ending
	}
	if last.CreateIndex < ended.CreateIndex {
		// A read has found the job gone before its event, so the removal is still that of an earlier job with the ID.
		return false
	}
	// A submission from before the end belongs to the run that has ended. The end's index can be that of a later one.
	purgedWaiting := j.Job == nil && !j.Removal.Collected && last.Form == jobspec.Held && !last.Stop && last.Index >= ended.EndIndex
	return ended.Spec != "" && ended.Spec != last.Spec.Fingerprint || last.Scaled || purgedWaiting
}

// derivedProgress completes the progress of a job that runs as derived jobs.
func derivedProgress(j *state.Job, children []*state.Job, out *report.Progress) {
	groups, outcomes := j.DerivedGroups(), j.Record.DerivedJobs
	started := map[string]int{}
	out.Groups = map[string]report.Parts{}
	for _, group := range groups {
		parts := report.Parts{Total: group.Count}
		for rank := group.FirstRank; rank < group.FirstRank+group.Count; rank++ {
			if outcomes.Succeeded.Has(rank) {
				parts.Succeeded++
			} else if outcomes.Failed.Has(rank) {
				parts.Failed++
			}
		}
		out.Groups[group.Group] = parts
	}
	service := j.Job.Spec.Service()
	for _, child := range children {
		rank, current := child.AsDerived().TaskRank(groups)
		if !current || !child.HasSpec() {
			continue
		}
		parts := out.Groups[child.DerivedID.Group]
		if child.StartedAsSubmitted() {
			started[child.DerivedID.Group]++
		}
		switch {
		case child.Phase() == record.Running && child.RanCommands():
			parts.Running++
		case service && child.Phase() == record.Done && child.Record.Outcome == record.Failed:
			parts.Failed++
		}
		out.Groups[child.DerivedID.Group] = parts
		out.Setback = cmp.Or(out.Setback, setback(j, child, rank))
	}
	for name, parts := range out.Groups {
		if j.Phase() == record.Split {
			parts.Queued = max(0, parts.Total-parts.Running-parts.Succeeded-parts.Failed)
		}
		out.Groups[name] = parts
	}
	if j.Job.Spec.Kind == jobspec.Launch {
		out.Groups = nil
	}
	if !service {
		out.Started = len(started) > 0 || outcomes.Succeeded.Count() > 0
		return
	}
	// The parent notes the version under which all its replicas were healthy, as a deployment would.
	lacking := slices.ContainsFunc(groups, func(group jobspec.DerivedGroup) bool { return started[group.Group] < group.Count })
	out.Started = !lacking && j.Job.Form == jobspec.Admitted && outcomes.HealthyVersion == j.Job.Version && out.DerivedJobs == j.Job.Spec.Size()
}

// setback says why a derived job keeps its parent from starting, or returns "".
func setback(parent, child *state.Job, rank int) string {
	switch {
	case child.Phase() == record.Queued && child.Description != nil && child.Description.Problem != nil:
		return fmt.Sprintf("member %d is invalid: %v", parent.Job.Spec.ArrayIndex(rank), child.Description.Problem)
	case !parent.Job.Spec.Service():
	case child.Phase() == record.Done && child.Record.Outcome == record.Failed:
		return fmt.Sprintf("replica %d has failed: %s", rank, child.Record.Reason)
	case hasHealth(child, false):
		return fmt.Sprintf("replica %d is unhealthy", rank)
	case child.Record != nil && child.Record.Restarts > 0 && !hasHealth(child, true) && pastProgressDeadline(parent, child):
		return fmt.Sprintf("replica %d is not healthy by its progress_deadline, after %d restarts: %s", rank, child.Record.Restarts, child.Record.Reason)
	}
	return ""
}

// hasHealth reports whether a replica runs, and Nomad has found it healthy, or unhealthy.
func hasHealth(replica *state.Job, healthy bool) bool {
	return replica.Phase() == record.Running && slices.ContainsFunc(replica.Members(), func(m life.Member) bool {
		return m.Alloc != nil && m.Alloc.Healthy != nil && *m.Alloc.Healthy == healthy
	})
}

// pastProgressDeadline reports whether a service's latest version has had the time that a replica's update block gives it to be healthy.
func pastProgressDeadline(service, replica *state.Job) bool {
	groups := replica.Job.Spec.Groups
	if service.Record.DerivedJobs.HealthyVersion == service.Job.Version || len(groups) == 0 || groups[0].Source.Update == nil {
		return false
	}
	update := groups[0].Source.Update
	limit := *cmp.Or(update.ProgressDeadline, new(time.Duration))
	return limit > 0 && *cmp.Or(update.MaxParallel, new(int)) > 0 &&
		service.Now.Sub(service.Job.Submitted) > limit && service.Now.Sub(replica.Record.Submitted) > limit
}
