package proxy

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// plainFor is how long the proxy goes on taking a job for one without the hold, in reads of its allocations and the like.
const plainFor = 2 * time.Second

// storedJob is a version of a job in Nomad. Its methods may be called on nil, which stands for no job.
type storedJob struct {
	*jobspec.Job
	raw []byte
}

func readStored(raw []byte) (*storedJob, error) {
	job, err := jobspec.Read(raw)
	if err != nil {
		return nil, err
	}
	return &storedJob{job, raw}, nil
}

// spec returns the job's held form, or nil if it has none.
func (s *storedJob) spec() *jobspec.Spec {
	if s == nil || s.Spec == nil || s.Spec.Raw == nil {
		return nil
	}
	return s.Spec
}

// unadmitted returns the job as it was before any admission.
func (s *storedJob) unadmitted() (*jobspec.Submitted, error) {
	if s.spec() != nil {
		return jobspec.ReadSubmitted(s.Spec.Raw)
	}
	return jobspec.ReadSubmitted(s.raw)
}

// runsAsDerivedJobs reports whether the job's members belong to other jobs in Nomad.
func (s *storedJob) runsAsDerivedJobs() bool {
	return s.spec() != nil && (s.Spec.Kind == jobspec.Independent || s.Spec.Kind == jobspec.Launch)
}

// sameAs reports whether two versions differ only in what admission has done.
func (s *storedJob) sameAs(other *storedJob) bool {
	return s.spec() != nil && other.spec() != nil && s.Spec.Fingerprint == other.Spec.Fingerprint && s.Stop == other.Stop
}

// stored reads a job's latest version. It returns nil if there is none.
func (c *call) stored(key jobspec.Key) (*storedJob, error) {
	if jobspec.IDClashesWithRoute(key.ID) {
		return nil, nil
	}
	a, err := c.ask(http.MethodGet, jobEndpoint(key, ""), nil)
	switch {
	case statusOf(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return readStored(a.body)
}

// storedIfReadable is stored, but also returns nil to a caller who may not read jobs. Nomad may still let that one write.
func (c *call) storedIfReadable(key jobspec.Key) (*storedJob, error) {
	job, err := c.stored(key)
	if status := statusOf(err); status == http.StatusForbidden || status == http.StatusUnauthorized {
		return nil, nil
	}
	return job, err
}

// onHeldJob makes a handler for reads that concern the proxy only if their job has the hold, or has been admitted.
func onHeldJob(serve func(*call, *storedJob) (*answer, error)) handler {
	return func(c *call, id string) (*answer, error) {
		key := c.key(id)
		if _, plain := c.plainJobs.Get(key); plain {
			return nil, nil
		}
		// If the job can't be read, Nomad's own answer says why.
		job, _ := c.stored(key)
		if job.spec() != nil {
			return serve(c, job)
		}
		if job != nil {
			c.plainJobs.Add(key, struct{}{})
		}
		return nil, nil
	}
}

// storedVersions returns the versions that Nomad keeps of a job, the newest first.
func (c *call) storedVersions(key jobspec.Key) ([]*storedJob, error) {
	a, err := c.ask(http.MethodGet, jobEndpoint(key, "/versions"), nil)
	if err != nil {
		return nil, err
	}
	return readVersions(a)
}

func readVersions(a *answer) ([]*storedJob, error) {
	var list struct{ Versions []json.RawMessage }
	err := a.decode(&list)
	versions := make([]*storedJob, len(list.Versions))
	for i := 0; i < len(versions) && err == nil; i++ {
		versions[i], err = readStored(list.Versions[i])
	}
	return versions, err
}

// source returns the jobspec that a version was submitted as, or nil if Nomad has none or doesn't tell.
func (c *call) source(job *storedJob) (source *api.JobSubmission) {
	at := jobEndpoint(job.Key, "/submission")
	at.query.Set("version", strconv.FormatUint(job.Version, 10))
	if c.get(at, &source) != nil {
		return nil
	}
	return source
}

// hasTypedHold reports whether a stored job's own jobspec has the hold. Nothing else tells, since all ways of
// submitting a job store the same.
func (c *call) hasTypedHold(job *storedJob) bool { return mentionsHold(c.source(job)) }

// mentionsHold reports whether a jobspec, which may be nil, names the hold's attribute.
func mentionsHold(source *api.JobSubmission) bool {
	return source != nil && strings.Contains(source.Source, strings.Trim(jobspec.HoldAttribute, "${}"))
}
