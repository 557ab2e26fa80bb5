package nomadtest

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// schedule works on some of the pending evaluations.
func (n *Nomad) schedule() {
	for _, eval := range n.evals {
		if eval.Status != api.EvalStatusPending || n.random.IntN(2) == 0 {
			continue
		}
		if job := n.jobs[eval.JobID]; job != nil {
			job.blocked = n.reconcile(job)
		}
		eval.Status, eval.ModifyIndex = api.EvalStatusComplete, n.nextIndex()
		n.publish("Evaluation", "EvaluationUpdated", eval)
		n.setStatus(eval.JobID, "EvaluationUpdated")
	}
}

// reconcile brings a job's allocations in line with its latest version, and reports whether any
// member is left unplaced.
func (n *Nomad) reconcile(job *job) (blocked bool) {
	for _, a := range n.allocsOf(*job.ID) {
		group := job.LookupTaskGroup(a.TaskGroup)
		unwanted := *job.Stop || group == nil || !slices.Contains(n.wantedIndexes(job, group), a.history.Number)
		switch {
		case !a.live():
		case !a.node.connected():
			n.markOutOfTouch(a, unwanted)
		case a.desiredToStop():
		case unwanted:
			n.desireStop(a, "the job no longer needs it")
		case a.DesiredTransition.ShouldMigrate():
			n.desireStop(a, "it is being migrated")
		}
	}
	if *job.Stop {
		return false
	}
	for _, g := range n.random.Perm(len(job.TaskGroups)) {
		for _, number := range n.wantedIndexes(job, job.TaskGroups[g]) {
			blocked = !n.reconcileMember(job, job.TaskGroups[g], number) || blocked
		}
	}
	return blocked
}

// markOutOfTouch marks an allocation on an unreachable node as lost, or as unknown if its group says to wait for it.
func (n *Nomad) markOutOfTouch(a *alloc, unwanted bool) {
	recordNow(&a.history.OutOfTouch)
	disconnect := a.group().Disconnect
	waits := disconnect != nil && disconnect.Replace != nil && !*disconnect.Replace
	switch {
	case !waits || unwanted || a.desiredToStop() || a.ClientStatus == api.AllocClientStatusPending:
		a.ClientStatus = api.AllocClientStatusLost
		n.desireStop(a, "its node is down")
	case a.ClientStatus != api.AllocClientStatusUnknown:
		a.ClientStatus, a.unreported = api.AllocClientStatusUnknown, true
		n.allocChanged(a)
	}
}

func (n *Nomad) reconcileMember(job *job, group *api.TaskGroup, number int) (placed bool) {
	var old *alloc
	for _, a := range n.allocsOf(*job.ID) {
		if a.TaskGroup != *group.Name || a.history.Number != number || a.desiredToStop() {
			continue
		}
		current := *a.job.JobModifyIndex == *job.JobModifyIndex
		switch {
		case current && (a.live() || job.batch()):
			// A batch member that has ended stays so until there is a new version.
			return true
		case a.live(), !job.batch() && a.ClientStatus == api.AllocClientStatusFailed:
			// A service's failed member keeps its index until its tasks change.
			old = a
		}
	}
	if old != nil && updatesInPlace(old.job, job.Job, *group.Name) {
		if !old.live() {
			return true
		}
		if allowsNode(job.Job, group, old.node) {
			old.job, old.JobVersion = job.Job, *job.Version
			n.allocChanged(old)
			return true
		}
	}
	// One that would be replaced stays until its replacement can be placed.
	a := n.place(job.Job, group, number, n.allocs)
	if a == nil {
		return false
	}
	if old != nil {
		n.desireStop(old, "the job was updated")
		a.replaces, a.PreviousAllocation, a.history.Inherits = old, old.ID, old.ID
	}
	a.CreateIndex, a.history.Blocked = n.index+1, job.blocked
	n.allocs, n.onClients = append(n.allocs, a), append(n.onClients, a)
	if a.interruptTarget() == "" {
		n.everPlaced = append(n.everPlaced, a)
	}
	n.allocChanged(a)
	return true
}

// updatesInPlace reports whether a group can go from one version to another without a restart.
func updatesInPlace(from, to *api.Job, name string) bool {
	describe := func(job *api.Job) []byte {
		group := job.LookupTaskGroup(name)
		parts := []any{job.Meta, group.Meta, group.Networks, group.Volumes, group.EphemeralDisk}
		for _, t := range group.Tasks {
			parts = append(parts, t.Name, t.Driver, t.Config, t.Env, t.Meta, t.Artifacts, t.Templates, t.Resources)
		}
		return mustJSON(parts)
	}
	return slices.Equal(describe(from), describe(to))
}

// plan says what a version would leave unplaced if it took the place of the job's allocations.
func (n *Nomad) plan(job *api.Job) (*api.JobPlanResponse, error) {
	if err := n.check(job); err != nil {
		return nil, err
	}
	response := &api.JobPlanResponse{FailedTGAllocs: map[string]*api.AllocationMetric{}}
	allocs := n.allocsWhere(func(a *alloc) bool { return a.JobID != *job.ID })
	for _, group := range job.TaskGroups {
		for number := range *group.Count {
			if a := n.place(job, group, number, allocs); a != nil {
				allocs = append(allocs, a)
				continue
			}
			response.FailedTGAllocs[*group.Name] = n.placementFailure(job, group, *group.Count-number)
			break
		}
	}
	return response, nil
}

// placementFailure says why a number of members of a group can't be placed.
func (n *Nomad) placementFailure(job *api.Job, group *api.TaskGroup, unplaced int) *api.AllocationMetric {
	metric := &api.AllocationMetric{CoalescedFailures: unplaced - 1, ConstraintFiltered: map[string]int{}, DimensionExhausted: map[string]int{}}
	for _, node := range n.nodes {
		if !node.acceptsPlacements() {
			continue
		}
		metric.NodesEvaluated++
		switch {
		case allowsNode(job, group, node):
			metric.NodesExhausted++
			metric.DimensionExhausted["devices: no devices match request"]++
			continue
		case missingVolume(group) != "":
			metric.ConstraintFiltered["missing CSI Volume "+missingVolume(group)]++
		default:
			metric.ConstraintFiltered[nodeID+" set_contains_any"]++
		}
		metric.NodesFiltered++
	}
	return metric
}
