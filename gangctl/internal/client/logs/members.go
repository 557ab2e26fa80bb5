package logs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// earlierMembers returns the allocations of this run that the report no longer names, oldest
// first. An attempt can come and go between two reports.
func (m *Merger) earlierMembers(ctx context.Context, job *report.Job, ids []string) ([]report.Member, error) {
	found, err := nomad.Each(ctx, ids, func(ctx context.Context, id string) ([]report.Member, error) {
		query := func() *api.QueryOptions { return (&api.QueryOptions{Namespace: job.Namespace}).WithContext(ctx) }
		allocs, _, err := m.api.Jobs().Allocations(id, false, query())
		if err != nil {
			return nil, fmt.Errorf("list the allocations of %s: %w", id, err)
		}
		var members []report.Member
		var byTopology []int
		// Ranks follow from the groups' counts, which differ between the attempts of an elastic gang.
		versions := map[uint64]*api.Job{}
		for _, alloc := range pastAllocations(job, allocs) {
			if versions[alloc.JobVersion] == nil {
				full, _, err := m.api.Allocations().Info(alloc.ID, query())
				if nomad.HTTPStatus(err) == http.StatusNotFound {
					continue // Nomad has just collected it.
				}
				if err != nil {
					return nil, fmt.Errorf("read allocation %s of %s: %w", alloc.ID, id, err)
				}
				versions[alloc.JobVersion] = full.Job
			}
			if ranksByTopology(versions[alloc.JobVersion]) && !m.seenAllocs[alloc.ID] {
				byTopology = append(byTopology, len(members))
			}
			members = append(members, memberOf(job, versions[alloc.JobVersion], alloc))
		}
		m.readRanks(ctx, job.Namespace, members, byTopology)
		return members, nil
	})
	return slices.Concat(found...), err
}

func pastAllocations(job *report.Job, allocs []*api.AllocationListStub) []*api.AllocationListStub {
	past := slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool {
		// Unless the job is between attempts or has ended, a live allocation is a new member, which
		// the next report will have.
		upcoming := isLive(a.ClientStatus) && job.State != report.Queued && !job.State.Ended()
		return upcoming || !belongsToThisRun(job, a) || len(startedTasks(a)) == 0 ||
			slices.ContainsFunc(job.Members, func(m report.Member) bool { return m.AllocID == a.ID })
	})
	slices.SortFunc(past, func(a, b *api.AllocationListStub) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), allocIndex(a.Name)-allocIndex(b.Name))
	})
	return past
}

// belongsToThisRun reports whether an allocation is of this run, and not of an earlier run under the
// same ID. It may be older than the last submission: a changed jobspec continues the run, and the
// report still lists the attempts before it.
func belongsToThisRun(job *report.Job, alloc *api.AllocationListStub) bool {
	if alloc.CreateTime >= job.Submitted.UnixNano() {
		return true
	}
	if len(job.Attempts) == 0 {
		return false
	}
	for _, task := range alloc.TaskStates {
		ended := task.FinishedAt
		if ended.IsZero() { // Its node was lost, or it is still exiting.
			ended = time.Unix(0, alloc.ModifyTime)
		}
		if !task.StartedAt.IsZero() && !ended.Before(job.Attempts[0].Started) {
			return true
		}
	}
	return false
}

func memberOf(job *report.Job, spec *api.Job, alloc *api.AllocationListStub) report.Member {
	member := report.Member{AllocID: alloc.ID, Node: alloc.NodeName, Status: alloc.ClientStatus, Rank: allocIndex(alloc.Name)}
	for _, group := range spec.TaskGroups {
		if *group.Name != alloc.TaskGroup {
			member.Rank += *group.Count
			continue
		}
		for _, task := range group.Tasks {
			if task.Lifecycle.Empty() {
				member.Tasks = append(member.Tasks, task.Name)
			}
		}
		break
	}
	if member.Tasks == nil {
		member.Tasks = startedTasks(alloc)
	}
	if job.Parts != nil {
		// A derived job's ranks continue from those of the derived jobs before it.
		if i := slices.IndexFunc(job.Members, func(m report.Member) bool { return m.Job == alloc.JobID }); i >= 0 {
			member.Rank += job.Members[i].Rank
		} else if i := slices.IndexFunc(job.FormerReplicas, func(r report.FormerReplica) bool { return r.Job == alloc.JobID }); i >= 0 {
			member.Rank += job.FormerReplicas[i].Rank
		}
	}
	return member
}

func startedTasks(alloc *api.AllocationListStub) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(alloc.TaskStates)), func(task string) bool {
		return task == names.GateTask || alloc.TaskStates[task].StartedAt.IsZero()
	})
}

// allocIndex reads a name such as train.worker[3].
func allocIndex(name string) int {
	index, _ := strconv.Atoi(strings.TrimSuffix(name[strings.LastIndex(name, "[")+1:], "]")) // Nomad writes it.
	return index
}

func isLive(status string) bool {
	return status == api.AllocClientStatusPending || status == api.AllocClientStatusRunning
}
