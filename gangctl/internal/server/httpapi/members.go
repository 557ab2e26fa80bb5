package httpapi

import (
	"context"
	"net/http"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// member is a caller who is a live member of a job, by its workload identity.
type member struct {
	// job is the one that the allocation is of. whole is the job that the user submitted, which for a derived job is its parent.
	job   *state.Job
	whole jobspec.Key
	alloc *nomad.Alloc
	owner string
}

// owns reports whether a job is the member's own, or its array, or another part of that. m may be nil.
func (m *member) owns(key jobspec.Key) bool {
	derived, isDerived := jobspec.ParseDerivedID(key)
	return m != nil && (key == m.whole || isDerived && derived.Parent == m.whole && m.job.IsDerived())
}

// callingMember returns the member that has made a request. It returns nil for a user, and for a workload whose job
// isn't MembersCallController, so that those have only the rights that Nomad gives them.
func (s *Server) callingMember(c *loop.Controller, r *http.Request) (*member, error) {
	// patience is for a member that has started before the controller has heard of it.
	const patience = 5 * time.Second
	claimed, isWorkload := nomad.ClaimedWorkload(token(r))
	if !isWorkload {
		return nil, nil
	}
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	if j := current.Jobs[claimed.Job]; j == nil || !j.HasSpec() || !j.Spec().MembersCallController() {
		return nil, nil
	}
	if err := s.verifyWorkload(current, r, claimed); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	j, alloc, err := c.FindMember(ctx, claimed.Job, claimed.AllocID)
	if j == nil {
		return nil, err
	}
	m := &member{job: j, whole: j.Key, alloc: alloc, owner: j.Owner().User}
	if j.IsDerived() {
		m.whole = j.DerivedID.Parent
	}
	return m, nil
}

// verifyWorkload fails unless Nomad accepts the caller's workload identity. Without ACLs anybody may do anything, so
// the identity is believed.
func (s *Server) verifyWorkload(current *state.State, r *http.Request, claimed nomad.Workload) error {
	if !current.Directory.ACLs {
		return nil
	}
	err := s.authorizer.check(r, claimed.Job.Namespace, nomad.WorkloadCheck)
	if isDenied(err) {
		return errorf(http.StatusForbidden, "permission denied: Nomad doesn't accept this workload identity, whose allocation may have ended")
	}
	return err
}

// isOwnJob reports whether the caller is a member that owns a job.
func (s *Server) isOwnJob(c *loop.Controller, r *http.Request, key jobspec.Key) (bool, error) {
	m, err := s.callingMember(c, r)
	return m.owns(key), err
}

// mayReadJob fails unless the caller may read jobs in a job's namespace, or is a member that owns it.
func (s *Server) mayReadJob(c *loop.Controller, r *http.Request, key jobspec.Key) error {
	if own, err := s.isOwnJob(c, r, key); own || err != nil {
		return err
	}
	return s.authorizer.mayReadJobs(r, key.Namespace)
}

// mayChangeJob fails unless the caller may submit jobs in a job's namespace, or is a member that owns it.
func (s *Server) mayChangeJob(c *loop.Controller, r *http.Request, key jobspec.Key) error {
	if own, err := s.isOwnJob(c, r, key); own || err != nil {
		return err
	}
	return s.authorizer.mayChangeJobs(r, key.Namespace)
}
