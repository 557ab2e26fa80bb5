package loop

import (
	"context"
	"errors"
	"maps"
	"slices"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// admit returns the task that starts a gang or adds members to it, or none if that must wait
// for Nomad's next event.
func (c *Controller) admit(air *airspace, g *gang, members []sched.Member) []task {
	growing := g.Phase() == record.Running
	if growing {
		// One group at a time needs no stages.
		first := members[0].Group
		members = slices.DeleteFunc(slices.Clone(members), func(m sched.Member) bool { return m.Group != first })
	}
	// Nomad may still be placing an earlier version.
	if !g.Settled && g.Job.Version > 0 {
		return nil
	}
	d, cluster := g.description, c.cluster
	pins := air.enter(members, d)
	if pins == nil {
		return nil
	}
	return []task{{g, func(ctx context.Context) error {
		plans, err := c.plans(ctx, g, pins, members)
		if err != nil {
			return err
		}
		if growing {
			err = c.act(ctx, g, g.Grow(plans[len(plans)-1]))
		} else {
			if agrees, err := c.nomadAgrees(ctx, g, plans, members); !agrees {
				return err
			}
			err = c.act(ctx, g, g.Admit(plans[0], d.gang.Queue))
			g.Stages = plans[1:]
			g.noteAdmission(err)
		}
		g.flight = &flight{cluster: cluster, members: members, loose: pins.NeedsNodesToItself()}
		return err
	}}}
}

// plans returns a plan for each stage.
func (c *Controller) plans(ctx context.Context, g *gang, pins *pin.Pins, members []sched.Member) ([]jobspec.Plan, error) {
	free, taken := map[string][]string{}, map[string][]string{}
	for _, node := range pins.SliceNodes {
		freeOnNode, takenOnNode, err := c.client.Slices(ctx, c.cluster.Nodes[node].ID)
		if err != nil {
			return nil, err
		}
		maps.Copy(free, freeOnNode)
		maps.Copy(taken, takenOnNode)
	}
	if err := pins.UseSlices(free, taken); err != nil {
		return nil, err
	}
	return c.stagePlans(g, pins, members), nil
}

func (c *Controller) stagePlans(g *gang, pins *pin.Pins, members []sched.Member) []jobspec.Plan {
	plan := g.NewPlan()
	plan.Policy, plan.Address = c.scheduler.Policy(), c.cluster.Nodes[members[0].Node].Meta[names.NodeMetaAddress]
	plan.OldDrivers = slices.ContainsFunc(members, func(m sched.Member) bool {
		return c.cluster.Nodes[m.Node].Attributes[names.NodeAttrSignals] != "true"
	})
	attributes := make([]map[string]string, len(members))
	for i, m := range members {
		attributes[i] = c.cluster.Nodes[m.Node].Attributes
	}
	plan.TaskAPI = !slices.ContainsFunc(attributes, func(node map[string]string) bool { return node[names.NodeAttrTaskAPI] != "true" })
	plan.RDMA = jobspec.CommonRDMA(attributes)
	var plans []jobspec.Plan
	for _, plan.Groups = range pins.Stages {
		plans = append(plans, plan)
	}
	return plans
}

// nomadAgrees asks Nomad about a gang that needs what we don't model, or that Nomad didn't take or
// didn't place the last time.
func (c *Controller) nomadAgrees(ctx context.Context, g *gang, plans []jobspec.Plan, members []sched.Member) (bool, error) {
	q := &inquiry{Controller: c, gang: g, plan: plans[len(plans)-1], members: members, staged: len(plans) > 1}
	var agrees bool
	var err error
	switch {
	case g.refusal != nil && g.refusal.suspect:
		agrees, err = q.accepts(ctx)
	case g.description.demand.NeedsNomadPlan || g.Record != nil && g.Record.Current.Cause == record.PlacementFailed:
		agrees, err = q.places(ctx)
	default:
		return true, nil
	}
	if !agrees && err == nil && c.hadRoomMade(g, members) {
		g.notes().inVain = true
	}
	return agrees, err
}

// hadRoomMade reports whether some members are on nodes where others were stopped for the gang.
func (c *Controller) hadRoomMade(g *gang, members []sched.Member) bool {
	id := g.description.gang.ID
	return slices.Contains(c.snapshot.Promised, id) && slices.ContainsFunc(c.snapshot.Reservations, func(r sched.Reservation) bool {
		return r.Gang == id && slices.ContainsFunc(r.Members, func(reserved sched.Member) bool {
			return slices.ContainsFunc(members, func(m sched.Member) bool { return m.Node == reserved.Node })
		})
	})
}

// noteAdmission forgets what Nomad had against a gang, unless the admission failed.
func (g *gang) noteAdmission(err error) {
	switch {
	case err == nil:
		g.refusal = nil
	case !errors.Is(err, nomad.ErrConflict):
		g.notes().suspect = true
	}
}
