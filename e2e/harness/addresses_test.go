package harness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestViewsChooseBetweenNomadAndTheProxies(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Proxy: true, TLS: true, ACL: true, Controller: harness.ControllerSpec{Config: `proxy { jobs = "keys" }`}})
	first, second, nomad := c.Controller(), c.AddController(harness.ControllerSpec{}), c.Servers[0].Address
	check := func(view *harness.Cluster, want string) {
		assert.Equal(t, want+"\n"+nomad+"\n", view.Must(view.Command("printenv", "NOMAD_ADDR", "CARAVAN_NOMAD_ADDR")))
		assert.Contains(t, view.Nomad("namespace", "list"), "default")
	}
	check(c, first.ProxyAddress)
	check(c.Direct(), nomad)
	check(c.Through(second), second.ProxyAddress)
	assert.Empty(t, c.Statuses())
	assert.Equal(t, second.ProxyAddress, c.Through(second).ProxyAPI().Address())
	_, _, err := c.ProxyAPI().Jobs().List(nil)
	require.NoError(t, err)
	harness.Stop(first)
	check(c, second.ProxyAddress)
}
