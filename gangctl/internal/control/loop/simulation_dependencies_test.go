package loop_test

import (
	"slices"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
)

// This file has singletons, and arrays whose members wait for those of another.

const (
	singletons   feature = "singletons"
	afterMembers feature = "after-member"

	afterMemberKey = "gang_after_member"
	// singletonName is the name of all singletons.
	singletonName = "nightly"
)

func (sim *simulation) pickDependencies(j *job) {
	d := sim.faults.about("dependencies of " + j.id)
	// A singleton that could wait for ever would hold all later ones up.
	j.singleton = sim.features[singletons] && j.after == nil && !j.endless() && d.oneIn(2)
	arrays := slices.DeleteFunc(slices.Clone(sim.jobs), func(other *job) bool { return !other.independent || other.endless() })
	if sim.features[afterMembers] && j.independent && !j.service && !j.singleton && len(arrays) > 0 {
		j.after, j.afterKey = arrays[len(arrays)-1], afterMemberKey
		if j.indexes != nil && j.after.indexes != nil {
			// Most members are to have a counterpart.
			copy(j.indexes, j.after.indexes)
		}
	}
}

// checkSingleton: the commands of two singletons of one owner never run at once.
func (a *audit) checkSingleton(att *attempt) {
	owner := func(att *attempt) string {
		if !a.features[owners] {
			return ""
		}
		return ownerOf(att.job.authors[att.revision])
	}
	at := att.startedAt()
	if !att.job.singleton || at.IsZero() {
		return
	}
	// A job that has several owners in turn, or that Nomad has dropped, is not known to be a namesake throughout.
	isKnown := func(j *job) bool {
		return !slices.ContainsFunc(j.authors, func(author string) bool { return ownerOf(author) != ownerOf(j.authors[0]) }) &&
			!a.anyMember(j, func(m nomadtest.Member) bool { return happenedBy(m.Deleted, at) }) && !j.userDid(time.Time{}, at, purged)
	}
	for _, other := range a.attempts {
		if other.job == att.job || !other.job.singleton || owner(other) != owner(att) || !isKnown(att.job) || !isKnown(other.job) {
			continue
		}
		if other.anyMember(func(m nomadtest.Member) bool { return commandRuns(m, at) && !happenedBy(m.OutOfTouch, at) }) {
			a.reportBrokenPromise(6, att.job, "is a singleton, and started at %s beside %s:\n%s", at, other.job.id, a.timeline(other.job))
			return
		}
	}
}

// checkAfterMember: a member is placed only once the one with its index in the other array has done its work, or all have.
func (a *audit) checkAfterMember(att *attempt) {
	earlier, at := att.job.after, att.placedAt()
	if att.job.afterKey != afterMemberKey || earlier.anyRevision(func(r int) bool { return a.workDone(earlier, r, at) }) {
		return
	}
	if !slices.ContainsFunc(a.attemptsOf(earlier), func(other *attempt) bool {
		return other.independentRank == att.independentRank && happenedBy(other.workDoneAt(false), at)
	}) {
		a.reportBrokenPromise(6, att.job, "had member %s placed at %s, before its counterpart had succeeded:\n%s", att.independentRank, at, a.timeline(earlier))
	}
}

// mayHaveDoomedMembers reports whether the array that a job's members wait for may not have succeeded.
func (a *audit) mayHaveDoomedMembers(j *job) bool {
	return j.afterKey == afterMemberKey && a.mayBeCancelled(j)
}
