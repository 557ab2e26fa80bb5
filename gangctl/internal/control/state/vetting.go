package state

import (
	"time"

	"caravan/gangctl/internal/jobspec"
)

// Vetting is what has come of asking Nomad about a waiting gang, and of trying to admit it. It lasts
// until the gang is admitted or submitted again.
type Vetting struct {
	// Spec and Resubmitted tell which submission it is about.
	Spec        *jobspec.Spec
	Resubmitted uint64

	// Verdict is nil while Nomad has no objection.
	Verdict *Verdict
	// AdmissionFailed says that the next admission is to be tried out first.
	AdmissionFailed bool
	// DueAt is when to ask Nomad about a gang that has a reservation, and Passed says that it agreed.
	DueAt  time.Time
	Passed bool
	// Clearance is Nomad's agreement to a plan for which others are to be stopped, or nil.
	Clearance *Clearance
	// FailingSince is when an admission first failed in the room that others were stopped for.
	FailingSince time.Time
	// PreemptedInVain says that the gang didn't start in that room, so nobody else is stopped for it.
	PreemptedInVain bool
}

// Suspension says why the gang is out of the line until the verdict expires, or returns "".
func (v *Vetting) Suspension() string {
	if v.Verdict == nil {
		return ""
	}
	return v.Verdict.Suspension
}

// Verdict is what Nomad has against a gang's placement, beyond what the fit check knows.
type Verdict struct {
	// Expires ends the verdict, since we can't see what would change Nomad's mind.
	Expires time.Time
	// Excluded has, by group, the IDs of the nodes that take no member, each with the cause. MostPerNode
	// has the most members that the other nodes take.
	Excluded    map[int]map[string]string
	MostPerNode map[int]int
	// Suspension is the cause where no one node is to blame.
	Suspension string
}

// Clearance says that Nomad would place a gang once its victims have gone.
type Clearance struct {
	At time.Time
	// Plan names the nodes and the victims that Nomad was asked about.
	Plan string
	// InARow counts the plans that have passed without being carried out, this one included.
	InARow int
}
