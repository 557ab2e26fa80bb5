package proxy

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const (
	cannotStart = "it can't start now"
	noAnswer    = "no controller answered"
)

// heldBack returns a failure to place a job, which may be nil, with our cause in place of the hold's name. Nomad's
// clients print such a failure and take their exit status from it, and have no field for free text.
func heldBack(spec *jobspec.Spec, cause string, nodes int) map[string]*api.AllocationMetric {
	group := jobspec.Group{Name: "*", Count: 1}
	if spec != nil {
		if i := slices.IndexFunc(spec.Groups, func(g jobspec.Group) bool { return g.Count > 0 }); i >= 0 {
			group = spec.Groups[i]
		}
	}
	return map[string]*api.AllocationMetric{group.Name: {
		NodesEvaluated: nodes, NodesFiltered: nodes, CoalescedFailures: group.Count - 1,
		ConstraintFiltered: map[string]int{"Caravan job: " + forQuoting(cause): nodes},
	}}
}

// nodesEvaluated returns how many nodes the hold ruled out. It is at least 1, or clients would name that as the cause.
func nodesEvaluated(failures map[string]*api.AllocationMetric) int {
	nodes := 1
	for _, failure := range failures {
		nodes = max(nodes, valueOf(failure).NodesEvaluated)
	}
	return nodes
}

// jobEvaluations gives the newest failure to place a waiting job our reason, which "nomad job status" then prints. It
// drops the others, which only say that the job was held or pinned.
func (c *call) jobEvaluations(job *storedJob) (*answer, error) {
	if job.Form == jobspec.Held && !job.Dead {
		c.wakeWithin(refreshSlowly)
	}
	a, err := onlyOK(c.relay())
	var evals []*api.Evaluation
	if err == nil {
		err = a.decode(&evals)
	}
	if err != nil {
		return nil, err
	}
	// "nomad job restart -reschedule" gives up at a failure in a blocked evaluation.
	newest := -1
	for i, eval := range evals {
		if len(eval.FailedTGAllocs) > 0 && eval.Status != api.EvalStatusBlocked && (newest < 0 || eval.CreateIndex > evals[newest].CreateIndex) {
			newest = i
		}
	}
	return edit(a, func(list *[]object) error {
		for _, eval := range *list {
			eval["FailedTGAllocs"] = nil
		}
		if newest < 0 || job.Stop || job.Dead {
			return nil
		}
		nodes := nodesEvaluated(evals[newest].FailedTGAllocs)
		switch progress := c.currentProgress(job.Job); progress.State {
		case report.Queued, report.Invalid:
			(*list)[newest]["FailedTGAllocs"] = heldBack(job.Spec, waitingText(&progress), nodes)
		case "":
			if job.Form == jobspec.Held {
				(*list)[newest]["FailedTGAllocs"] = heldBack(job.Spec, noAnswer, nodes)
			}
		}
		return nil
	})
}
