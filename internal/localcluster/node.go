package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// Node is a Nomad client.
type Node struct {
	*Process
	// ID is Nomad's ID of the node, known once it has been ready.
	ID string
	// Address is the URL of its API, and IP the loopback address of the members on it.
	Address, IP string
	// Dir holds agent.hcl, extra.hcl, plugins/, data/ and alloc/.
	Dir string

	cluster *Cluster
	spec    NodeSpec
	ports   portBlock
}

// StartNode starts one more client, and doesn't wait for it to be ready.
func (c *Cluster) StartNode(spec NodeSpec) (*Node, error) {
	ports, err := c.claimPorts()
	if err != nil {
		return nil, err
	}
	number := len(c.Nodes) + 1
	name := fmt.Sprintf("node-%d", number)
	var env []string
	if programs := c.config.Programs; filepath.Dir(programs.Gangctl) != filepath.Dir(programs.DriverPlugin) {
		// The driver gives its tasks the gangctl that is beside it, or else the one on this PATH.
		env = []string{"PATH=" + os.Getenv("PATH") + ":" + filepath.Dir(programs.Gangctl)}
	}
	node := &Node{
		Process: c.newProcess(name, nil, append(env, spec.Env...)),
		Address: c.agentURL(ports),
		IP:      fmt.Sprintf("127.0.0.%d", number+1),
		Dir:     c.statePath(name),
		cluster: c,
		ports:   ports,
	}
	c.Nodes = append(c.Nodes, node)
	if err := node.Configure(spec); err != nil {
		return nil, err
	}
	return node, node.Start()
}

// Configure writes the config and the plugin folder that the next Start uses. It ignores spec.Env.
func (n *Node) Configure(spec NodeSpec) error {
	n.spec = n.withDefaults(spec)
	config := agentConfig{Name: n.Name, Ports: n.ports, Node: &n.spec}
	for _, server := range n.cluster.Servers {
		config.Peers = append(config.Peers, server.RPC)
	}
	args, err := n.cluster.writeAgentConfig(config, spec.AgentConfig)
	if err != nil {
		return err
	}
	n.Args = slices.Concat(spec.Wrapper, args)
	return n.linkPlugins()
}

func (n *Node) withDefaults(spec NodeSpec) NodeSpec {
	spec.GPUModel = cmp.Or(spec.GPUModel, "H100")
	spec.GPUMemory = cmp.Or(spec.GPUMemory, "80GiB")
	spec.CPUMHz = cmp.Or(spec.CPUMHz, 128_000)
	if !spec.Real {
		spec.MemoryMB = cmp.Or(spec.MemoryMB, 512<<10)
	}
	spec.DiskMB = cmp.Or(spec.DiskMB, 1<<20)
	spec.Datacenter = cmp.Or(spec.Datacenter, "dc1")
	spec.Isolation = cmp.Or(spec.Isolation, "none")
	meta := map[string]string{names.NodeMetaAddress: n.IP}
	if !spec.Real {
		// Like its MHz and its memory, a simulated node's CPUs are not the machine's.
		meta[names.NodeMetaCPUs] = "32"
	}
	maps.Copy(meta, spec.Meta)
	spec.Meta = meta
	if spec.Drivers = slices.Clone(spec.Drivers); spec.Confined {
		spec.DriverConfig += "\n" + ListSetting("hide_paths", []string{n.cluster.envFile(), n.cluster.statePath(), n.cluster.LogDir()})
	} else {
		spec.Drivers = append(spec.Drivers, "raw_exec")
	}
	spec.Plugins = slices.Clone(spec.Plugins)
	programs := n.cluster.config.Programs
	if !spec.NoDriver {
		spec.Drivers = append(spec.Drivers, names.Driver)
		spec.Plugins = append(spec.Plugins, programs.DriverPlugin)
	}
	if spec.GPUs > 0 || spec.DeviceConfig != "" {
		spec.Plugins = append(spec.Plugins, programs.DevicePlugin)
	}
	return spec
}

func (n *Node) linkPlugins() error {
	dir := filepath.Join(n.Dir, "plugins")
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	for _, plugin := range n.spec.Plugins {
		if err := os.Symlink(plugin, filepath.Join(dir, filepath.Base(plugin))); err != nil {
			return err
		}
	}
	return nil
}

// IsolationError says that the driver can't isolate tasks as well as a node's spec asks.
type IsolationError struct{ Cause string }

func (e *IsolationError) Error() string { return e.Cause }

// WaitReady waits until the client answers, and the servers know it as ready, with its
// drivers and its simulated or real GPUs, healthy or not.
func (n *Node) WaitReady(ctx context.Context) error {
	// Only a new node's refusal ends the wait. What the servers know of another may be from its last run.
	isNew := n.ID == ""
	config := n.cluster.APIConfig()
	config.Address = n.Address
	client, err := api.NewClient(config)
	if err != nil {
		return fmt.Errorf("set up the connection to %s: %w", n.Name, err)
	}
	defer client.Close()
	var refusal error
	err = n.waitUntil(ctx, func(ctx context.Context) error {
		var self api.AgentSelf
		if _, err := client.Raw().Query("/v1/agent/self", &self, query(ctx)); err != nil {
			return err
		}
		n.ID = self.Stats["client"]["node_id"]
		node, _, err := client.Nodes().Info(n.ID, query(ctx))
		if err != nil {
			return err
		}
		if driver := node.Drivers[names.Driver]; isNew && n.spec.Confined && driver != nil && driver.Detected && !driver.Healthy {
			// What follows the cause is advice on the plugin's config, which our callers' users don't write.
			cause, _, _ := strings.Cut(driver.HealthDescription, "; to run")
			refusal = &IsolationError{Cause: cause}
			return nil
		}
		return n.lacks(node)
	})
	return cmp.Or(err, refusal)
}

func (n *Node) lacks(node *api.Node) error {
	if node.Status != api.NodeStatusReady {
		return fmt.Errorf("it is %s", node.Status)
	}
	if driver := node.Drivers[names.Driver]; !n.spec.NoDriver && (driver == nil || !driver.Healthy) {
		return fmt.Errorf("the driver %s is not healthy: %+v", names.Driver, driver)
	}
	gpus := 0
	for _, group := range node.NodeResources.Devices {
		if names.SliceMilli(group.Type) > 0 {
			gpus++
		}
	}
	if n.spec.Real && gpus == 0 {
		return errors.New("it offers no GPU")
	}
	// A plugin that is configured further may hide some GPUs, but it reports the rest together.
	if tuned := n.spec.DeviceConfig+n.spec.SimulateConfig != ""; gpus < n.spec.GPUs && (gpus == 0 || !tuned) {
		return fmt.Errorf("it offers %d of %d GPUs", gpus, n.spec.GPUs)
	}
	return nil
}
