package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// openGates gives the gates of some groups their rosters.
func (c *Controller) openGates(ctx context.Context, g *gang, rosters map[string]string) error {
	if len(rosters) == 0 {
		return nil
	}
	if err := c.writeGates(ctx, g, slices.Collect(maps.Keys(rosters)), rosters); err != nil {
		return err
	}
	return each(ctx, g.Members(), func(ctx context.Context, m life.Member) error {
		roster := rosters[m.Group]
		if roster == "" || m.Alloc == nil || m.Alloc.Tasks[names.GateTask].Ended || jobspec.GateHasVariable(g.key.ID, m.Group) {
			return nil
		}
		return c.sendRoster(ctx, m.Alloc, roster)
	})
}

// sendRoster opens a gate that has no variable.
func (c *Controller) sendRoster(ctx context.Context, alloc *nomad.Alloc, roster string) error {
	offer := c.client.Signal(ctx, alloc.Job.Namespace, alloc.ID, names.GateTask, gate.KeySignal)
	sealed, err := gate.Seal(roster, fmt.Sprint(offer))
	if err == nil {
		err = c.client.Signal(ctx, alloc.Job.Namespace, alloc.ID, names.GateTask, gate.RosterSignal+sealed)
	}
	if err != nil {
		// The error of a signal repeats it, and this one is long.
		return fmt.Errorf("open the gate of allocation %.8s: %s", alloc.ID, strings.ReplaceAll(err.Error(), gate.RosterSignal+sealed, "the roster"))
	}
	return nil
}

// writeGates gives each group's gate its roster, and deletes it where there is none. Every write
// is checked against a read, so that a deposed leader's can't replace a later one.
func (c *Controller) writeGates(ctx context.Context, g *gang, groups []string, rosters map[string]string) error {
	return each(ctx, groups, func(ctx context.Context, group string) error {
		if !jobspec.GateHasVariable(g.key.ID, group) {
			return nil
		}
		v := nomad.Variable{Namespace: g.key.Namespace, Path: jobspec.GatePath(g.key.ID, group), Item: gate.RosterItem}
		stored, index, err := c.client.Read(ctx, v)
		roster := rosters[group]
		if err != nil || stored == roster {
			return err
		}
		if index != 0 {
			// It may be of a later attempt, which only the current record can tell.
			if r, err := c.store.Load(ctx, g.key); err != nil || r == nil || r.Index != g.Record.Index {
				return errors.Join(err, nomad.ErrConflict)
			}
		}
		if roster == "" {
			return c.client.Delete(ctx, v, index)
		}
		_, err = c.client.Write(ctx, v, roster, index)
		return err
	})
}

// sweepGates deletes the gate variables of no current attempt. A write that arrives late, as from
// a leader that was paused, can leave one.
func (c *Controller) sweepGates(ctx context.Context) error {
	listed, err := c.client.Variables(ctx, api.AllNamespacesNamespace, "nomad/jobs/")
	if err != nil {
		return err
	}
	return each(ctx, listed, func(ctx context.Context, v api.VariableMetadata) error {
		key, isGate := jobspec.GateOwner(v.Namespace, v.Path)
		if !isGate || c.unreadableRecord(key) != "" {
			return nil
		}
		if g := c.gangs[key]; g != nil && g.mayHaveGates() {
			return nil
		}
		return c.client.Delete(ctx, nomad.Variable{Namespace: v.Namespace, Path: v.Path}, v.ModifyIndex)
	})
}

func (g *gang) mayHaveGates() bool {
	return g.trouble != nil || g.Record != nil && g.Record.Current.Gated
}
