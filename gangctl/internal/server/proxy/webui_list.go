package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// notDerived is a filter of jobs. Nomad applies it before it cuts the list into pages.
var notDerived = fmt.Sprintf("%q not in Meta", jobspec.ParentMeta)

// listedJob has the fields of a row in the UI's list of jobs that the proxy reads.
type listedJob struct {
	ID, Namespace string
	Version       uint64
	Allocs        []struct{}
	// ChildStatuses is nil unless the job is periodic or parameterized.
	ChildStatuses []string
}

// listedMember is an allocation in such a row.
type listedMember struct {
	ID, Group, ClientStatus, NodeID, FollowupEvalID string
	JobVersion                                      uint64
	DeploymentStatus                                api.AllocDeploymentStatus
}

// jobList answers the UI's list of jobs with one row for a parent, which has its members, and none for its derived
// jobs. The UI gets a page of the list with GET, and then watches that page's jobs with POST.
func (c *call) jobList(string) (*answer, error) {
	if c.uiPage() == "" {
		return nil, nil
	}
	switch filter := c.query.Get("filter"); {
	case c.request.Method != http.MethodGet:
		// Nomad wouldn't wake the watch for a change to a derived job's member.
		c.wakeWithin(refreshSlowly)
	case filter == "":
		c.query.Set("filter", notDerived)
	default:
		c.query.Set("filter", fmt.Sprintf("(%s) and %s", filter, notDerived))
	}
	c.request.URL.RawQuery = c.query.Encode()
	a, err := onlyOK(c.relay())
	var jobs []listedJob
	if err == nil {
		err = a.decode(&jobs)
	}
	if err != nil {
		return nil, err
	}
	members, err := c.listedMembers(jobs)
	if err != nil || len(members) == 0 {
		return a, err
	}
	return edit(a, func(rows *[]object) error {
		for i, row := range *rows {
			if found := members[jobspec.Key{Namespace: jobs[i].Namespace, ID: jobs[i].ID}]; found != nil {
				row["Allocs"] = found
			}
		}
		return nil
	})
}

// listedMembers returns, by parent, the members of the derived jobs of those jobs that have no allocations themselves.
func (c *call) listedMembers(jobs []listedJob) (map[jobspec.Key][]listedMember, error) {
	versions := map[jobspec.Key]uint64{}
	var patterns []string
	for _, job := range jobs {
		if len(job.Allocs) == 0 && job.ChildStatuses == nil {
			versions[jobspec.Key{Namespace: job.Namespace, ID: job.ID}] = job.Version
			patterns = append(patterns, literalPattern(job.ID))
		}
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	var allocs []api.AllocationListStub
	filter := "JobID matches `^(" + strings.Join(patterns, "|") + ")/`"
	query := url.Values{"namespace": {api.AllNamespacesNamespace}, "task_states": {"false"}, "filter": {filter}}
	if err := c.get(endpoint{"/v1/allocations", query}, &allocs); err != nil {
		return nil, err
	}
	members := map[jobspec.Key][]listedMember{}
	for _, alloc := range allocs {
		derived, isDerived := jobspec.ParseDerivedID(jobspec.Key{Namespace: alloc.Namespace, ID: alloc.JobID})
		if version, listed := versions[derived.Parent]; isDerived && listed {
			members[derived.Parent] = append(members[derived.Parent], listedMember{
				ID: alloc.ID, Group: alloc.TaskGroup, ClientStatus: alloc.ClientStatus, NodeID: alloc.NodeID,
				FollowupEvalID: alloc.FollowupEvalID, JobVersion: version, DeploymentStatus: valueOf(alloc.DeploymentStatus),
			})
		}
	}
	return members, nil
}

// literalPattern returns a regular expression for a text, in which nothing means anything to a filter either.
func literalPattern(text string) string {
	var pattern strings.Builder
	for _, character := range text {
		fmt.Fprintf(&pattern, `\x{%x}`, character)
	}
	return pattern.String()
}
