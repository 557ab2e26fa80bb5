package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// AnonymousAccessor is the accessor of callers without a token.
const AnonymousAccessor = "anonymous"

// ErrUnknownToken says that a secret is that of no valid token.
var ErrUnknownToken = errors.New("the token is unknown to Nomad, or has expired")

// Identity is what Nomad says of a token. It has no secret.
type Identity struct {
	// ACLs says that Nomad has them on. The rest is empty without them, and for a workload identity.
	ACLs     bool
	Accessor string
	// Name is "" if the token has none, or only the one that all users of its auth method have.
	Name string
}

// Identity returns that of the client's own token.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := (&api.QueryOptions{AuthToken: c.token, Headers: NoGzipHeaders()}).WithContext(ctx)
	token, _, err := c.api.ACLTokens().Self(options)
	switch {
	case SaysNoACLs(err), err == nil && token.AccessorID == jobspec.NoACLsAccessor:
		return Identity{}, nil
	case err == nil:
		name, err := personalName(c.api, token.Name, options)
		return Identity{ACLs: true, Accessor: token.AccessorID, Name: name}, err
	case HTTPStatus(err) == http.StatusForbidden:
		return Identity{}, fmt.Errorf("%w: %w", ErrUnknownToken, err)
	case !notFound(err) && !strings.Contains(err.Error(), "acl token lookup failed"):
		return Identity{}, fmt.Errorf("ask Nomad whose token it is: %w", err)
	}
	// This is the answer to a workload identity, with ACLs or without. Older versions also give it for an unknown token.
	switch _, _, err := c.api.ACLPolicies().List(options); {
	case SaysNoACLs(err):
		return Identity{}, nil
	case HTTPStatus(err) == 0 && err != nil:
		return Identity{}, fmt.Errorf("ask Nomad whether it has ACLs: %w", err)
	}
	if isWorkload := strings.Count(c.token, ".") == 2; isWorkload || c.token == "" {
		return Identity{ACLs: true}, nil
	}
	return Identity{}, ErrUnknownToken
}

// SaysNoACLs reports whether an error is Nomad's refusal of a request about ACLs while it has none.
func SaysNoACLs(err error) bool {
	return err != nil && strings.Contains(err.Error(), "ACL support disabled")
}

// personalName returns "" for the name that an auth method without a token_name_format gives all of its tokens.
func personalName(client *api.Client, name string, options *api.QueryOptions) (string, error) {
	if kind, _, _ := strings.Cut(name, "-"); kind != api.ACLAuthMethodTypeOIDC && kind != api.ACLAuthMethodTypeJWT {
		return name, nil
	}
	methods, _, err := client.ACLAuthMethods().List(options)
	if err != nil {
		return "", fmt.Errorf("list Nomad's auth methods: %w", err)
	}
	if slices.ContainsFunc(methods, func(m *api.ACLAuthMethodListStub) bool { return name == m.Type+"-"+m.Name }) {
		return "", nil
	}
	return name, nil
}
