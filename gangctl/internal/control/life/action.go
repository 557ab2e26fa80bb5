package life

import (
	"fmt"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Action is what to do next, as a plain value. The caller does what the fields say in their order.
type Action struct {
	// CloseGates names the groups whose gate variables are to be deleted.
	CloseGates []string
	// StoreEnding is the record of an ended run whose ending is to be stored.
	StoreEnding  *record.Record
	DeleteRecord bool
	// Save is the record to store. It is a new value, which nobody else has yet.
	Save *record.Record
	// Register is to replace the job that Nomad has.
	Register *JobVersion
	// Create is to be registered as a new job, since Nomad no longer has this one.
	Create *JobVersion
	// NextStage says that Register has the first of Memory.Stages, which is to be dropped afterwards.
	NextStage bool
	// Revert is the number of a version to go back to.
	Revert *uint64
	// StopJob stops a job that can't be registered again.
	StopJob bool
	// OpenGates has an encoded roster for each group whose gate is to open.
	OpenGates  map[string]string
	Signals    []Signal
	StopAllocs []*nomad.Alloc
	// IfRefused, if set, is what must be done even if Nomad refuses to register the job.
	IfRefused *Action
}

// Rewrite is a way to make a job's next version from an earlier one.
type Rewrite string

// The rewrites. Each is done by the method of jobspec.Job or jobspec.Spec with the same name.
const (
	Admit              Rewrite = "admit"
	Hold               Rewrite = "hold"
	HoldAndStop        Rewrite = "hold and stop"
	Resize             Rewrite = "resize"
	BlockPlacement     Rewrite = "block placement"
	UpdateInPlace      Rewrite = "update in place"
	DisableDeployments Rewrite = "disable deployments"
)

// JobVersion describes a version of a job that is to be registered.
type JobVersion struct {
	Rewrite Rewrite
	// From is the version that is rewritten.
	From *jobspec.Job
	// Plan has the pins for Admit, and those of the members that Resize adds.
	Plan jobspec.Plan
	// Counts has the new count of each group, for Resize.
	Counts map[string]int
	// To is the changed jobspec, for UpdateInPlace.
	To *jobspec.Spec
}

// JSON returns the job to send to Nomad. It depends on nothing but v.
func (v *JobVersion) JSON() ([]byte, error) {
	switch v.Rewrite {
	case Admit:
		return v.From.Spec.Admit(v.Plan)
	case Hold, HoldAndStop:
		return v.From.Hold(v.Rewrite == HoldAndStop)
	case Resize:
		return v.From.Resize(v.Counts, v.Plan)
	case BlockPlacement:
		return v.From.BlockPlacement()
	case UpdateInPlace:
		return v.From.UpdateInPlace(v.To)
	case DisableDeployments:
		return v.From.Spec.DisableDeployments()
	}
	return nil, fmt.Errorf("make the next version of job %s: the rewrite %q is unknown", v.From.Key, v.Rewrite)
}
