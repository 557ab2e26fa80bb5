package report

import (
	"fmt"
	"time"
)

// Progress says how far a job has come since one submission of it.
type Progress struct {
	// Seen says that the controller has seen that submission. If not, the rest is about an earlier one.
	Seen bool `json:"seen"`
	// State, Reason, Position, Priority, Warnings, Ended and Members are as in Job. State is "" for a job of which
	// the controller knows nothing. A job that is stopping is Queued here, and has no members.
	State    State     `json:"state"`
	Reason   string    `json:"reason"`
	Position int       `json:"position,omitempty"`
	Priority int       `json:"priority"`
	Warnings []string  `json:"warnings,omitempty"`
	Ended    time.Time `json:"ended,omitzero"`
	Members  []Member  `json:"members"`
	// User is the owner, as in Job.
	User string `json:"user,omitempty"`
	// SpecIndex is the job modify index of the version in which the user submitted the job as it is now, or 0.
	SpecIndex uint64 `json:"spec_index,omitempty"`
	// Waits says that the job is queued, and not just about to be admitted.
	Waits bool `json:"waits"`
	// Started says that the jobspec which was submitted last has started: a gang's commands, the first member
	// of an independent batch job, or all replicas of an independent service, which must also be healthy.
	Started bool `json:"started"`
	// Setback says why an independent service that hasn't ended will not start whole as it is.
	Setback string `json:"setback,omitempty"`
	// DerivedJobs counts those that wait or run, and have not been told to stop.
	DerivedJobs int `json:"derived_jobs"`
	// Groups counts the members of a job with independent members, by group.
	Groups map[string]Parts `json:"groups,omitempty"`
}

// TakeoverWarning is for a user who submits a job under the ID of one that has not ended. It is "" unless that is
// known to be somebody else's.
func TakeoverWarning(id, owner string, submitter Identity) string {
	if owner == "" || submitter.User == "" || owner == submitter.User || owner == submitter.Accessor {
		return ""
	}
	return fmt.Sprintf("%s is the ID of a job of %s's that has not ended, and a changed jobspec replaces that job", id, owner)
}

// HasEnded reports whether the controller knows the job, and it has ended.
func (p Progress) HasEnded() bool { return p.State != "" && p.State.Ended() }
