package state

import (
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// Job is all that the controller knows of one job ID. The loop changes a field by replacing its value,
// and never writes to what a field points to. So a plain copy of a Job stays as it is.
//
// Now is when the job was last looked at, which may be long before the State's.
type Job struct {
	Key jobspec.Key
	// DerivedID is set if the ID has the form of a derived job's.
	DerivedID *jobspec.DerivedID
	life.Gang
	// Managed says that the job has the hold or a record, or that a write for it may have made one.
	Managed bool
	// Description describes the job's Spec. A job that has left Nomad keeps its last one, and a plain job has none.
	Description *Description
	// PastMaxWaiting says that max_waiting leaves the job no place in line.
	PastMaxWaiting bool
	// AwaitsNamesake is the ID of the job that a waiting singleton waits for, or "".
	AwaitsNamesake string
	// LookupIndex is the Raft index of an event about the job that Nomad must still be asked to explain, or 0.
	// Nothing is done about the job until then. LookupSince is since when there has been one.
	LookupIndex uint64
	LookupSince time.Time

	// Work is what is being done about the job in Nomad, or nil.
	Work *Work
	// Failure is set from work that has failed until the record and the job have been read again.
	Failure *Failure
	// Placing is set from an admission until Nomad has placed its members, or never will.
	Placing *Placement
	Vetting Vetting
	// Interrupted is by the ID of an allocation that was told to stop, and still downloads.
	Interrupted map[string]Interruption
	Lineup      Lineup
	// LastHeld is the last held version that the job has had, unless it has got a record since.
	LastHeld *jobspec.Job
	// Departure is the last time that Nomad was found to have lost the job while it had a jobspec of ours.
	Departure Departure
	// NotedOutcomeIndex is the index of the version of a plain job whose outcome has been taken for the endings.
	NotedOutcomeIndex uint64

	// The rest matters only to the loop.

	// MemoryToken is the token of the attempt that Memory is about, and AskedClients says that the
	// clients were asked whether they have that attempt's members.
	MemoryToken  string
	AskedClients bool
	// RecordInherited says that the record is an earlier leader's, and that the job has yet to be looked at.
	RecordInherited bool
	// Backoff is the last wait after a failure, or 0 if there has been a success since.
	Backoff time.Duration
	// ActionsInARow counts those since the job was last at rest, or its allocations changed.
	ActionsInARow int
	// SearchedForAdmitted says that the allocations were asked for the admitted job since they last changed.
	SearchedForAdmitted bool
}

// Lineup is how many of a job's allocations hold GPUs and aren't being stopped, whether any member still prepares, and
// since when this controller has seen both as they are.
type Lineup struct {
	Members   int
	Preparing bool
	Since     time.Time
}

// Departure is when the job with a CreateIndex was found gone.
type Departure struct {
	CreateIndex uint64
	At          time.Time
}

// NewJob returns a job of which only the key is known.
func NewJob(key jobspec.Key) *Job {
	j := &Job{Key: key}
	if id, ok := jobspec.ParseDerivedID(key); ok {
		j.DerivedID = &id
	}
	return j
}

// HasSpec reports whether Nomad has the job, held or admitted. It may cease to at any time, while the
// record still says that the gang runs.
func (j *Job) HasSpec() bool { return j.Managed && j.Job != nil && j.Job.Spec != nil }

// IsDerived reports whether the job is derived from another. Its ID alone could be a coincidence.
func (j *Job) IsDerived() bool {
	switch {
	case j.DerivedID == nil:
		return false
	case j.HasSpec():
		return j.Job.Spec.Derived()
	}
	return j.Record != nil && j.Record.Derived
}

// ShownOwner is Owner for reports. It is also right while the record is that of an earlier job with the same ID,
// and while the controller's own version of a job has been seen before the record that was saved with it.
func (j *Job) ShownOwner() record.Owner {
	g := j.Gang
	if j.HasEarlierJobsRecord() {
		g.Record = nil
	}
	if g.Record == nil {
		g.Job = j.submittedVersion()
	}
	return g.Owner()
}

// ShownSubmitted is when the run was submitted, in the same way. The job must be in Nomad.
func (j *Job) ShownSubmitted() time.Time {
	if j.Record != nil && !j.HasEarlierJobsRecord() {
		return j.Record.Submitted
	}
	return j.submittedVersion().Submitted
}

// submittedVersion is for a job without a record. While it is being admitted, Job may be the controller's version already.
func (j *Job) submittedVersion() *jobspec.Job {
	if held := j.LastHeld; held != nil && !j.Idle() && j.HasSpec() && j.Job.Spec.Code == held.Spec.Code {
		return held
	}
	return j.Job
}

// NoteDeparture sets Departure if next, which is about to replace Job, shows that Nomad has lost it.
func (j *Job) NoteDeparture(next *jobspec.Job, now time.Time) {
	if next == nil && j.HasSpec() && !j.IsDerived() {
		j.Departure = Departure{CreateIndex: j.Job.CreateIndex, At: now}
	}
}

// AwaitsRemovalEvent reports whether a read has just found a job gone, and no event has yet said whether it
// was purged or collected, and in which version. Even a job that had ended may have been submitted again first.
func (j *Job) AwaitsRemovalEvent() bool {
	told := j.Removal != nil && j.Removal.Job.CreateIndex == j.Departure.CreateIndex
	return j.Job == nil && !told && j.Now.Before(j.Departure.At.Add(life.EventLag))
}

// HasEarlierJobsRecord reports whether the record is that of an earlier job with the same ID.
func (j *Job) HasEarlierJobsRecord() bool {
	if j.Record == nil || j.Job == nil || j.Record.CreateIndex == j.Job.CreateIndex {
		return false
	}
	return !j.Record.Recreating && !j.AfterWork().Record.Recreating
}

// Idle reports whether the job's facts are certain, and nothing is being done about it.
func (j *Job) Idle() bool { return j.Work == nil && j.Failure == nil && j.LookupIndex == 0 }

// Admitting reports whether an admission, of the gang or of further members, is being written.
func (j *Job) Admitting() bool { return j.Work != nil && j.Work.Admits }

// SlowAt is the moment from which other gangs no longer wait for the job's work or lookup, or zero if it has neither.
func (j *Job) SlowAt() time.Time {
	const patience = time.Second
	switch {
	case j.Work != nil:
		return j.Work.Since.Add(patience)
	case j.LookupIndex != 0:
		return j.LookupSince.Add(patience)
	}
	return time.Time{}
}

// Slow reports whether that moment has come.
func (j *Job) Slow() bool { return !j.SlowAt().IsZero() && !j.Now.Before(j.SlowAt()) }

// AfterWork returns the job as it will be when its work has saved the record.
func (j *Job) AfterWork() *Job {
	if j.Work == nil || j.Work.Saves == nil {
		return j
	}
	expected := *j
	expected.Record = j.Work.Saves
	return &expected
}

// NotBefore is the earliest moment at which the gang may start or grow, or zero.
func (j *Job) NotBefore() time.Time {
	times := []time.Time{{}}
	if j.Record != nil {
		times = append(times, j.Record.NotBefore)
	}
	if j.Failure != nil {
		times = append(times, j.Failure.RetryAt)
	}
	if j.Vetting.Suspension() != "" {
		times = append(times, j.Vetting.Verdict.Expires)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// Work is calls to Nomad that are under way for one job, on a goroutine of their own.
type Work struct {
	Since time.Time
	// Saves is the record that is being saved, if that is known beforehand.
	Saves *record.Record
	// Rereads marks the reads that follow a Failure, and FindsAdmitted the search for the admitted job.
	Rereads, FindsAdmitted bool
	// Starts has the derived jobs that are being registered.
	Starts []jobspec.Key
	// Admits marks an admission. Allocations made after the Raft index LastIndex come from it.
	Admits    bool
	LastIndex uint64
}

// Failure is an error of a job's work. Nomad may or may not have done what was asked, so the record and
// the job are read again, at RetryAt.
type Failure struct {
	Err     error
	RetryAt time.Time
	// Tried is the job that the work began with.
	Tried *jobspec.Job
	// SaveInDoubt says that a save of the record may yet arrive.
	SaveInDoubt bool
}

// Description is a jobspec read against the cluster and the config. It is valid until one of the first three fields changes.
type Description struct {
	Spec      *jobspec.Spec
	Cluster   *fit.Cluster
	Overrides record.Overrides

	// Gang has only the fields that the jobspec decides. A snapshot adds the phase and the members.
	Gang   sched.Gang
	Demand *fit.Demand
	// Problem makes the job invalid.
	Problem error
	// UnixUser depends on the owner and the phase, so a description is also out of date when it changes.
	UnixUser UnixUser
	// So does Kept. QueueWalltime is the queue's default, if the next attempt is to have that.
	Kept          KeptWalltime
	QueueWalltime time.Duration
	// Warnings starts with Differences, which depend on the jobspec alone.
	Warnings, Differences []string

	waitingOnce     sync.Once
	waitingWarnings []string
}

// WaitingWarnings returns what compute returned at the first call. Those warnings take a look at every
// node, so they are worked out only when somebody asks.
func (d *Description) WaitingWarnings(compute func(*Description) []string) []string {
	d.waitingOnce.Do(func() { d.waitingWarnings = compute(d) })
	return d.waitingWarnings
}

// EachBookedShare calls do for each share of a GPU that the job holds.
func (j *Job) EachBookedShare(do func(*nomad.Alloc, nomad.TaskShare)) {
	for _, alloc := range j.Allocs {
		if alloc.Live() {
			for _, share := range alloc.Holdings.GPUs {
				do(alloc, share)
			}
		}
	}
}
