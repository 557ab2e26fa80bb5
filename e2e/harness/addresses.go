package harness

import (
	"cmp"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/internal/localcluster"
)

// With Options.Proxy, a cluster's commands go to the proxy of its first running controller, and its API to Nomad itself.

// Direct returns the same cluster, with commands going to Nomad itself.
func (c *Cluster) Direct() *Cluster { return c.WithEnv("NOMAD_ADDR=" + c.Servers[0].Address) }

// Through returns the same cluster, with commands and ProxyAPI going to a controller's proxy.
func (c *Cluster) Through(controller *localcluster.Controller) *Cluster {
	c.t.Helper()
	require.NotEmpty(c.t, controller.ProxyAddress, "%s has no proxy: set Options.Proxy", controller.Name)
	view := c.WithEnv("NOMAD_ADDR=" + controller.ProxyAddress)
	view.through = controller
	return view
}

// ProxyAPI returns a new client with every right, which talks to this view's proxy in this view's namespace.
func (c *Cluster) ProxyAPI() *api.Client {
	c.t.Helper()
	controller := cmp.Or(c.through, c.RunningController())
	require.NotNil(c.t, controller, "no controller is running")
	require.NotEmpty(c.t, controller.ProxyAddress, "%s has no proxy: set Options.Proxy", controller.Name)
	config := c.APIConfig()
	config.Address, config.Namespace = controller.ProxyAddress, c.namespace
	client, err := api.NewClient(config)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}
