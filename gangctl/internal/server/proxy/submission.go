package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// submission is a job that a caller registers, plans or validates.
type submission struct {
	jobspec.Key
	// request has the rest of the request's body.
	request api.JobRegisterRequest
	// given is the job as it came, with its namespace.
	given *jobspec.Submitted
	// login is the name that the job claims as its submitter's. given doesn't have it, so that it is no change to the job.
	login string
	// submitter is who the leader takes the caller to be. It is empty if that is unknown.
	submitter report.Identity
	// taken says that the job is to be stored with the hold.
	taken bool
	// problem is why the job may not go without the hold as it asks. warnings are for one that does go without.
	problem  error
	warnings []string
}

// readSubmission reads the request's body. It returns nil for a request that is none of the proxy's business.
func (c *call) readSubmission() (*submission, error) {
	var request api.JobRegisterRequest
	var raw struct{ Job json.RawMessage }
	if err := cmp.Or(jobspec.DecodeJSON(c.body, &request), jobspec.DecodeJSON(c.body, &raw)); err != nil {
		return nil, unreadable(err)
	}
	if request.Job == nil || request.Job.ID == nil {
		return nil, nil
	}
	// Nomad picks the region and the namespace in these orders. It takes a job's default region for its own.
	region := cmp.Or(request.Region, c.query.Get("region"), valueOf(request.Job.Region))
	if region == api.GlobalRegion {
		region = ""
	}
	if ours, err := c.inOurRegion(region); !ours {
		return nil, err
	}
	key := jobspec.Key{ID: *request.Job.ID}
	key.Namespace = cmp.Or(c.query.Get("namespace"), request.Namespace, valueOf(request.Job.Namespace), api.DefaultNamespace)
	c.bodyToken = request.SecretID

	given, err := jobspec.ReadSubmitted(raw.Job)
	if err == nil && !reflect.DeepEqual(given.Source, request.Job) {
		err = errors.New("it has more than one job")
	}
	if err == nil {
		given, err = given.With(object{"Namespace": key.Namespace})
	}
	if err != nil {
		return nil, unreadable(err)
	}
	login := given.Login()
	if given, err = given.WithLogin(""); err != nil {
		return nil, unreadable(err)
	}
	s := newSubmission(&c.options.Config().Proxy, key, given)
	s.request, s.login = request, login
	return s, nil
}

// newSubmission decides whether a job is taken.
func newSubmission(policy *config.Proxy, key jobspec.Key, given *jobspec.Submitted) *submission {
	s := &submission{Key: key, given: given}
	keys := given.OptionKeys()
	switch {
	case given.OnEveryNode():
	case given.Form() != jobspec.Plain:
		s.taken = true
	case !policy.Covers(key.Namespace):
	case len(keys) == 0 && policy.Jobs != config.TakeAll && (policy.Jobs != config.TakeGPUs || !given.AsksForGPUs()):
	case !given.OptsOut():
		s.taken = true
	case !policy.AllowOptOut:
		s.problem = errors.New(`gang_hold is "false", and this cluster lets no job skip the queues: remove the key`)
	case len(keys) > 0:
		s.warnings = []string{fmt.Sprintf(`gang_hold is "false", so Nomad places the job alone, and these keys do nothing: %s`, strings.Join(keys, ", "))}
	}
	return s
}

// untouched reports whether the proxy has nothing to say about the job itself.
func (s *submission) untouched() bool { return !s.taken && s.problem == nil && s.warnings == nil }

// candidate is a submission as it would be stored.
type candidate struct {
	// job is what to send to Nomad. held is the same with its defaults, or nil if it has no hold.
	job  *jobspec.Submitted
	held *jobspec.Job
	// problem is what makes it invalid, and warnings are for a job that goes without the hold.
	problem  error
	warnings []string
}

// prepare adds the hold to a job that is taken, and checks it. stored may be nil.
func (c *call) prepare(s *submission, stored *storedJob) (*candidate, error) {
	if stored != nil && (s.request.PreserveCounts || s.request.PreserveResources) {
		job, err := s.withPreserved(stored)
		if err != nil {
			return nil, err
		}
		// The preserved resources may have GPUs that the jobspec lacks.
		s = newSubmission(&c.options.Config().Proxy, s.Key, job)
	}
	if !s.taken {
		return &candidate{job: s.given, problem: s.problem, warnings: append(leavingCaveats(stored), s.warnings...)}, nil
	}
	job, err := s.given.Held(stored.spec())
	var held *jobspec.Job
	if err == nil {
		held, err = job.Filled()
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return &candidate{job: job, held: held, problem: snapshot.Check(c.options.Config(), held)}, nil
}

// withPreserved does what -preserve-counts and -preserve-resources ask for. Nomad would copy those of the admitted job.
func (s *submission) withPreserved(stored *storedJob) (*jobspec.Submitted, error) {
	job := s.given
	old, err := stored.unadmitted()
	if err == nil && s.request.PreserveCounts {
		job, err = job.WithCounts(countsOf(old))
	}
	if err == nil && s.request.PreserveResources {
		job, err = job.WithResourcesOf(old)
	}
	return job, err
}

// countsOf returns the counts of a job that Nomad has stored, by group.
func countsOf(job *jobspec.Submitted) map[string]int {
	counts := map[string]int{}
	for _, group := range job.Source.TaskGroups {
		counts[valueOf(group.Name)] = valueOf(group.Count)
	}
	return counts
}

// complaint is the text with which an invalid job is refused.
func complaint(problem error) string { return fmt.Sprintf("Caravan refuses the job: %v", problem) }

func valueOf[T any](pointer *T) T { return *cmp.Or(pointer, new(T)) }
