package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"caravan/internal/names"
)

// node is what the checks need of a ready client.
type node struct {
	name       string
	attributes map[string]string
	// driver is nil if Nomad has not loaded ours.
	driver *api.DriverInfo
	// otherDrivers names the others that can run tasks, in order.
	otherDrivers []string
	gpus         []gpu
	// nvidiaPluginGPUs has the UUIDs that NVIDIA's plugin offers.
	nvidiaPluginGPUs []string
	// config is read only where a plugin seems to be missing, and is nil if the client won't tell.
	config *agentConfig
}

type gpu struct {
	uuid, version        string
	simulated, exclusive bool
	// nvlinkDomain is set where NVLink reaches other machines.
	nvlinkDomain string
	// fault is empty for a healthy GPU.
	fault string
}

type agentConfig struct {
	PluginDir string
	Plugins   []struct{ Name string }
	Client    struct{ Options map[string]string }
}

func (e *checker) readNodes(ctx context.Context) ([]node, bool) {
	const check = "nodes"
	var stubs []*api.NodeListStub
	if err := get(ctx, e.nomad, "", "/v1/nodes", &stubs); err != nil {
		e.add(levelError, check, fmt.Sprintf("The nodes can't be listed, so none was checked: %v.", err), "Use a token with node read.")
		return nil, false
	}
	slices.SortFunc(stubs, func(a, b *api.NodeListStub) int { return strings.Compare(a.Name, b.Name) })
	read, errs := make([]node, len(stubs)), make([]error, len(stubs))
	var group errgroup.Group
	group.SetLimit(16)
	for i, stub := range stubs {
		if stub.Status == api.NodeStatusReady {
			group.Go(func() error { read[i], errs[i] = e.readNode(ctx, stub.ID); return nil })
		}
	}
	_ = group.Wait() // Each node's error is reported below.
	var nodes []node
	for i, stub := range stubs {
		switch {
		case stub.Status != api.NodeStatusReady:
			e.add(levelWarning, check, "The node is "+stub.Status+", and was not checked.",
				`Start its Nomad client, or forget a node that is gone with "nomad system gc".`, stub.Name)
		case errs[i] != nil:
			e.add(levelWarning, check, fmt.Sprintf("The node can't be read: %v.", errs[i]), "Run this again when Nomad is well.", stub.Name)
		default:
			nodes = append(nodes, read[i])
		}
	}
	if len(nodes) == 0 {
		e.add(levelError, check, "No node is ready.", "Start a Nomad client with both plugins, as docs/install.md says.")
	}
	return nodes, len(nodes) > 0
}

func (e *checker) readNode(ctx context.Context, id string) (node, error) {
	var full api.Node
	if err := get(ctx, e.nomad, "", "/v1/node/"+id, &full); err != nil {
		return node{}, err
	}
	n := summarise(&full)
	if n.driver == nil || len(n.gpus) == 0 {
		n.config = e.readConfig(ctx, &full)
	}
	return n, nil
}

func summarise(full *api.Node) node {
	n := node{name: full.Name, attributes: full.Attributes}
	// Nomad remembers a driver that has been removed, but not its attributes.
	if driver := full.Drivers[names.Driver]; driver != nil && driver.Detected && full.Attributes[names.NodeAttrVersion] != "" {
		n.driver = driver
	}
	for _, name := range slices.Sorted(maps.Keys(full.Drivers)) {
		// One that is unhealthy just now may recover.
		if driver := full.Drivers[name]; name != names.Driver && driver != nil && driver.Detected {
			n.otherDrivers = append(n.otherDrivers, name)
		}
	}
	if full.NodeResources == nil {
		return n
	}
	for _, group := range full.NodeResources.Devices {
		switch {
		case group.Vendor != names.Vendor || len(group.Instances) == 0:
		case group.Type == names.NvidiaType:
			for _, instance := range group.Instances {
				n.nvidiaPluginGPUs = append(n.nvidiaPluginGPUs, instance.ID)
			}
		case names.SliceMilli(group.Type) > 0:
			g := gpu{uuid: group.Name, simulated: attribute(group, names.AttrSimulated) == "true", version: attribute(group, names.AttrPluginVersion)}
			g.exclusive, g.nvlinkDomain = attribute(group, names.AttrComputeMode) == names.ComputeExclusive, attribute(group, names.AttrNVLinkDomain)
			if slice := group.Instances[0]; !slice.Healthy {
				g.fault = cmp.Or(slice.HealthDescription, "no cause given")
			}
			n.gpus = append(n.gpus, g)
		}
	}
	return n
}

func attribute(group *api.NodeDeviceResource, name string) string {
	if value := group.Attributes[name]; value != nil {
		return value.String()
	}
	return ""
}

// readConfig asks the client itself, as "nomad alloc logs" does, since no server has its config.
func (e *checker) readConfig(ctx context.Context, full *api.Node) *agentConfig {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := e.nomad.GetNodeClient(full.ID, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return nil
	}
	var self struct {
		Config *agentConfig
		Stats  map[string]map[string]string
	}
	// A node that advertises loopback may be another machine's.
	if get(ctx, client, "", "/v1/agent/self", &self) != nil || self.Stats["client"]["node_id"] != full.ID {
		return nil
	}
	return self.Config
}
