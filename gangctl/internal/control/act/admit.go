package act

import (
	"context"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Proposal is where the scheduler would put a gang's members, or those that a running gang is to gain.
type Proposal struct {
	// Job has the description whose cluster the members refer to.
	Job     *state.Job
	Members []sched.Member
	// Pins belongs to the call that is given the proposal.
	Pins *pin.Pins
	// Policy is the name of the placement policy.
	Policy string
}

// Admission is what came of a proposal.
type Admission struct {
	Result
	// Verdict is set if Nomad has objected. Nothing was written then.
	Verdict *state.Verdict
	// Tried says that the admission was written, or that this was tried. Stages has the plans that are
	// still to be registered after it.
	Tried  bool
	Stages []jobspec.Plan
}

// Admit starts a waiting gang, or adds members to a running one.
func (a *Actor) Admit(ctx context.Context, p Proposal) Admission {
	var admission Admission
	c := a.begin(p.Job)
	admission.Result = c.end(a.admissionTurns.take(ctx, func() error {
		if err := c.pinSlices(ctx, p); err != nil {
			return err
		}
		plans := p.plans()
		if p.Job.Phase() == record.Running {
			admission.Tried, c.gang.Now = true, time.Now()
			return c.write(ctx, c.gang.Grow(plans[len(plans)-1]))
		}
		q := a.newInquiry(p, plans)
		q.planMayErr = len(plans) > 1 || p.Pins.LeftToChance
		if agrees, err := q.beforeAdmission(ctx); !agrees {
			admission.Verdict = q.verdict
			return err
		}
		// The start timeout counts from here, however long the turn has taken to come.
		admission.Tried, admission.Stages, c.gang.Now = true, plans[1:], time.Now()
		action := c.gang.Admit(plans[0], p.Job.Description.Gang.Queue)
		action.Save.Current.QueueWalltime = p.Job.Description.QueueWalltime
		return c.write(ctx, action)
	}))
	return admission
}

// pinSlices reads the slices of the nodes on which the pins must name some.
func (c *call) pinSlices(ctx context.Context, p Proposal) error {
	free, taken := map[string][]string{}, map[string][]string{}
	for _, node := range p.Pins.SliceNodes {
		freeOnNode, takenOnNode, err := c.client.Slices(ctx, p.node(node).ID)
		if err != nil {
			return err
		}
		maps.Copy(free, freeOnNode)
		maps.Copy(taken, takenOnNode)
	}
	return p.Pins.UseSlices(free, taken)
}

func (p Proposal) node(index int) *nomad.Node { return p.Job.Description.Cluster.Nodes[index] }

// plans returns one for each stage.
func (p Proposal) plans() []jobspec.Plan {
	plan := p.Job.NewPlan()
	plan.Policy, plan.Address = p.Policy, p.node(p.Members[0].Node).Meta[names.NodeMetaAddress]
	attributes := make([]map[string]string, len(p.Members))
	for i, m := range p.Members {
		attributes[i] = p.node(m.Node).Attributes
	}
	someNodeLacks := func(attribute string) bool {
		return slices.ContainsFunc(attributes, func(node map[string]string) bool { return node[attribute] != "true" })
	}
	plan.OldDrivers = someNodeLacks(names.NodeAttrSignals)
	plan.TaskAPI = !someNodeLacks(names.NodeAttrTaskAPI)
	plan.RDMA = jobspec.CommonRDMA(attributes)
	plan.RunAs = p.Job.Description.UnixUser.RunAs
	var plans []jobspec.Plan
	for _, plan.Groups = range p.Pins.Stages {
		plans = append(plans, plan)
	}
	return plans
}

// beforeAdmission asks Nomad about a gang that needs what the fit check doesn't know, or that Nomad didn't
// take or didn't place the last time.
func (q *inquiry) beforeAdmission(ctx context.Context) (bool, error) {
	switch j := q.Job; {
	case j.Vetting.AdmissionFailed:
		return q.accepts(ctx)
	case j.Description.Demand.NeedsNomadPlan || j.Record != nil && j.Record.Current.Cause == record.PlacementFailed:
		return q.places(ctx)
	}
	return true, nil
}
