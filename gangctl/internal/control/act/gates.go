package act

import (
	"context"
	"errors"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// writeGates gives each group's gate variable its roster, and deletes it where there is none. Every write
// is checked against a read, so that a deposed leader's can't replace a later one.
func (c *call) writeGates(ctx context.Context, groups []string, rosters map[string]string) error {
	return forEach(ctx, c.spareTurns, groups, func(ctx context.Context, group string) error {
		if !jobspec.GateHasVariable(c.key.ID, group) {
			return nil
		}
		v := nomad.Variable{Namespace: c.key.Namespace, Path: jobspec.GatePath(c.key.ID, group), Item: gate.RosterItem}
		stored, index, err := c.client.ReadVariable(ctx, v)
		roster := rosters[group]
		if err != nil || stored == roster {
			return err
		}
		if index != 0 {
			// It may be of a later attempt, which only the current record can tell.
			if r, err := c.store.Load(ctx, c.key); err != nil || r == nil || r.Index != c.gang.Record.Index {
				return errors.Join(err, nomad.ErrConflict)
			}
		}
		if roster == "" {
			return c.client.DeleteVariable(ctx, v, index)
		}
		_, err = c.client.WriteVariable(ctx, v, roster, index)
		return err
	})
}
