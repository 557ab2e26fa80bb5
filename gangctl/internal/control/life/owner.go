package life

import (
	"cmp"
	"fmt"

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
		// The controller asks for no run after the end. But scaling its version leaves that the controller's accessor.
		scaled := job.Accessor != "" && job.Spec.Size() != r.LatestSubmission().Size
		// A changed jobspec may have come after the members' end, and still before that was recorded.
		recorded := r.Outcome == record.Succeeded && !job.Submitted.After(r.Ended) &&
			job.Spec.Fingerprint != r.Fingerprint && job.Spec.Fingerprint == r.LatestSubmission().Fingerprint
		resubmitted := r.Phase == record.Done && job.Form == jobspec.Held && job.Index > r.EndIndex && !scaled && !recorded
		if owner, found := r.SubmitterOf(job.Spec.Code); found && !resubmitted {
			return g.Directory.Current(owner)
		}
		// The record of an older release.
		if r.Code == "" && r.Phase != record.Done {
			return record.Owner{}
		}
	}
	// An operator may submit jobs with the token that the controller has too.
	if job.Accessor != "" && job.Form == jobspec.Held && !job.Spec.Derived() {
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
	case job.Accessor == "" && job.Login != "":
		return g.Directory.ClaimedOwner(job)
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
		return g.Inherited.Code == job.Spec.Code && g.Inherited.Owner.User == ""
	}
	return r.Owner.User == "" && (job.Form == jobspec.Admitted || r.Phase != record.Done && r.Fingerprint == job.Spec.Fingerprint)
}

func (g *Gang) submission() record.Submission {
	return record.Submission{Fingerprint: g.Job.Spec.Fingerprint, Code: g.Job.Spec.Code, Size: g.Job.Spec.Size(), Owner: g.submitterOf(g.Job)}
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
	return r.CreateIndex == g.Job.CreateIndex && r.Phase != record.Done && r.LatestSubmission().Fingerprint != g.Job.Spec.Fingerprint
}

// recordSubmission adds the job's latest jobspec to a copy of its record.
func (g *Gang) recordSubmission(r *record.Record) {
	last, submission := r.LatestSubmission(), g.submission()
	r.AddSubmission(submission)
	switch {
	case r.Derived:
	case g.Job.Scaled || g.mayBeScaledWhileHeld(last, submission):
		change := g.announced(record.ActionScale)
		change.Detail = fmt.Sprintf("to a size of %d", submission.Size)
		r.AddChange(change)
		if change.User != "" {
			r.Announced = record.Change{}
		}
	default:
		r.AddChange(record.Change{Time: g.Job.Submitted, User: g.signerOf(g.Job).User, Action: record.ActionSubmit, Detail: "a changed jobspec"})
	}
}

// mayBeScaledWhileHeld reports whether a new count may be by anybody, since scaling leaves a job its last submitter's token.
func (g *Gang) mayBeScaledWhileHeld(last, next record.Submission) bool {
	wasAdmitted := g.InAttempt() || g.Phase() == record.Split && g.Job.Spec.Service()
	return !wasAdmitted && next.Size != last.Size && next.Code == last.Code && next.Owner == g.Directory.Current(last.Owner)
}

// awaitsNewOwner reports whether the record of an independent service has yet to pass to the submitter of a valid
// jobspec. A service goes on under one record, and each replica keeps its own owner until it is replaced.
func (g *Gang) awaitsNewOwner(r *record.Record) bool {
	if r.Phase != record.Split || g.Job == nil || g.Job.Spec == nil || !g.Job.Spec.Service() || g.Problem() != nil {
		return false
	}
	latest := r.LatestSubmission()
	return latest.Fingerprint == g.Job.Spec.Fingerprint && (latest.Code != r.Code || latest.Owner != r.Owner)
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
	r := parent.Record
	g.AskedOfParent, g.ParentRun, g.ReplacedByMove = requestsForDerived(r), "", ""
	if m := r.MovedReplica(id); m != nil && m.Replaced(id.Tag) {
		g.ReplacedByMove = cmp.Or(m.Reason, "moved")
	}
	if g.AskedOfParent != nil && !r.IsPaused() {
		g.AskedOfParent.Pause = parent.pauseOfTask(DerivedJob{DerivedID: id, Gang: g})
	}
	if g.AskedOfParent == nil || g.Job == nil || g.Job.Spec == nil {
		return
	}
	if !g.Job.Submitted.Before(r.Submitted) {
		g.ParentRun = r.RunID()
	}
	if g.Inherited.Code == g.Job.Spec.Code {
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
