package record

import (
	"slices"
	"time"

	"caravan/gangctl/internal/jobspec"
)

// Move is the new place of a gang that is stopped in order to start there.
type Move struct {
	To []Place `json:"to"`
	// KeepUntil is how long the place is kept, once the gang's members have exited.
	KeepUntil time.Time `json:"keep_until"`
}

// Place is where one member is to run.
type Place struct {
	// Group is an index into the jobspec's groups, and Variant one into that group's ways to meet its GPU demand.
	Group   int `json:"group,omitempty"`
	Variant int `json:"variant,omitempty"`
	// Node is the node's ID.
	Node string      `json:"node"`
	GPUs []PlacedGPU `json:"gpus,omitempty"`
}

// PlacedGPU is a share of a GPU.
type PlacedGPU struct {
	UUID  string `json:"uuid"`
	Milli int    `json:"milli"`
}

// MovedReplica is a member of an independent service that is being moved, or has been. A move starts a second
// derived job for the member, with another tag, and one of the two then leaves.
type MovedReplica struct {
	Group  string `json:"group"`
	Number int    `json:"number"`
	// GroupTag is the tag of the group's version, which the replica had before its first move. Tag is that of the
	// derived job which runs the member now.
	GroupTag string `json:"group_tag"`
	Tag      string `json:"tag"`
	// Moves counts those that were begun.
	Moves int `json:"moves"`

	// NextTag is that of the derived job which is to take over in the place To, or "" if no move is under way.
	// That move began at Since, and is given up at Deadline.
	NextTag  string    `json:"next_tag,omitempty"`
	To       []Place   `json:"to,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Reason says why the last move was begun, or why it was given up.
	Reason  string  `json:"reason,omitempty"`
	Promise Promise `json:"promise,omitzero"`

	// LeavingTag is that of the derived job which the last move has left over. It is the old one, unless RetryAt
	// is set: the move was then given up, and no other begins before that time.
	LeavingTag string    `json:"leaving_tag,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
}

// ID returns the ID of the member's derived job with a tag.
func (m *MovedReplica) ID(parent jobspec.Key, tag string) jobspec.DerivedID {
	return jobspec.DerivedID{Parent: parent, Group: m.Group, Number: m.Number, Tag: tag}
}

// Replaced reports whether a tag is that of an old replica whose successor has taken over.
func (m *MovedReplica) Replaced(tag string) bool { return tag == m.LeavingTag && m.RetryAt.IsZero() }

// MovedReplica returns the entry of a running service's record that names a derived job, or nil. The record may be nil.
func (r *Record) MovedReplica(id jobspec.DerivedID) *MovedReplica {
	if r == nil || r.Phase != Split {
		return nil
	}
	for i := range r.DerivedJobs.Moved {
		if m := &r.DerivedJobs.Moved[i]; m.Group == id.Group && m.Number == id.Number && (id.Tag == m.Tag || id.Tag == m.NextTag || id.Tag == m.LeavingTag) {
			return m
		}
	}
	return nil
}

// Promises returns those that were made when the job, or one of its replicas, was stopped or moved for another.
func (r *Record) Promises() []Promise {
	promises := []Promise{r.Current.Promise}
	if r.DerivedJobs != nil {
		for _, m := range r.DerivedJobs.Moved {
			promises = append(promises, m.Promise)
		}
	}
	return promises
}

// dependsOnMoves reports whether a controller that knew of no moves would lose the job's new place, cut its time to
// save short, or replace its moved replicas.
func (r *Record) dependsOnMoves() bool {
	return r.Move != nil || r.Phase == Stopping && r.Current.Cause.IsMove() || r.Phase == Split && len(r.DerivedJobs.Moved) > 0
}

func (m *Move) clone() *Move {
	if m == nil {
		return nil
	}
	return &Move{To: clonePlaces(m.To), KeepUntil: m.KeepUntil}
}

func cloneMovedReplicas(replicas []MovedReplica) []MovedReplica {
	replicas = slices.Clone(replicas)
	for i := range replicas {
		replicas[i].To = clonePlaces(replicas[i].To)
	}
	return replicas
}

func clonePlaces(places []Place) []Place {
	places = slices.Clone(places)
	for i := range places {
		places[i].GPUs = slices.Clone(places[i].GPUs)
	}
	return places
}
