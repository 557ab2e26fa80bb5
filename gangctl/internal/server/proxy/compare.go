package proxy

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// listing has Nomad plan a job under an ID that no job has, which gives a diff with all its fields.
func (c *call) listing(job *jobspec.Submitted) (*api.JobPlanResponse, error) {
	key := jobspec.Key{Namespace: valueOf(job.Source.Namespace), ID: "caravan-plan-" + rand.Text()}
	name := cmp.Or(valueOf(job.Source.Name), valueOf(job.Source.ID))
	job, err := job.With(object{"ID": key.ID, "Name": name, "VersionTag": nil})
	if err != nil {
		return nil, err
	}
	a, err := c.ask(http.MethodPut, jobEndpoint(key, "/plan"), object{"Job": json.RawMessage(job.Raw), "Diff": true})
	var plan api.JobPlanResponse
	if err == nil {
		err = a.decode(&plan)
	}
	if err == nil && plan.Diff == nil {
		err = errors.New("Nomad's plan has no diff") //nolint:staticcheck // Nomad is a name.
	}
	return &plan, err
}

// compare returns Nomad's plan of a job, with the user's own changes since a stored version as its diff. With
// ignoreStop, it is no change that the stored job is stopped.
func (c *call) compare(stored *storedJob, job *jobspec.Submitted, ignoreStop bool) (*api.JobPlanResponse, error) {
	old, err := stored.unadmitted()
	if err == nil && ignoreStop {
		old, err = old.With(object{"Stop": valueOf(job.Source.Stop)})
	}
	if err != nil {
		return nil, err
	}
	before, err := c.listing(old)
	if err != nil {
		return nil, err
	}
	after, err := c.listing(job)
	if err != nil {
		return nil, err
	}
	after.Diff = jobdiff.Between(stored.ID, before.Diff, after.Diff)
	return after, nil
}
