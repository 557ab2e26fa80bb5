package query

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

func TestExactlyOnePartitionIsTheDefault(t *testing.T) {
	configured := []config.SlurmPartition{{Name: "short", Pool: "b"}, {Name: "long", Pool: "b"}}
	for _, c := range []struct {
		settings     config.Slurm
		pools, wants []string
	}{
		{wants: []string{"default*"}},
		{pools: []string{"b", "default", "a", "b"}, wants: []string{"a", "b", "default*"}},
		{pools: []string{"b", "a"}, wants: []string{"a*", "b"}},
		{settings: config.Slurm{DefaultPartition: "c"}, pools: []string{"a"}, wants: []string{"a", "c*"}},
		{settings: config.Slurm{Partitions: configured}, pools: []string{"default"}, wants: []string{"short*", "long"}},
		{settings: config.Slurm{Partitions: configured, DefaultPartition: "long"}, wants: []string{"short", "long*"}},
	} {
		var kinds []report.SlurmNodeKind
		for _, pool := range c.pools {
			kinds = append(kinds, report.SlurmNodeKind{Pool: pool})
		}
		var got []string
		for _, p := range slurmPartitions(&c.settings, kinds) {
			got = append(got, p.Name+map[bool]string{true: "*"}[p.Default])
		}
		assert.Equal(t, c.wants, got)
	}
}

func TestANodesCPUsLeaveOutWhatNoHeldJobCanHave(t *testing.T) {
	// Nomad reserves 2 of 16 cores, at 3,000 MHz each.
	capacity := sched.Resources{CPU: 42000, Cores: 14, Memory: 60000}
	for name, c := range map[string]struct {
		meta         string
		system       sched.Resources
		noCgroups    bool
		reserveCores bool
		cpus, mhz    int
	}{
		"plain":                  {cpus: 14, mhz: 3000},
		"system jobs":            {system: sched.Resources{CPU: 1300, Cores: 1, Memory: 500}, cpus: 13, mhz: 2900},
		"no cores to reserve":    {noCgroups: true, cpus: 16, mhz: 2625},
		"its own count":          {meta: "32", cpus: 32, mhz: 1312},
		"a count that is none":   {meta: "many", cpus: 14, mhz: 3000},
		"reserved, and the gate": {meta: "32", reserveCores: true, cpus: 13, mhz: 3000},
	} {
		node := &nomad.Node{Capacity: capacity, CoreCPU: 3000, GPUs: []nomad.GPU{{Model: "H100"}, {Model: "H100"}}, Node: api.Node{
			NodePool: "gpu", Attributes: map[string]string{"cpu.numcores": "16"},
			Meta: map[string]string{names.NodeMetaCPUs: c.meta, names.NodeMetaFeatures: "ib, nvme"},
		}}
		if c.noCgroups {
			node.Capacity.Cores = 0
		}
		assert.Equal(t, report.SlurmNodeKind{
			Pool: "gpu", Nodes: 1, CPUs: c.cpus, MHzPerCPU: c.mhz, MemoryMiB: 60000 - int(c.system.Memory),
			GPUs: map[string]int{"H100": 2}, Features: []string{"ib", "nvme"},
		}, slurmKindOf(node, c.system, c.reserveCores), name)
	}
}
