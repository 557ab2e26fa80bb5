package loop

import (
	"context"
	"fmt"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad"
)

// Identify stores whose token it is, and returns its owner. Once it has returned, a job that is submitted with the
// token belongs to that owner, under this controller and any later one.
func (c *Controller) Identify(ctx context.Context, identity nomad.Identity) (record.Owner, error) {
	published, err := c.State(ctx)
	if err != nil {
		return record.Owner{}, err
	}
	directory, accessor := published.Directory, identity.Accessor
	if accessor != nomad.AnonymousAccessor {
		if err := c.jobs.tokens.AddUser(ctx, accessor, identity.Name, time.Now()); err != nil {
			return record.Owner{}, err
		}
	}
	directory.Tokens = c.jobs.tokens.Tokens()
	if directory.Tokens[accessor].Name != published.Directory.Tokens[accessor].Name {
		err = c.workers.ask(ctx, func(reply func(error)) {
			c.jobs.takeTokens()
			c.replyAfterCycle(reply, nil)
		})
	}
	return directory.OwnerOf(accessor), err
}

// takeTokens brings the directory up to date, and has the jobs looked at whose owners that may have changed.
func (t *jobTable) takeTokens() {
	before := t.Directory.Tokens
	t.Directory.Tokens = t.tokens.Tokens()
	renamed := func(accessor string) bool { return before[accessor].Name != t.Directory.Tokens[accessor].Name }
	for key, j := range t.Jobs {
		if j.Job != nil && renamed(j.Job.Accessor) || j.Record != nil && renamed(j.Record.Owner.User) {
			t.edit(key)
		}
	}
}

// loadDirectory asks Nomad about the client's own token, and loads the stored ones if it hasn't yet.
func (c *core) loadDirectory(ctx context.Context) (nomad.Identity, error) {
	self, err := c.client.Identity(ctx)
	if err != nil {
		return self, err
	}
	t := c.jobs
	if t.tokens == nil {
		if self.ACLs {
			if err := c.loadSlurmSecret(ctx); err != nil {
				return self, err
			}
		}
		tokens, unreadable, err := c.store.LoadTokens(ctx)
		if err != nil {
			return self, err
		}
		for _, u := range unreadable {
			c.log.Error("some tokens are known only by their accessors until they are used again", "error", u)
		}
		t.tokens, t.Directory.Tokens = tokens, tokens.Tokens()
	}
	t.changeAll = t.changeAll || t.Directory.ACLs != self.ACLs
	t.Directory.ACLs = self.ACLs
	return self, nil
}

// identifySelf is loadDirectory for a controller that leads. It stores its accessor before it registers any job, so that
// no later one takes its versions for a user's.
func (c *core) identifySelf(ctx context.Context) error {
	self, err := c.loadDirectory(ctx)
	if err != nil || self.Accessor == c.jobs.Directory.Controller {
		return err
	}
	if self.Accessor != "" {
		if err := c.jobs.tokens.AddController(ctx, self.Accessor, time.Now()); err != nil {
			return fmt.Errorf("store the accessor of the controller's token: %w", err)
		}
	}
	c.jobs.Directory.Controller, c.jobs.changeAll = self.Accessor, true
	return nil
}
