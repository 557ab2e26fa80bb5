package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/server/webhooks"
)

// agentWithConfigFile returns an agent that started with the default config, and whose file now has a text.
func agentWithConfigFile(t *testing.T, text string) *agent {
	a := &agent{configFile: filepath.Join(t.TempDir(), "c.hcl"), log: hclog.NewNullLogger()}
	a.config.Store(config.Default())
	a.namespace, a.observers.Notifier = a.config.Load().StateNamespace, webhooks.New(a.log)
	require.NoError(t, os.WriteFile(a.configFile, []byte("max_waiting = 7\n"+text), 0o600))
	return a
}

func TestAReloadThatCannotTakeEffectChangesNothing(t *testing.T) {
	for text, want := range map[string]string{
		`bind = "127.0.0.1:1"`:           "only with a restart",
		`state_namespace = "ops"`:        "only with a restart",
		`data_dir = "other"`:             "only with a restart",
		`history { enabled = false }`:    "only with a restart",
		`log_json = true`:                "only with a restart",
		`proxy { bind = "127.0.0.1:1" }`: "only with a restart",
		`log_level = "loud"`:             "c.hcl:2: log_level",
	} {
		a := agentWithConfigFile(t, text)
		assert.ErrorContains(t, a.reload(), want)
		assert.Equal(t, config.Default(), a.config.Load())
	}
}

func TestAReloadAtTheEndOfATermHoldsForTheNext(t *testing.T) {
	a := agentWithConfigFile(t, "")
	c, err := loop.New(a.config.Load(), nil, a.log, nil)
	require.NoError(t, err)
	term, end := context.WithCancel(t.Context())
	a.term = term
	a.leading.Store(c)
	end()
	require.NoError(t, a.reload())
	require.Equal(t, 7, a.config.Load().MaxWaiting)
}

func TestTheAddressThatOthersAreGiven(t *testing.T) {
	for _, advertise := range []string{"", "https://caravan.example:4656/prefix"} {
		listener, address, err := ListenOptions{Bind: "127.0.0.1:0", Advertise: advertise}.open()
		require.NoError(t, err)
		assert.Equal(t, cmp.Or(advertise, "http://"+listener.Addr().String()), address)
		require.NoError(t, listener.Close())
	}
}

func TestBadListenFlagsAreNamed(t *testing.T) {
	for flags, want := range map[ListenOptions]string{
		{Advertise: "caravan.example:4656"}: "-advertise",
		{Advertise: "10.0.0.1:4656"}:        "-advertise",
		{ClientCA: "ca.pem"}:                "needs both -http-cert and -http-key",
		{Cert: "no.pem", Key: "no-key.pem"}: "-http-cert no.pem",
	} {
		flags.Bind = "127.0.0.1:0"
		_, _, err := flags.open()
		assert.ErrorContains(t, err, want)
	}
}
