package record

import "math/bits"

// DerivedJobs is the progress of a job that runs as derived jobs, its parts.
type DerivedJobs struct {
	// Token is that of the run.
	Token string `json:"token"`
	// Succeeded and Failed have the ranks of a batch job's parts that have ended.
	Succeeded BitSet `json:"succeeded,omitempty"`
	Failed    BitSet `json:"failed,omitempty"`
	// HealthyVersion is the job's last version with which all of a service's parts were healthy,
	// and HealthyTags are the tags of its groups.
	HealthyVersion uint64   `json:"healthy_version,omitempty"`
	HealthyTags    []string `json:"healthy_tags,omitempty"`
	// FirstTags has the tags that a service's groups began with, by their essences. Any other tag
	// follows from the essence alone, so that a change in place keeps a replica's ID.
	FirstTags map[string]string `json:"first_tags,omitempty"`
	// Revisions has, by group, the revision that a service's replicas were last given.
	Revisions map[string]string `json:"revisions,omitempty"`
}

// Ended reports whether the part with a rank is accounted for.
func (f *DerivedJobs) Ended(rank int) bool { return f.Succeeded.Has(rank) || f.Failed.Has(rank) }

// BitSet is a set with a bit for each rank.
type BitSet []byte

// Has reports whether a rank is in the set.
func (r BitSet) Has(rank int) bool { return rank/8 < len(r) && r[rank/8]>>(rank%8)&1 == 1 }

// Add puts a rank in the set.
func (r *BitSet) Add(rank int) {
	*r = append(*r, make(BitSet, max(0, rank/8+1-len(*r)))...)
	(*r)[rank/8] |= 1 << (rank % 8)
}

// Count is the size of the set.
func (r BitSet) Count() int {
	count := 0
	for _, b := range r {
		count += bits.OnesCount8(b)
	}
	return count
}
