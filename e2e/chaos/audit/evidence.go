// Package audit judges a run of gangs by what their commands wrote and what Nomad said of their
// allocations. What Caravan reported is a claim to be checked against those. The package imports
// nothing of Caravan's.
package audit

import (
	"strings"
	"time"
)

// Evidence is all that is known of a run.
type Evidence struct {
	// Gangs has every held job that Nomad accepted, by job ID. Other jobs count only for their
	// GPUs, and as jobs that a gang waits for.
	Gangs map[string]Gang
	Journal
	Allocs map[string]Alloc
	// Reports has each job's reports, oldest first.
	Reports map[string][]Report
	// Preemptions are in the order of their times.
	Preemptions []Preemption
	// Outages are the times in which a fault may have taken GPUs away.
	Outages []Period
}

// State is a job's state, as Caravan reports it.
type State string

// The states of a job that has ended.
const (
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether the state is an outcome.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Gang is what a user asked for.
type Gang struct {
	Groups []Group
	// Independent says that each member runs as a job of its own.
	Independent, Service bool
	// Success is the group whose work is the job's, or "" for all groups.
	Success  string
	Priority int
	After    Dependency
	// Want is the outcome that the job is made to have.
	Want State
	// Revision is that of the last jobspec, and Again has the times at which Nomad had accepted
	// a jobspec that it had been given before.
	Revision int
	Again    []time.Time
}

// submittedOnce reports whether the job can have only one outcome.
func (g Gang) submittedOnce() bool { return g.Revision == 1 && len(g.Again) == 0 }

// Group is a group of a jobspec.
type Group struct {
	Name string
	// Min is the least number of members of an elastic group, and 0 for any other.
	Count, Min int
	// Prepares says that each member has a prestart task, which writes to the journal when it ends.
	Prepares bool
}

// Dependency names the job that a gang waits for. The zero value is none.
type Dependency struct {
	Job string
	// On is the outcome that it waits for, or "" for any.
	On State
}

// Alloc is an allocation. Its numbers other than Milli are Raft indexes.
type Alloc struct {
	ID, Job, Group, Name string
	GPU                  string
	Milli                int
	Placed               time.Time
	Created              uint64
	// Held is the last index at which it was seen to hold its resources.
	Held uint64
	// Left is the first at which it was seen to be stopping or to have ended, or 0, and LeftAt is
	// the time of that index. Succeeded says that it then had come to its own end, with 0.
	Left      uint64
	LeftAt    time.Time
	Succeeded bool
}

func (a Alloc) standsAt(index uint64) bool {
	return a.Created <= index && (a.Left == 0 || index < a.Left)
}

// Added reports whether the allocation joined an elastic group that was running.
func (a Alloc) Added() bool { return a.jobspecGroup() != a.Group }

// jobspecGroup is "worker" for a member of "worker" or of the added group "worker--1".
func (a Alloc) jobspecGroup() string {
	group, _, _ := strings.Cut(a.Group, "--")
	return group
}

// Report is what Caravan said of a job, in the JSON of its API.
type Report struct {
	// At is when the answer had arrived.
	At       time.Time `json:"at"`
	ID       string    `json:"id"`
	State    State     `json:"state"`
	Reason   string    `json:"reason"`
	ExitCode int       `json:"exit_code"`
	// Parts counts independent members.
	Parts struct{ Succeeded, Failed int } `json:"parts"`
}

// Preemption is a controller's word that it stops members of one job for another.
type Preemption struct {
	At          time.Time
	Victim, For string
	// Shrink says that the victim keeps some members.
	Shrink bool
}

// Period is a stretch of time.
type Period struct{ From, Until time.Time }

// Submitted returns the ID of the job that the user submitted, given that or the ID of one of its
// independent members.
func Submitted(job string) string {
	parent, _, _ := strings.Cut(job, "/")
	return parent
}
