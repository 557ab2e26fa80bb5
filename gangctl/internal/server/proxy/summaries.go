package proxy

import (
	"maps"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// summary counts the members of a job that runs as derived jobs, and those that growth has added to a group.
func (c *call) summary(job *storedJob) (*answer, error) {
	if job.runsAsDerivedJobs() && !job.Dead {
		c.wakeWithin(refreshSlowly)
	}
	a, err := onlyOK(c.relay())
	var summary api.JobSummary
	if err == nil {
		err = a.decode(&summary)
	}
	if err != nil {
		return nil, err
	}
	groups := map[string]api.TaskGroupSummary{}
	for name, counts := range summary.Summary {
		name = groupAsWritten(job.Spec, name)
		sum := groups[name]
		groups[name] = api.TaskGroupSummary{
			Queued: sum.Queued + counts.Queued, Starting: sum.Starting + counts.Starting, Running: sum.Running + counts.Running,
			Complete: sum.Complete + counts.Complete, Failed: sum.Failed + counts.Failed, Lost: sum.Lost + counts.Lost, Unknown: sum.Unknown + counts.Unknown,
		}
	}
	if job.runsAsDerivedJobs() {
		maps.Copy(groups, c.derivedSummary(job))
	}
	return a.setFields(object{"Summary": groups})
}

// derivedSummary counts independent members by their outcomes. It counts by the allocations for a launch, or if the leader can't tell.
func (c *call) derivedSummary(job *storedJob) map[string]api.TaskGroupSummary {
	groups := map[string]api.TaskGroupSummary{}
	for name, parts := range c.currentProgress(job.Job).Groups {
		groups[name] = api.TaskGroupSummary{Queued: parts.Queued, Running: parts.Running, Complete: parts.Succeeded, Failed: parts.Failed}
	}
	var allocs []allocStub
	if len(groups) > 0 || c.get(membersEndpoint(job.Key, true), &allocs) != nil {
		return groups
	}
	for _, alloc := range allocs {
		if !alloc.belongsTo(job.Key) || alloc.CreateIndex < job.CreateIndex {
			continue
		}
		name := groupAsWritten(job.Spec, alloc.TaskGroup)
		sum := groups[name]
		switch alloc.ClientStatus {
		case api.AllocClientStatusPending:
			sum.Starting++
		case api.AllocClientStatusRunning:
			sum.Running++
		case api.AllocClientStatusFailed:
			sum.Failed++
		case api.AllocClientStatusLost:
			sum.Lost++
		case api.AllocClientStatusUnknown:
			sum.Unknown++
		default:
			sum.Complete++
		}
		groups[name] = sum
	}
	return groups
}

// groupAsWritten returns the name of the jobspec's group to which growth has added one, or else that group's own name.
func groupAsWritten(spec *jobspec.Spec, name string) string {
	for _, group := range spec.Groups {
		if jobspec.IsAddedTo(group.Name, name) && spec.GroupIndex(name) < 0 {
			return group.Name
		}
	}
	return name
}

// withoutDeployments answers with none. Those of a held service never get anywhere, and its admission cancels them.
// Only a replica's own deployment means something.
func withoutDeployments(none any) func(*call, *storedJob) (*answer, error) {
	return func(c *call, job *storedJob) (*answer, error) {
		a, err := onlyOK(c.relay())
		if err != nil || job.Spec.Derived() {
			return a, err
		}
		return a.with(none)
	}
}

// scaleStatus shows the groups of the jobspec, with the members that were added to them or run as derived jobs.
func (c *call) scaleStatus(job *storedJob) (*answer, error) {
	a, err := onlyOK(c.relay())
	var status api.JobScaleStatusResponse
	if err == nil {
		err = a.decode(&status)
	}
	if err != nil {
		return nil, err
	}
	var derived map[string]report.Parts
	if job.runsAsDerivedJobs() {
		derived = c.currentProgress(job.Job).Groups
	}
	groups := map[string]api.TaskGroupScaleStatus{}
	for _, group := range job.Spec.Groups {
		sum := status.TaskGroups[group.Name]
		sum.Desired, sum.Placed, sum.Running = group.Count, sum.Placed+derived[group.Name].Running, sum.Running+derived[group.Name].Running
		for name, added := range status.TaskGroups {
			if jobspec.IsAddedTo(group.Name, name) && job.Spec.GroupIndex(name) < 0 {
				sum.Placed, sum.Running = sum.Placed+added.Placed, sum.Running+added.Running
			}
		}
		groups[group.Name] = sum
	}
	return a.setFields(object{"TaskGroups": groups, "JobModifyIndex": c.equivalents(job).index})
}
