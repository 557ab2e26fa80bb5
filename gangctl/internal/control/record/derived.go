package record

import "time"

// DerivedJobs is the progress of a parent: a job that runs as derived jobs.
type DerivedJobs struct {
	// Token tells this run of the parent from others.
	Token string `json:"token"`
	// Succeeded and Failed have the ranks of a batch job's derived jobs that have ended.
	Succeeded BitSet `json:"succeeded,omitempty"`
	Failed    BitSet `json:"failed,omitempty"`
	// ExitCodes has those of the failed ones.
	ExitCodes ExitCodes `json:"exit_codes,omitzero"`
	// SucceededIndexes is set when an array ends without success, if the list is short. Dependencies on its tasks go by
	// that once Nomad has collected the jobspec, without which the ranks say nothing.
	SucceededIndexes string `json:"succeeded_indexes,omitempty"`
	// SettledArrays has the jobs of gang_after_member that have ended, and that no member which is left need wait for.
	SettledArrays []string `json:"settled_arrays,omitempty"`
	// FirstStart is when the first derived job began to run, as far as was known at the last save.
	FirstStart time.Time `json:"first_start,omitzero"`
	// SuccessesCopied is when it last took in the tasks that reused members have gone on from.
	SuccessesCopied time.Time `json:"successes_copied,omitzero"`
	// RequeueIndex is a Raft index. A derived job that was placed until then goes back in line.
	RequeueIndex uint64 `json:"requeue_index,omitempty"`
	// HealthyVersion is the last version of a service with which all its replicas were healthy, and
	// HealthyTags are the tags of that version's groups.
	HealthyVersion uint64   `json:"healthy_version,omitempty"`
	HealthyTags    []string `json:"healthy_tags,omitempty"`
	// FirstTags has the tags that a service's groups began with, by their restart fingerprints. Any other tag
	// follows from the token and that fingerprint alone, so that a change in place keeps a replica's ID.
	FirstTags map[string]string `json:"first_tags,omitempty"`
	// Revisions has, by group, the revision that a service's replicas were last given.
	Revisions map[string]string `json:"revisions,omitempty"`
	// Moved has the replicas of a service that are being moved, or have been.
	Moved []MovedReplica `json:"moved,omitempty"`
}

// Ended reports whether the outcome of the derived job with a rank is recorded.
func (d *DerivedJobs) Ended(rank int) bool { return d.Succeeded.Has(rank) || d.Failed.Has(rank) }
