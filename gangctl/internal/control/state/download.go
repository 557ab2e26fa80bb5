package state

import (
	"time"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// Interruption is when the downloads of a stopped allocation were first and last asked to end.
type Interruption struct{ First, Last time.Time }

// GivenUpAt is the moment from which the allocation's room no longer counts as coming free.
func (i Interruption) GivenUpAt() time.Time { return i.First.Add(30 * time.Second) }

// CanInterrupt reports whether the node of one of the job's allocations can end what that downloads. An
// image is pulled by another driver.
func (j *Job) CanInterrupt(alloc *nomad.Alloc) bool {
	node := j.Nodes[alloc.NodeID]
	return node != nil && node.Attributes[names.NodeAttrInterrupts] == "true" && node.Unavailable() == "" && !alloc.PullsImage()
}

// StuckInDownload reports whether one of the job's allocations would keep its room even if it were told to stop.
func (j *Job) StuckInDownload(alloc *nomad.Alloc) bool {
	if !alloc.Downloading() {
		return false
	}
	asked, known := j.Interrupted[alloc.ID]
	return !j.CanInterrupt(alloc) || known && !j.Now.Before(asked.GivenUpAt())
}
