// Package record is what the controller stores in Nomad variables. Only the controller writes
// there, so a record can be trusted where a job's own meta can't.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const recordVersion = 1

// Phase is how far a job's run has come.
type Phase string

// The phases.
const (
	Queued Phase = "queued"
	// Starting is written before the admitted job is registered, and lasts until the gate opens.
	Starting Phase = "starting"
	Running  Phase = "running"
	// Stopping lasts until every member of the attempt has exited.
	Stopping Phase = "stopping"
	// Split is for a job that runs as derived jobs.
	Split Phase = "split"
	Done  Phase = "done"
)

// Cause is why an attempt is stopping.
type Cause string

// The causes. Only Failure uses up a restart.
const (
	// Setback is a gang that didn't get as far as the gate opening.
	Setback Cause = "setback"
	Failure Cause = "failure"
	// Displaced is a drain, a lost node, a GPU fault, or an allocation that somebody stopped.
	Displaced Cause = "displaced"
	Preempted Cause = "preempted"
	// Changed is a new jobspec.
	Changed Cause = "changed"
	// Resubmitted is a job that was submitted again after all its members had ended.
	Resubmitted Cause = "resubmitted"
)

// Record is one run of a job. A job that has only ever waited has none.
type Record struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	// CreateIndex tells the job from an earlier or later one with the same ID.
	CreateIndex uint64 `json:"create_index"`
	// Spec is the fingerprint of the jobspec that the run is of.
	Spec      string    `json:"spec"`
	Submitted time.Time `json:"submitted"`
	Phase     Phase     `json:"phase"`
	// Reason says why the last attempt, or the run, has ended.
	Reason string `json:"reason,omitempty"`
	// Attempt counts the times that the gate has opened.
	Attempt  int `json:"attempt"`
	Restarts int `json:"restarts,omitempty"`
	// Suspects are GPUs of the member whose failure used up the last restart.
	Suspects []string `json:"suspects,omitempty"`
	// Streak counts failures and setbacks in a row, and so sets NotBefore.
	Streak    int              `json:"streak,omitempty"`
	NotBefore time.Time        `json:"not_before,omitzero"`
	Past      []report.Attempt `json:"past,omitempty"`
	Update    report.Update    `json:"update,omitzero"`
	// After has the outcomes of the jobs that this one waits for, kept in case they are collected.
	After map[string]report.State `json:"after,omitempty"`

	Current Attempt `json:"current,omitzero"`
	// Family is set from the phase Split on, and Derived for the jobs that it is made of.
	Family  *Family `json:"family,omitempty"`
	Derived bool    `json:"derived,omitempty"`

	// Outcome, Ended and EndIndex are set in the phase Done. A registration after the Raft index
	// EndIndex asks for a new run.
	Outcome  report.State `json:"outcome,omitempty"`
	Ended    time.Time    `json:"ended,omitzero"`
	EndIndex uint64       `json:"end_index,omitempty"`
	// Unheld marks the record of a job that was stopped for taking GPUs without the hold.
	Unheld bool `json:"unheld,omitempty"`

	// Index is the variable's, for checking the next write. It is 0 if the record isn't stored.
	Index uint64 `json:"-"`
}

// Attempt is the latest admission.
type Attempt struct {
	Token string `json:"token,omitempty"`
	// HeldIndex is the index of the held job that was admitted, and LastAlloc that of the newest
	// allocation at that time. Allocations later than both are this attempt's.
	HeldIndex uint64    `json:"held_index,omitempty"`
	LastAlloc uint64    `json:"last_alloc,omitempty"`
	Queue     string    `json:"queue,omitempty"`
	Admitted  time.Time `json:"admitted,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	// Secret is the roster's.
	Secret string `json:"secret,omitempty"`
	// Gated says that the groups have gate variables.
	Gated bool `json:"gated,omitempty"`
	// Groups has the members, in rank order, from the moment that the gate may open.
	Groups []Group `json:"groups,omitempty"`
	// Growing names added groups that wait for their members, since GrowingSince.
	Growing      []string  `json:"growing,omitempty"`
	GrowingSince time.Time `json:"growing_since,omitzero"`
	Warned       bool      `json:"warned,omitempty"`

	Cause    Cause `json:"cause,omitempty"`
	ExitCode int   `json:"exit_code,omitempty"`
	// DoubtUntil is how long a failure may still turn out to be a GPU's.
	DoubtUntil time.Time `json:"doubt_until,omitzero"`
	// Signal goes to the members that are to stop, which then have until StopAt.
	Signal string    `json:"signal,omitempty"`
	StopAt time.Time `json:"stop_at,omitzero"`
}

// Group is a group of the admitted job.
type Group struct {
	Name string `json:"name"`
	// From is the group's index in the jobspec.
	From    int      `json:"from"`
	Members []Member `json:"members"`
}

// Member is an allocation that the gate lets pass. It is stored as one short string, so that the
// largest gang fits a variable.
type Member struct {
	// Alloc is a gate.ShortID.
	Alloc     string
	Succeeded bool
}

// MarshalText implements encoding.TextMarshaler.
func (m Member) MarshalText() ([]byte, error) {
	if m.Succeeded {
		return []byte(m.Alloc + "+"), nil
	}
	return []byte(m.Alloc), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Member) UnmarshalText(text []byte) error {
	m.Alloc, m.Succeeded = strings.CutSuffix(string(text), "+")
	return nil
}

// Key names the record's job.
func (r *Record) Key() jobspec.Key { return jobspec.Key{Namespace: r.Namespace, ID: r.ID} }

// Clone returns a copy that can be changed freely.
func (r *Record) Clone() *Record {
	c := *r
	c.Past, c.After = slices.Clone(r.Past), maps.Clone(r.After)
	c.Current.Growing, c.Current.Groups = slices.Clone(r.Current.Growing), slices.Clone(r.Current.Groups)
	for i := range c.Current.Groups {
		c.Current.Groups[i].Members = slices.Clone(c.Current.Groups[i].Members)
	}
	if f := r.Family; f != nil {
		c.Family = new(*f)
		c.Family.Succeeded, c.Family.Failed = slices.Clone(f.Succeeded), slices.Clone(f.Failed)
	}
	return &c
}

// ErrNewer is in the error about a variable that a later release has written.
var ErrNewer = errors.New("upgrade it")

// decode reads any of the stored formats, which all start with a version. newest is the latest
// version of this one.
func decode(text string, newest int, target any) error {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &head); err != nil {
		return err
	}
	if head.Version < 1 {
		return errors.New("it has no version")
	}
	if head.Version > newest {
		return fmt.Errorf("format %d is unknown to this controller; %w", head.Version, ErrNewer)
	}
	return json.Unmarshal([]byte(text), target)
}

// Decode reads a stored record.
func Decode(text string) (*Record, error) {
	r := &Record{}
	if err := decode(text, recordVersion, r); err != nil {
		return nil, err
	}
	if !slices.Contains([]Phase{Queued, Starting, Running, Stopping, Split, Done}, r.Phase) || r.Phase == Split && r.Family == nil {
		return nil, fmt.Errorf("the phase %.20q is unknown", r.Phase)
	}
	if slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.From < 0 }) {
		return nil, fmt.Errorf("job %s has a group that is from nowhere", r.Key())
	}
	return r, nil
}
