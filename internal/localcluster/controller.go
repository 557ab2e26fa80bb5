package localcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
)

// Controller is a `gangctl agent`.
type Controller struct {
	*Process
	// Address is the URL at which it serves HTTP.
	Address string
	// ProxyAddress is the URL of its proxy, or "" without Config.Proxy.
	ProxyAddress string
	// DataDir is its own data folder, unless its config names another.
	DataDir string

	// lastBind is the host and port that it listens on last as it starts.
	lastBind string
	cluster  *Cluster
}

// AddController starts one more controller, and waits until it listens.
func (c *Cluster) AddController(ctx context.Context, spec ControllerSpec) (*Controller, error) {
	ports, err := c.claimPorts()
	if err != nil {
		return nil, err
	}
	name, bind := fmt.Sprintf("controller-%d", len(c.Controllers)+1), loopback(ports.HTTP())
	if spec.Config != "" {
		spec.ConfigFile = c.statePath(name + ".hcl")
		if err := os.WriteFile(spec.ConfigFile, []byte(spec.Config), 0o644); err != nil {
			return nil, err
		}
	}
	args := []string{c.config.Programs.Gangctl, "agent", "-bind", bind}
	if spec.ConfigFile != "" {
		args = append(args, "-config", spec.ConfigFile)
	}
	controller := &Controller{Address: "http://" + bind, DataDir: c.statePath(name), lastBind: bind, cluster: c}
	if c.config.Proxy {
		controller.lastBind = loopback(ports.Proxy())
		controller.Address, controller.ProxyAddress = c.url(ports.HTTP()), c.url(ports.Proxy())
		args = append(args, "-proxy-bind", controller.lastBind)
	}
	if c.config.Proxy && c.config.TLS {
		// Flags leave the config file's only proxy block to the caller.
		files := c.tlsFiles("server")
		args = append(args, "-http-cert", files.Cert, "-http-key", files.Key)
	}
	// A variable, unlike a flag, also suits the programs of an earlier release.
	env := append(c.nomadEnv(c.Servers[0].Address, c.ControllerToken), DataDirKey+"="+controller.DataDir)
	controller.Process = c.newProcess(name, slices.Concat(args, spec.Args), slices.Concat(env, spec.Env))
	c.Controllers = append(c.Controllers, controller)
	if err := controller.Start(); err != nil {
		return nil, err
	}
	return controller, controller.WaitReady(ctx)
}

// RunningController returns the first controller that is running, or nil.
func (c *Cluster) RunningController() *Controller {
	for _, controller := range c.Controllers {
		if controller.Running() {
			return controller
		}
	}
	return nil
}

// WaitReady waits until the controller listens, and its proxy too.
func (c *Controller) WaitReady(ctx context.Context) error {
	return c.waitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.lastBind)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// waitLeading waits until the controller leads, and has read Nomad's state.
func (c *Controller) waitLeading(ctx context.Context) error {
	client, err := c.cluster.HTTPClient()
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	return c.waitUntil(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Address+"/v1/health", nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var health struct{ OK, Leader bool }
		if err = json.NewDecoder(response.Body).Decode(&health); err == nil && (!health.OK || !health.Leader) {
			err = errors.New("it doesn't lead")
		}
		return err
	})
}
