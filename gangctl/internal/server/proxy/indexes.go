package proxy

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/report"
)

// equivalents is a version of a job, and those directly before it from which only the controller's writes set it apart.
// To the user they are all one version.
type equivalents struct {
	// versions has those that Nomad still keeps, the newest first.
	versions []*storedJob
	// index is the job modify index that users are shown: that of their last change.
	index uint64
}

// equivalents finds at least the job itself.
func (c *call) equivalents(job *storedJob) equivalents {
	found := equivalents{versions: []*storedJob{job}, index: job.Index}
	if job.spec() == nil || job.Version == 0 {
		return found
	}
	// The controller stops a job whose run has ended. Any other stop is a user's change.
	if job.Stop && !hasResult(c.currentProgress(job.Job).State) {
		return found
	}
	versions, err := c.storedVersions(job.Key)
	if err != nil {
		return found
	}
	for oldest := job; oldest.Version > 0; {
		at := slices.IndexFunc(versions, func(version *storedJob) bool { return version.Version == oldest.Version-1 })
		if at < 0 {
			// Nomad has dropped the versions before, but the controller remembers.
			found.index = min(found.index, cmp.Or(c.currentProgress(job.Job).SpecIndex, found.index))
			break
		}
		if !oldest.Continues(versions[at].Job) {
			break
		}
		oldest = versions[at]
		found.versions, found.index = append(found.versions, oldest), oldest.Index
	}
	return found
}

// checkedIndex returns the index that Nomad is to check where a user asks for one.
func (e equivalents) checkedIndex(asked uint64) uint64 {
	if asked == e.index || slices.ContainsFunc(e.versions, func(version *storedJob) bool { return version.Index == asked }) {
		return e.versions[0].Index
	}
	return asked
}

// hasResult reports whether a state is that of a job whose run has come to its own end.
func hasResult(state report.State) bool { return state == report.Succeeded || state == report.Failed }
