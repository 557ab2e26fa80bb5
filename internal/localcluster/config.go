package localcluster

import (
	"errors"
	"fmt"
	"slices"
)

// Limits of one cluster. Every agent takes a block of ports, and every GPU 1000 slices.
const (
	MaxNodes       = 64
	MaxGPUsPerNode = 64
)

// Config describes a cluster. Fields that end in Config hold HCL.
type Config struct {
	// Dir gets the folders "state" and "logs". What an earlier cluster left in them is removed.
	Dir      string
	Programs Programs
	Nodes    []NodeSpec
	// Servers is the number of Nomad servers; 0 means one.
	Servers int
	// ServerConfig is a further config file for every server.
	ServerConfig string
	// ACL turns ACLs on. Controllers then get a token with the shipped least policy.
	ACL bool
	// TLS makes Nomad's HTTP and RPC ports demand client certificates.
	TLS bool
	// LimitConnections leaves on Nomad's default limits of 100 HTTP and 100 RPC connections from one address.
	LimitConnections bool
	// Proxy gives every controller a proxy in front of Nomad, and Env points the nomad command at one.
	// With TLS the proxies demand client certificates, and the controllers' own API serves HTTPS too.
	Proxy bool
	// NoController starts none; AddController can start one later.
	NoController bool
	Controller   ControllerSpec
	// AwaitLeader makes Start wait until that controller leads, and not only until it listens.
	AwaitLeader bool
	// StateNamespace is the controllers' state_namespace, if their config changes that. It is
	// created, and the policy and Env follow it.
	StateNamespace string
}

// NodeSpec describes a Nomad client. The zero value is a roomy node without GPUs.
type NodeSpec struct {
	// GPUs is the number of simulated GPUs, by default H100s of 80GiB.
	GPUs      int
	GPUModel  string
	GPUMemory string
	// Real offers the machine's own GPUs and memory. See RealNode.
	Real bool

	CPUMHz, MemoryMB, DiskMB int
	Datacenter, Pool, Class  string
	Meta                     map[string]string
	// HostVolumes maps names to folders of the host.
	HostVolumes map[string]string

	// SimulateConfig goes in the device plugin's simulate block, and DeviceConfig beside it.
	// A node with DeviceConfig and no simulated GPUs runs the plugin on NVML.
	SimulateConfig, DeviceConfig string
	// Isolation is the driver's setting of that name, by default "none". DriverConfig goes beside it.
	Isolation, DriverConfig string
	// Confined closes the ways round isolation. See Confine.
	Confined bool
	// NoDriver leaves the driver off this node.
	NoDriver bool
	// OldDriver keeps to the settings that the driver of the first release knows.
	OldDriver bool
	// Plugins are paths of further plugin programs, and Drivers the further drivers to allow.
	Plugins, Drivers []string
	// AgentConfig is a further config file.
	AgentConfig string
	// Env holds KEY=VALUE entries for the agent, which its plugins and tasks inherit.
	Env []string
	// Wrapper is put before the agent's command line. It must exec the rest.
	Wrapper []string
}

// Confine isolates the node's tasks at a level other than "none", and shows them the MODE:PATH
// entries. It turns raw_exec off, and hides the cluster's own files, which may hold a token.
func (n *NodeSpec) Confine(level string, unveil []string) {
	n.Isolation, n.Confined = level, true
	n.DriverConfig += ListSetting("unveil_paths", unveil)
}

// ControllerSpec describes a `gangctl agent`.
type ControllerSpec struct {
	// ConfigFile is the path for -config. Config, if set, is written to a file and used instead.
	ConfigFile, Config string
	Args               []string
	// Env holds KEY=VALUE entries that override the cluster's.
	Env []string
}

// Nodes returns count nodes with gpus GPUs each.
func Nodes(count, gpus int) []NodeSpec {
	nodes := make([]NodeSpec, count)
	for i := range nodes {
		nodes[i].GPUs = gpus
	}
	return nodes
}

func (c Config) validate() error {
	var problems []error
	if len(c.Nodes) > MaxNodes {
		problems = append(problems, fmt.Errorf("a local cluster has at most %d nodes, not %d", MaxNodes, len(c.Nodes)))
	}
	if slices.ContainsFunc(c.Nodes, func(node NodeSpec) bool { return node.Confined }) {
		problems = append(problems, CheckConfigText(c.Dir))
	}
	if c.Dir == "" {
		problems = append(problems, errors.New("a local cluster needs a folder"))
	}
	return errors.Join(problems...)
}
