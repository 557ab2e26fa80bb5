package loop

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// lastPlainJob returns a job, or else the one that was removed, if that is one without the hold.
func lastPlainJob(job *jobspec.Job, removal *nomad.Removal) *jobspec.Job {
	if job == nil && removal != nil {
		job = removal.Job
	}
	if job == nil || job.Form != jobspec.Plain {
		return nil
	}
	return job
}

// notePlainOutcome takes the outcome of a job without the hold that has ended, or has left Nomad. A gang
// may come to depend on it after Nomad has collected it.
func (t *jobTable) notePlainOutcome(j *state.Job) {
	job := lastPlainJob(j.Job, j.Removal)
	if job == nil || j.NotedOutcomeIndex == job.Index || j.LookupIndex != 0 {
		return
	}
	// Nomad calls a job dead as soon as it is stopped, though its members may yet finish.
	holdsResources := slices.ContainsFunc(j.Allocs, func(a *nomad.Alloc) bool { return a.Live() && !a.Lost() })
	if j.Job != nil && (!job.Dead || holdsResources) {
		return
	}
	j.NotedOutcomeIndex = job.Index
	outcome := cmp.Or(state.PlainOutcome(job, j.Allocs), record.Cancelled)
	// Stopping a job that has ended lets Nomad collect its allocations first, and changes no outcome.
	// Nor does the event of its collection, which can come after a list has had the job forgotten.
	known, purged := t.RememberedOutcome(j.Key), j.Job == nil && !j.Removal.Collected
	if job.InterruptedAlloc() == "" && (known == "" || known != outcome && (len(j.Allocs) > 0 || purged)) {
		t.UnsavedOutcomes[j.Key] = outcome
	}
}

// retention is the mirror's nomad.Retention. A run that goes on needs the ends of its members, whenever
// Nomad collects those, and so does a job without the hold until its outcome is noted.
// A job that a listing is the first to miss stays known, without its members, until its event is overdue.
func (t *jobTable) retention(key jobspec.Key) (since uint64, keep bool) {
	j := *cmp.Or(t.Jobs[key], &state.Job{Key: key})
	if since, keep = t.retentionOfMembers(&j); keep {
		return since, true
	}
	entry := t.mirror.Entry(key)
	j.Now = time.Now()
	j.NoteDeparture(entry.Job, j.Now)
	j.Job, j.Removal = entry.Job, entry.Removal
	return math.MaxUint64, j.AwaitsRemovalEvent()
}

func (t *jobTable) retentionOfMembers(j *state.Job) (since uint64, keep bool) {
	switch {
	case !j.Managed:
		entry := t.mirror.Entry(j.Key)
		job := lastPlainJob(entry.Job, entry.Removal)
		return 0, job != nil && job.Type != api.JobTypeService && job.Type != api.JobTypeSystem && j.NotedOutcomeIndex != job.Index
	case j.Record == nil || j.Record.Phase == record.Done:
		// The record that makes it a run may be on its way.
		return 0, j.Admitting() || j.Failure != nil
	case j.Record.PreviousRoom != nil:
		return j.Record.PreviousRoom.Since, true
	default:
		return j.Record.Current.LastAllocIndex, true
	}
}
