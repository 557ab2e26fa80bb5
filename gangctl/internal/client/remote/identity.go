package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Identity returns who the controller takes the user to be, and so makes the user's token known to it.
// It asks only once, unless that fails.
func (c *Client) Identity(ctx context.Context) (report.Identity, error) {
	if c.identity == nil {
		var identity report.Identity
		if err := c.call(ctx, http.MethodPost, report.RouteIdentity, nil, &identity); err != nil {
			if errors.Is(err, ErrOldController) {
				err = ErrOldController // The answer's own text blames the address.
			}
			return identity, fmt.Errorf("ask the controller who you are: %w", err)
		}
		c.identity = &identity
	}
	return *c.identity, nil
}

// Caller is the names under which the user owns jobs.
type Caller []string

func (c Caller) isKnown() bool { return len(c) > 0 && c[0] != "" }

// Owns reports whether a job is the caller's. A job whose owner is unknown is nobody's.
func (c Caller) Owns(job *report.Job) bool { return job.User != "" && slices.Contains(c, job.User) }

// Caller returns the user's names. If no controller answers, they are those that a controller gives by
// default. The error is ErrOldController if the controller knows no owners.
func (c *Client) Caller(ctx context.Context) (Caller, error) {
	if !c.toldOffline {
		if identity, err := c.Identity(ctx); !errors.Is(err, ErrNoController) {
			// A job shows as its token's accessor until the controller has seen that token, which may be only now.
			return Caller{identity.User, identity.Accessor}, err
		}
	}
	token, err := c.OwnToken(ctx)
	switch {
	case err != nil:
		return nil, err
	case token == nil:
		return Caller{c.login}, nil
	}
	return Caller{token.Name, token.AccessorID}, nil
}

// OwnToken describes the user's token. It returns nil if Nomad has no ACLs.
func (c *Client) OwnToken(ctx context.Context) (*api.ACLToken, error) {
	token, _, err := c.Nomad.API().ACLTokens().Self(new(api.QueryOptions).WithContext(ctx))
	var refusal api.UnexpectedResponseError
	switch {
	// Older versions of Nomad refuse the request, and newer ones make a token up.
	case errors.As(err, &refusal) && refusal.Body() == "ACL support disabled", err == nil && token.AccessorID == jobspec.NoACLsAccessor:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("ask Nomad about your token: %w", err)
	}
	return token, nil
}

// Login returns the user's login name, or "".
func (c *Client) Login() string { return c.login }
