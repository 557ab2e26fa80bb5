//go:build long

package leader

import (
	"context"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/gangctl/internal/report"
)

func TestAnEarlyLossOfTheLockEndsOnlyOneTerm(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 0), NoController: true})
	// This lock runs out after 20 s and is released in its delay, at whose end Nomad frees the next.
	lock := &api.Variable{Namespace: api.DefaultNamespace, Path: report.LeaderVariable, Lock: &api.VariableLock{TTL: lockTTL, LockDelay: "15s"}}
	lock, _, err := c.API.Variables().AcquireLock(lock, nil)
	require.NoError(t, err)
	time.Sleep(25 * time.Second)
	_, _, err = c.API.Variables().ReleaseLock(lock, nil)
	require.NoError(t, err)

	candidate := Candidate{API: c.API, Namespace: api.DefaultNamespace, Address: "a", Log: hclog.NewNullLogger()}
	lead := func() error {
		term, err := candidate.Campaign(t.Context())
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		term.KeepRenewing(ctx)
		return term.Check()
	}
	require.Error(t, lead(), "Nomad should have freed the first term's lock")
	require.NoError(t, lead(), "the first term's timer ended the second")
}
