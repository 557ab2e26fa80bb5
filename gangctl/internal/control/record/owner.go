package record

import (
	"fmt"
	"slices"
	"time"
)

// Owner is whom a run belongs to. It is empty in the record of an older release.
type Owner struct {
	User string `json:"user"`
	// Unverified says that Nomad has no ACLs, so that User is only what the submitter claimed.
	Unverified bool `json:"unverified,omitempty"`
}

// Change is something that a user did to a run.
type Change struct {
	Time time.Time `json:"time"`
	User string    `json:"user,omitempty"`
	// Action is one of the constants below.
	Action string `json:"action"`
	Detail string `json:"detail,omitempty"`
}

// The actions of a Change.
const (
	ActionCancel  = "cancel"
	ActionUpdate  = "update"
	ActionPause   = "pause"
	ActionResume  = "resume"
	ActionRequeue = "requeue"
	ActionSubmit  = "submit"
	ActionScale   = "scale"
)

// By returns " by " and the user, or "" if the user is unknown.
func (c Change) By() string {
	if c.User == "" {
		return ""
	}
	return " by " + c.User
}

// AddChange appends a change, and drops the oldest if there are too many.
func (r *Record) AddChange(change Change) {
	const remembered = 16
	change.Time, change.Detail = change.Time.UTC(), fmt.Sprintf("%.100s", change.Detail)
	r.Changes = appendBounded(r.Changes, change, remembered)
}

// IsPaused reports whether the job is to stay out of line. r may be nil.
func (r *Record) IsPaused() bool { return r != nil && r.Paused.Action != "" }

// Submission is a jobspec, by its two fingerprints, with the user who submitted it.
type Submission struct {
	Fingerprint string `json:"spec"`
	Code        string `json:"code"`
	// Size is its number of members.
	Size  int   `json:"size,omitempty"`
	Owner Owner `json:"owner,omitzero"`
}

// AddSubmission appends a submission. It takes the place of an earlier one of the same code.
func (r *Record) AddSubmission(s Submission) {
	// An automatic revert goes back to one of the six versions that Nomad keeps.
	const remembered = 6
	others := slices.DeleteFunc(slices.Clone(r.Submissions), func(old Submission) bool { return old.Code == s.Code })
	r.Submissions = appendBounded(others, s, remembered)
}

// LatestSubmission returns the last one that the record has. Of an older release's, only the fingerprint is known.
func (r *Record) LatestSubmission() Submission {
	if len(r.Submissions) == 0 {
		return Submission{Fingerprint: r.Fingerprint}
	}
	return r.Submissions[len(r.Submissions)-1]
}

// SubmitterOf returns who last submitted some code, which may be nobody, if the record has that submission.
func (r *Record) SubmitterOf(code string) (owner Owner, found bool) {
	for _, s := range r.Submissions {
		if s.Code == code {
			return s.Owner, true
		}
	}
	return Owner{}, false
}

func appendBounded[T any](list []T, item T, most int) []T {
	return append(slices.Clip(list[max(0, len(list)+1-most):]), item)
}
