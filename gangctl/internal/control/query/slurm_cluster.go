package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// SlurmCluster says what the options of Slurm's commands mean.
func SlurmCluster(s *state.State) report.SlurmCluster {
	settings := &s.Config.Slurm
	cluster := report.SlurmCluster{
		Name: settings.ClusterName, Accounts: map[string]string{}, QOS: map[string]report.SlurmQOS{}, GPUTypes: map[string][]string{},
		DefaultMemoryPerCPUMiB: settings.DefaultMemoryPerCPUMiB, ShardsPerGPU: settings.ShardsPerGPU, ReserveCores: settings.ReserveCores,
		NodeKinds: slurmNodeKinds(s),
	}
	cluster.Partitions = slurmPartitions(settings, cluster.NodeKinds)
	for _, queue := range s.Config.Sched.LeafQueues() {
		cluster.Accounts[queue] = queue
	}
	maps.Copy(cluster.Accounts, settings.Accounts)
	maps.Copy(cluster.GPUTypes, settings.GPUTypes)
	for name, qos := range settings.QOS {
		cluster.QOS[name] = report.SlurmQOS(qos)
	}
	return cluster
}

func slurmPartitions(settings *config.Slurm, kinds []report.SlurmNodeKind) []report.SlurmPartition {
	configured := settings.Partitions
	if len(configured) == 0 {
		var pools []string
		for _, kind := range kinds {
			pools = append(pools, kind.Pool)
		}
		// The default partition exists even while it has no nodes.
		if settings.DefaultPartition != "" || len(pools) == 0 {
			pools = append(pools, cmp.Or(settings.DefaultPartition, api.NodePoolDefault))
		}
		slices.Sort(pools)
		for _, pool := range slices.Compact(pools) {
			configured = append(configured, config.SlurmPartition{Name: pool, Pool: pool})
		}
	}
	chosen := slices.IndexFunc(configured, func(p config.SlurmPartition) bool {
		return p.Name == cmp.Or(settings.DefaultPartition, api.NodePoolDefault)
	})
	partitions := make([]report.SlurmPartition, len(configured))
	for i, p := range configured {
		partitions[i] = report.SlurmPartition{Name: p.Name, Pool: p.Pool, Queue: p.Queue, Default: i == max(chosen, 0)}
	}
	return partitions
}

func slurmNodeKinds(s *state.State) []report.SlurmNodeKind {
	kinds, positions := []report.SlurmNodeKind{}, map[string]int{}
	for _, node := range SlurmNodes(s) {
		text := fmt.Sprintf("%#v", node.Kind)
		if i, known := positions[text]; known {
			kinds[i].Nodes++
			continue
		}
		positions[text], kinds = len(kinds), append(kinds, node.Kind)
	}
	return kinds
}

// SlurmNode is a node as Slurm's commands count it. Its Kind has 1 in Nodes.
type SlurmNode struct {
	Node *nomad.Node
	Kind report.SlurmNodeKind
}

// SlurmNodes returns the nodes that have our driver, in the order of their names.
func SlurmNodes(s *state.State) (nodes []SlurmNode) {
	// No held job can ever have what system jobs hold.
	system := heldByJobs(s, func(jobType string) bool { return jobType == api.JobTypeSystem })
	for _, node := range s.Cluster.Nodes {
		if driver := node.Drivers[names.Driver]; driver != nil && driver.Detected {
			nodes = append(nodes, SlurmNode{Node: node, Kind: slurmKindOf(node, system[node.ID], s.Config.Slurm.ReserveCores)})
		}
	}
	return nodes
}

// heldByJobs returns, by the node's ID, what the jobs of some types hold.
func heldByJobs(s *state.State, counts func(jobType string) bool) map[string]sched.Resources {
	held := map[string]sched.Resources{}
	for _, j := range s.Jobs {
		if j.Job == nil || !counts(j.Job.Type) {
			continue
		}
		for _, alloc := range j.Allocs {
			if alloc.Live() && !alloc.Leaving {
				sum, more := held[alloc.NodeID], alloc.Holdings.Resources
				held[alloc.NodeID] = sched.Resources{CPU: sum.CPU + more.CPU, Memory: sum.Memory + more.Memory, Cores: sum.Cores + more.Cores}
			}
		}
	}
	return held
}

func slurmKindOf(node *nomad.Node, system sched.Resources, reserveCores bool) report.SlurmNodeKind {
	kind := report.SlurmNodeKind{Pool: node.NodePool, Nodes: 1, MemoryMiB: int(max(0, node.Capacity.Memory-system.Memory))}
	mhz := max(0, node.Capacity.CPU-system.CPU-system.Cores*node.CoreCPU)
	cpus := countCPUs(node, system)
	if reserveCores {
		// Nomad books the gate's MHz on top of reserved cores, where it otherwise takes the larger of the two tasks.
		cpus = max(0, min(cpus, node.Capacity.Cores-system.Cores, (mhz-jobspec.GateCPU)/max(1, node.CoreCPU)))
		kind.CPUs, kind.MHzPerCPU = int(cpus), int(node.CoreCPU)
	} else if cpus = min(cpus, mhz); cpus > 0 {
		kind.CPUs, kind.MHzPerCPU = int(cpus), int(mhz/cpus)
	}
	for _, gpu := range node.GPUs {
		if kind.GPUs == nil {
			kind.GPUs = map[string]int{}
		}
		kind.GPUs[gpu.Model]++
	}
	if features := strings.Fields(strings.ReplaceAll(node.Meta[names.NodeMetaFeatures], ",", " ")); len(features) > 0 {
		kind.Features = features
	}
	return kind
}

func countCPUs(node *nomad.Node, system sched.Resources) int64 {
	if stated, err := strconv.ParseInt(strings.TrimSpace(node.Meta[names.NodeMetaCPUs]), 10, 32); err == nil && stated > 0 {
		return stated
	}
	// A client without cgroups has no cores that can be reserved.
	all, _ := strconv.ParseInt(node.Attributes["cpu.numcores"], 10, 32)
	return max(1, cmp.Or(node.Capacity.Cores, all)-system.Cores)
}
