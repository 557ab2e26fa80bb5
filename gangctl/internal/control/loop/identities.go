package loop

import (
	"context"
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
			c.jobs.takeToken(accessor)
			c.replyAfterCycle(reply, nil)
		})
	}
	return directory.OwnerOf(accessor), err
}

// takeToken brings the directory up to date, and has the jobs looked at whose owner a token may have changed.
func (t *jobTable) takeToken(accessor string) {
	t.Directory.Tokens = t.tokens.Tokens()
	for key, j := range t.Jobs {
		if j.Job != nil && j.Job.Accessor == accessor || j.Record != nil && j.Record.Owner.User == accessor {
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

// identifySelf is loadDirectory for a controller that leads. It stores its accessor, so that no later one takes its
// versions of a job for a user's.
func (c *core) identifySelf(ctx context.Context) error {
	self, err := c.loadDirectory(ctx)
	if err != nil || self.Accessor == c.jobs.Directory.Controller {
		return err
	}
	c.jobs.Directory.Controller, c.jobs.changeAll = self.Accessor, true
	if self.Accessor == "" {
		return nil
	}
	tokens := c.jobs.tokens
	c.workers.start(func(ctx context.Context) func() {
		c.retryUntilDone(ctx, "store the controller's accessor", func(ctx context.Context) error {
			return tokens.AddController(ctx, self.Accessor, time.Now())
		})
		return func() {}
	})
	return nil
}
