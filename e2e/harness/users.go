package harness

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// User returns the same cluster, whose commands run with a new token of that name. The token has these
// capabilities in the view's namespace, and no other right. With none given, it has those for daily work.
// Calling it again gives the same person another token.
func (c *Cluster) User(name string, capabilities ...string) *Cluster {
	c.t.Helper()
	if len(capabilities) == 0 {
		capabilities = []string{"list-jobs", "parse-job", "read-job", "submit-job", "dispatch-job", "read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"}
	}
	return c.UserWithRules(name, fmt.Sprintf(`namespace %q { capabilities = ["%s"] }`, c.namespace, strings.Join(capabilities, `", "`)))
}

// UserWithRules is User for the text of an ACL policy.
func (c *Cluster) UserWithRules(name, rules string) *Cluster {
	c.t.Helper()
	policy := "user-" + rand.Text()
	_, err := c.API.ACLPolicies().Upsert(&api.ACLPolicy{Name: policy, Rules: rules}, nil)
	require.NoError(c.t, err)
	token, _, err := c.API.ACLTokens().Create(&api.ACLToken{Name: name, Type: "client", Policies: []string{policy}}, nil)
	require.NoError(c.t, err)
	return c.WithEnv("NOMAD_TOKEN=" + token.SecretID)
}

// OwnToken returns the token with which this view's commands run.
func (c *Cluster) OwnToken() string {
	token := c.APIConfig().SecretID
	for _, entry := range c.env {
		if value, found := strings.CutPrefix(entry, "NOMAD_TOKEN="); found {
			token = value
		}
	}
	return token
}
