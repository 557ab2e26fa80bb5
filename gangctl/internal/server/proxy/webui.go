package proxy

import (
	"maps"
	"net/url"
	"strings"

	"caravan/gangctl/internal/jobspec"
)

// Nomad's web UI files each allocation under the job that it names, wherever it got it from, and calls a job without
// allocations failed. So the UI is told that the members of derived jobs are their parent's. Other clients are not,
// since they use that name to act on the job.

// uiPage returns the path of the page of Nomad's web UI that has made the request, or "" for any other caller.
func (c *call) uiPage() string {
	page, err := url.Parse(c.request.Referer())
	if err != nil || !strings.HasPrefix(page.Path, "/ui/") {
		return ""
	}
	return page.Path
}

// asMemberOf returns the fields that make an allocation one of a job's current version.
func asMemberOf(parent *storedJob) object {
	return object{"JobID": parent.ID, "JobVersion": parent.Version}
}

// jobAllocationsForUI is jobAllocations, in which the UI sees a parent's members as its own.
func (c *call) jobAllocationsForUI(job *storedJob) (*answer, error) {
	a, err := c.jobAllocations(job)
	if err != nil || c.uiPage() == "" || !job.runsAsDerivedJobs() {
		return a, err
	}
	return edit(a, func(list *[]object) error {
		for _, alloc := range *list {
			maps.Copy(alloc, asMemberOf(job))
		}
		return nil
	})
}

// allocationForUI is allocation, in which the UI sees a member as its parent's, except on the derived job's own pages.
func (c *call) allocationForUI(id string) (*answer, error) {
	a, err := c.allocation(id)
	page := c.uiPage()
	if err != nil || page == "" {
		return a, err
	}
	var alloc allocStub
	if err := a.decode(&alloc); err != nil {
		return nil, err
	}
	derived, isDerived := jobspec.ParseDerivedID(alloc.job())
	if !isDerived || strings.Contains(page, alloc.JobID) {
		return a, nil
	}
	// If the parent is gone or can't be read, the allocation stays its own job's.
	parent, _ := c.stored(derived.Parent)
	if !parent.runsAsDerivedJobs() {
		return a, nil
	}
	return a.setFields(asMemberOf(parent))
}
