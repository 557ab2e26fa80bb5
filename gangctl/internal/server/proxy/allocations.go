package proxy

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// membersEndpoint lists at least the allocations of a job, and those of its derived jobs if it is a parent.
func membersEndpoint(job jobspec.Key, parent bool) endpoint {
	if !parent {
		return jobEndpoint(job, "/allocations")
	}
	return endpoint{"/v1/allocations", url.Values{"namespace": {job.Namespace}, "filter": {"JobID matches `^" + literalPattern(job.ID) + "(/|$)`"}}}
}

// jobAllocations lists a job's members, also those that run as derived jobs.
func (c *call) jobAllocations(job *storedJob) (*answer, error) {
	// Without "all", Nomad leaves out the allocations of an earlier job with the same ID.
	all := c.query.Get("all") == "true"
	a, err := c.listMembers(job)
	if err == nil {
		a, err = editAllocations(a, func(alloc *allocStub) bool {
			return alloc.belongsTo(job.Key) && (all || alloc.CreateIndex >= job.CreateIndex)
		})
	}
	if err != nil || !all || job.Dead {
		return a, err
	}
	// "nomad job restart" asks for all, and tries each that is meant to run. Nomad never replaces a member
	// that has ended, and so leaves it marked as such.
	return edit(a, func(list *[]object) error {
		for _, alloc := range *list {
			if status := alloc["ClientStatus"]; status == api.AllocClientStatusFailed || status == api.AllocClientStatusComplete {
				alloc["DesiredStatus"] = api.AllocDesiredStatusStop
			}
		}
		return nil
	})
}

func (c *call) listMembers(job *storedJob) (*answer, error) {
	if !job.runsAsDerivedJobs() {
		return onlyOK(c.relay())
	}
	at := membersEndpoint(job.Key, true)
	for _, name := range []string{"index", "wait"} {
		if c.query.Has(name) {
			at.query[name] = c.query[name]
		}
	}
	return c.ask(http.MethodGet, at, nil)
}

// allocation shows a member without the added tasks, so that commands find its main task unnamed.
func (c *call) allocation(id string) (*answer, error) {
	// "nomad job restart -reschedule" watches a stopped allocation until it names a replacement that runs. Nomad
	// knows none, or one that never passes the gate, and so wouldn't wake the watcher either.
	var watched *allocStub
	if isBlocking(c.query) {
		if alloc, err := c.readAlloc(id); err == nil && alloc.over() && alloc.admitted() != nil {
			watched = alloc
			c.wakeWithin(refreshQuickly)
		}
	}
	a, err := onlyOK(c.relay())
	if err != nil || !bytes.Contains(a.body, []byte(jobspec.MarkPrefix)) {
		return a, err
	}
	return edit(a, func(alloc *object) error {
		hideAddedTasks(*alloc)
		if watched != nil {
			(*alloc)["NextAllocation"] = c.successor(watched)
		}
		return nil
	})
}

// successor returns the ID of the member that has taken an allocation's place in a later attempt, once that runs, or "".
func (c *call) successor(old *allocStub) string {
	progress, err := c.progress(old.job(), 0, briefPatience)
	if err != nil || !progress.Started || progress.State != report.Running {
		return ""
	}
	group := groupAsWritten(old.admitted().Spec, old.TaskGroup)
	members := slices.DeleteFunc(progress.Members, func(member report.Member) bool { return member.Group != group })
	if len(members) == 0 || slices.ContainsFunc(members, func(member report.Member) bool { return member.AllocID == old.ID }) {
		return ""
	}
	next, err := c.readAlloc(members[min(old.index(), len(members)-1)].AllocID)
	if err != nil || next.CreateIndex <= old.CreateIndex {
		return ""
	}
	return next.ID
}
