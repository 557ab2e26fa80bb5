package proxy

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// revert submits an earlier version as its user wrote it. Nomad would bring an admitted one back with its old pins, and
// one from before the proxy without the hold.
func (c *call) revert(id string) (*answer, error) {
	var request api.JobRevertRequest
	if err := jobspec.DecodeJSON(c.body, &request); err != nil {
		return nil, unreadable(err)
	}
	if ours, err := c.inOurRegion(cmp.Or(c.query.Get("region"), request.Region)); !ours {
		return nil, err
	}
	key := jobspec.Key{Namespace: cmp.Or(c.query.Get("namespace"), request.Namespace, api.DefaultNamespace), ID: id}
	// Whatever is wrong with the request, Nomad's own answer says it best.
	versions, err := c.storedVersions(key)
	at := slices.IndexFunc(versions, func(version *storedJob) bool { return err == nil && version.Version == request.JobVersion })
	if at <= 0 || request.JobID != id || versions[0].ParentID != "" {
		return nil, nil
	}
	s, err := c.resubmission(versions[at], object{"Stable": false})
	if err != nil || !s.taken && s.problem == nil {
		return nil, err
	}
	if prior := request.EnforcePriorVersion; prior != nil {
		if !slices.ContainsFunc(c.equivalents(versions[0]).versions, func(version *storedJob) bool { return version.Version == *prior }) {
			return nil, nil
		}
		s.request.EnforceIndex, s.request.JobModifyIndex = true, versions[0].Index
	}
	a, err := c.submit(s, c.registrarFor(s))
	if statusOf(err) == http.StatusForbidden && versions[at].spec() != nil {
		// The token may have only revert-job. The controller holds an admitted version again.
		return nil, nil
	}
	return a, err
}

// resubmission returns a submission of a stored version, with its jobspec, and with some fields of the job replaced.
func (c *call) resubmission(version *storedJob, fields object) (*submission, error) {
	fields["VersionTag"] = nil
	job, err := version.unadmitted()
	if err == nil {
		job, err = job.With(fields)
	}
	if err != nil {
		return nil, err
	}
	s := newSubmission(&c.options.Config().Proxy, version.Key, job)
	s.request.Submission = c.source(version)
	return s, nil
}

// registrarFor returns the registrar for a resubmission.
func (c *call) registrarFor(s *submission) registrar {
	return func(fields object) (*answer, error) {
		request := object{"Submission": s.request.Submission, "PolicyOverride": s.request.PolicyOverride}
		maps.Copy(request, fields)
		return c.ask(http.MethodPut, endpoint{"/v1/jobs", url.Values{"namespace": {s.Namespace}}}, request)
	}
}
