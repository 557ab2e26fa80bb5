package life

import (
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file says whom a run belongs to. Nomad shows only who registered a job's latest version, which is mostly the
// controller. So the record has the submitter of each jobspec, from before the controller first registers it again.

// Owner returns whom the run belongs to. It is empty if that is unknown. During an attempt it is about the jobspec
// in Admitted, and says nothing of one that has been submitted since.
func (g *Gang) Owner() record.Owner {
	switch {
	case g.Record != nil:
		return g.Directory.Current(g.Record.Owner)
	case g.Job != nil:
		return g.submitterOf(g.Job)
	}
	return record.Owner{}
}

// submitterOf returns who submitted the jobspec of a version of the job, or nobody if that is unknown.
func (g *Gang) submitterOf(job *jobspec.Job) record.Owner {
	if signer := g.signerOf(job); signer.User != "" || job.Spec == nil {
		return signer
	}
	// The version is by a controller, a workload identity, or somebody who gave no login name. Only its code tells.
	if g.Inherited.Code == job.Spec.Code {
		return g.Directory.Current(g.Inherited.Owner)
	}
	r := g.Record
	if r != nil && r.CreateIndex == job.CreateIndex {
		// The controller asks for no run after the end.
		resubmitted := r.Phase == record.Done && job.Accessor == "" && job.Form == jobspec.Held && job.Index > r.EndIndex
		if owner := r.SubmitterOf(job.Spec.Code); !resubmitted && owner.User != "" {
			return g.Directory.Current(owner)
		}
		// The record of an older release.
		if r.Code == "" && r.Phase != record.Done {
			return record.Owner{}
		}
	}
	// An operator may submit jobs with the token that the controller has too.
	if g.Directory.Tokens[job.Accessor].Name != "" && job.Form == jobspec.Held && !job.Spec.Derived() {
		return g.Directory.OwnerOf(job.Accessor)
	}
	return record.Owner{}
}

// signerOf returns the user whom a version of the job names as its submitter, or nobody.
func (g *Gang) signerOf(job *jobspec.Job) record.Owner {
	switch {
	case g.Directory.IsUser(job.Accessor) && !g.mayBeByOlderController(job):
		return g.Directory.OwnerOf(job.Accessor)
	case !g.Directory.ACLs && job.Login != "":
		return record.Owner{User: job.Login, Unverified: true}
	}
	return record.Owner{}
}

// mayBeByOlderController reports whether a version's token, which nobody has told of, may be that of an older
// release's controller. Those didn't store their accessors.
func (g *Gang) mayBeByOlderController(job *jobspec.Job) bool {
	if _, known := g.Directory.Tokens[job.Accessor]; known || job.Spec == nil {
		return false
	}
	r := g.Record
	if r == nil || r.CreateIndex != job.CreateIndex {
		return job.Spec.Derived() && g.Inherited.Code == job.Spec.Code
	}
	return r.Code == "" && (job.Form == jobspec.Admitted || r.Phase != record.Done && r.Fingerprint == job.Spec.Fingerprint)
}

func (g *Gang) submission() record.Submission {
	return record.Submission{Fingerprint: g.Job.Spec.Fingerprint, Code: g.Job.Spec.Code, Owner: g.submitterOf(g.Job)}
}

// hasUnrecordedSubmission reports whether a run that goes on has a jobspec whose submitter the record lacks.
func (g *Gang) hasUnrecordedSubmission() bool {
	r := g.Record
	switch {
	case g.Job == nil || g.Job.Spec == nil:
		return false
	case r == nil:
		return true
	}
	return r.CreateIndex == g.Job.CreateIndex && r.Phase != record.Done && r.LatestFingerprint() != g.Job.Spec.Fingerprint
}

// recordSubmission adds the job's latest jobspec to a copy of its record.
func (g *Gang) recordSubmission(r *record.Record) {
	submission := g.submission()
	r.AddSubmission(submission)
	// A service goes on under the same record. Each replica keeps its own owner until it is replaced.
	if r.Phase == record.Split && g.Job.Spec.Service() && g.Problem() == nil {
		r.Owner, r.Code = submission.Owner, submission.Code
	}
	if r.Derived {
		return
	}
	change := record.Change{Time: g.Job.Submitted, User: g.signerOf(g.Job).User, Action: record.ActionSubmit, Detail: "a changed jobspec"}
	if g.Job.Scaled {
		change.User, change.Detail = "", "a changed count"
	}
	r.AddChange(change)
}

// hasVerifiedOwner reports whether the run has an owner whose name must be kept from others' code.
func (g *Gang) hasVerifiedOwner() bool {
	return g.Record.Owner.User != "" && !g.Record.Owner.Unverified
}

// bringsOthersCode reports whether a version of the job has other commands than the run, and is not by its owner.
// Those must not get into the running attempt, as an action or a script check could.
func (g *Gang) bringsOthersCode(job *jobspec.Job) bool {
	return g.hasVerifiedOwner() && job.Spec.Code != g.Record.Code && g.submitterOf(job) != g.Owner()
}

// isImitation reports whether a version with the attempt's mark is by another user. Anybody who can read the job
// can copy its mark, and make that hide any change.
func (g *Gang) isImitation(job *jobspec.Job) bool {
	return g.bringsOthersCode(job) || g.hasVerifiedOwner() && g.Directory.IsUser(job.Accessor) && g.Directory.OwnerOf(job.Accessor) != g.Owner()
}

// FollowParent sets the facts that a derived job takes from its parent's owner and from what users have done to
// the parent. Unlike the other methods, it changes the gang.
func (g *Gang) FollowParent(parent *Gang, id jobspec.DerivedID) {
	g.ParentPause, g.ParentRequeue, g.ParentRequeueIndex = record.Change{}, record.Change{}, 0
	r := parent.Record
	if r == nil || r.DerivedJobs == nil {
		return
	}
	g.ParentPause, g.ParentRequeueIndex = r.Paused, r.DerivedJobs.RequeueIndex
	for _, change := range r.Changes {
		if change.Action == record.ActionRequeue {
			g.ParentRequeue = change
		}
	}
	if g.Job == nil || g.Job.Spec == nil || g.Inherited.Code == g.Job.Spec.Code {
		return
	}
	if own := g.Record; own != nil && own.Code == g.Job.Spec.Code && (own.Phase != record.Done || g.Job.Form != jobspec.Held || g.Job.Stop) {
		return
	}
	// The parent's owner must be that of the very jobspec which the job is derived from.
	if parent.Job == nil || parent.Job.Spec == nil || parent.Job.CreateIndex != r.CreateIndex || r.Code != "" && r.Code != parent.Job.Spec.Code {
		return
	}
	if !g.Directory.ACLs || parent.Job.Spec.Derives(id, g.Job.Spec) {
		g.Inherited = record.Submission{Code: g.Job.Spec.Code, Owner: r.Owner}
	}
}
