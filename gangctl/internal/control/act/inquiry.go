package act

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// mostProbes bounds the nodes that one inquiry excludes for a group.
const mostProbes = 32

// inquiry asks Nomad whether it would place a gang as the scheduler has.
type inquiry struct {
	Proposal
	client *nomad.Client
	plan   jobspec.Plan
	// planMayErr says that Nomad's plan may fail for the whole gang, and Nomad yet place it: stage by
	// stage, or by dividing the members differently.
	planMayErr bool
	// freed is nil if the room is free now. Otherwise a full node is no objection.
	freed *freed
	// verdict is nil until Nomad objects.
	verdict *state.Verdict
}

// newInquiry asks about the last of a proposal's stages, which has all members.
func (a *Actor) newInquiry(p Proposal, stages []jobspec.Plan) *inquiry {
	return &inquiry{Proposal: p, client: a.client, plan: stages[len(stages)-1]}
}

// freed is what others still hold, besides room on the nodes, and will have let go of when a gang starts.
type freed struct {
	volumes []string
	quota   bool
}

type objection struct {
	placed int
	cause  string
}

// accepts reports whether Nomad would register the gang and place it.
func (q *inquiry) accepts(ctx context.Context) (bool, error) {
	if err := q.tryRegister(ctx); err != nil {
		return false, err
	}
	return q.places(ctx)
}

func (q *inquiry) tryRegister(ctx context.Context) error {
	raw, err := q.Job.Spec().Admit(q.plan)
	if err != nil {
		return err
	}
	return q.client.TryRegister(ctx, q.Job.Key, raw)
}

// places reports whether Nomad would place the gang. It notes an objection, so that the next decision
// looks elsewhere. Where Nomad gives the controller no plan, only the volumes are checked.
func (q *inquiry) places(ctx context.Context) (bool, error) {
	plugins, ok, err := q.checkVolumes(ctx)
	if !ok {
		return false, err
	}
	objections, err := q.objections(ctx, q.plan)
	if errors.Is(err, nomad.ErrNoPlan) {
		return q.checkPlugins(plugins), nil
	}
	if err != nil || len(objections) == 0 {
		return err == nil, err
	}
	blamed := false
	for group := range objections {
		found, err := q.probe(ctx, group)
		if err != nil {
			return false, err
		}
		blamed = blamed || found
	}
	if !blamed && q.planMayErr {
		return true, nil
	}
	if !blamed {
		group := slices.Min(slices.Collect(maps.Keys(objections)))
		q.suspend(group, objections[group].placed, ", by Nomad's plan: "+objections[group].cause)
	}
	return false, nil
}

// probe asks about one group on each of its nodes alone, and reports whether any is to blame.
func (q *inquiry) probe(ctx context.Context, group int) (bool, error) {
	counts := map[string]int{}
	for _, m := range q.Members {
		if m.Group == group {
			counts[q.node(m.Node).ID]++
		}
	}
	blamed := 0
	for _, node := range slices.Sorted(maps.Keys(counts)) {
		alone := q.plan
		alone.Groups = slices.Clone(q.plan.Groups)
		for i := range alone.Groups {
			alone.Groups[i].Count = 0
		}
		alone.Groups[group].Count, alone.Groups[group].Nodes = counts[node], []string{node}
		objections, err := q.objections(ctx, alone)
		if err != nil {
			return false, err
		}
		switch o, refused := objections[group]; {
		case !refused:
			continue
		case o.placed > 0:
			q.editVerdict().MostPerNode[group] = o.placed
		default:
			q.exclude(group, node, "refused by Nomad's plan ("+o.cause+")")
		}
		if blamed++; blamed == mostProbes {
			break
		}
	}
	return blamed > 0, nil
}

// objections returns those of Nomad's plan, by group. Having to preempt in room that we take to be
// free is one.
func (q *inquiry) objections(ctx context.Context, plan jobspec.Plan) (map[int]objection, error) {
	raw, err := q.Job.Spec().Admit(plan)
	if err != nil {
		return nil, err
	}
	response, err := q.client.Plan(ctx, q.Job.Key, raw)
	if err != nil {
		return nil, err
	}
	objections := map[int]objection{}
	for i, group := range q.Job.Spec().Groups {
		switch failed := response.FailedTGAllocs[group.Name]; {
		case failed != nil && (q.freed == nil || !q.freed.explains(failed, len(plan.Groups[i].Nodes))):
			objections[i] = objection{plan.Groups[i].Count - 1 - failed.CoalescedFailures, failureCause(failed, q.freed == nil)}
		case failed == nil && q.freed == nil && preempts(response, group.Name):
			objections[i] = objection{0, "it would preempt other work"}
		}
	}
	return objections, nil
}

func preempts(response *api.JobPlanResponse, group string) bool {
	a := response.Annotations
	return a != nil && a.DesiredTGUpdates[group] != nil && a.DesiredTGUpdates[group].Preemptions > 0
}

// explains reports whether a group fails only for what is still held: each of the nodes that it is
// pinned to has passed Nomad's filters, or has been filtered for something that will pass.
func (f *freed) explains(failure *api.AllocationMetric, nodes int) bool {
	if len(failure.QuotaExhausted) > 0 {
		return f.quota
	}
	passed := failure.NodesEvaluated - failure.NodesFiltered
	for filter, count := range failure.ConstraintFiltered {
		// The filters for distinct nodes come last, and count the gang's own members.
		if strings.HasPrefix(filter, "distinct_") || f.explainsClaim(filter) {
			passed += count
		}
	}
	return passed >= nodes
}

func (f *freed) explainsClaim(filter string) bool {
	return slices.ContainsFunc(f.volumes, func(source string) bool {
		return filter == "missing compatible host volumes" || strings.HasPrefix(filter, "CSI volume "+source) && strings.Contains(filter, " claims")
	})
}

// failureCause leaves out the nodes that our own pins filter, and full ones unless they matter.
func failureCause(metric *api.AllocationMetric, withExhausted bool) string {
	var causes []string
	for dimension := range metric.DimensionExhausted {
		if withExhausted {
			causes = append(causes, "exhausted "+dimension)
		}
	}
	for filter := range metric.ConstraintFiltered {
		if !strings.HasPrefix(filter, "${node.unique.id}") && filter != "computed class ineligible" {
			causes = append(causes, filter)
		}
	}
	causes = append(causes, metric.QuotaExhausted...)
	if len(causes) == 0 {
		return "no node is feasible"
	}
	slices.Sort(causes)
	return fmt.Sprintf("%.200s", strings.Join(causes, ", "))
}
