// Package fit_test compares the controller's fit check with Nomad's own scheduler.
package fit_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func startCluster(t *testing.T) *harness.Cluster {
	data := map[string]string{"data": harness.TempDir(t)}
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{
		{
			GPUs: 2, GPUModel: "H100", GPUMemory: "80GiB", CPUMHz: 4000, MemoryMB: 4096, DiskMB: 5000, Class: "big", HostVolumes: data,
			Meta: map[string]string{"rack": "r1", "gen": "10", "fw": "1.2.0-rc1", "tags": "ib, ssd"},
		},
		{
			GPUs: 3, GPUModel: "A100", GPUMemory: "40GiB", CPUMHz: 3000, MemoryMB: 2048, DiskMB: 2000,
			Meta:        map[string]string{"rack": "r1", "gen": "9", "fw": "1.10.0", "tags": "ssd"},
			AgentConfig: "client {\n reserved {\n cpu = 500\n memory = 512\n disk = 500\n reserved_ports = \"7000-7001\"\n }\n}",
		},
		{GPUs: 1, GPUModel: "T4", GPUMemory: "16GiB", CPUMHz: 2000, MemoryMB: 1024, DiskMB: 3000, Datacenter: "east", Meta: map[string]string{"rack": "r2"}},
		{CPUMHz: 2500, MemoryMB: 3072, DiskMB: 3000, Pool: "cpu", HostVolumes: data},
	}})
	// Allocations that aren't ours.
	c.Submit(`job "other" {
  group "g" {
    network {
      port "p" { static = 7002 }
    }
    task "t" {
      driver = "caravan"
      config {
        command = "sleep"
        args    = ["3600"]
      }
      resources {
        cpu    = 700
        memory = 600
        device "nvidia/milligpu" {
          count = 450
          constraint {
            attribute = "${device.attr.model}"
            value     = "H100"
          }
        }
      }
    }
  }
}`)
	c.WaitAllocs("other", 1, "running")
	return c
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// sometimes returns one of the choices once in n times, and otherwise "".
func (g generator) sometimes(n int, choices ...string) string {
	if g.IntN(n) > 0 {
		return ""
	}
	return g.pick(choices...)
}

func (g generator) constraint(n int, choices ...string) string {
	parts := strings.Split(g.sometimes(n, choices...), "|")
	if len(parts) != 3 {
		return ""
	}
	return fmt.Sprintf("constraint {\n attribute = %q\n operator = %q\n value = %q\n}", parts[0], parts[1], parts[2])
}

func (g generator) nodeConstraint() string {
	return g.constraint(4,
		"${meta.rack}|=|r1", "${meta.rack}|!=|r1", "${meta.gen}|>|9", "${meta.gen}|<=|9.5", "${meta.rack}|>=|r2",
		"${meta.fw}|version|>= 1.1", "${meta.fw}|semver|>= 1.1.0", "${meta.fw}|semver|< 1.2.0", "${meta.gen}|is_set|",
		"${meta.gen}|is_not_set|", "${meta.tags}|set_contains|ssd,ib", "${meta.tags}|set_contains_any|ib,nvme",
		"${node.unique.name}|regexp|node-[23]", "${node.class}|=|big", "${node.datacenter}|not|east", "${attr.kernel.name}|=|linux")
}

func (g generator) division() string {
	return g.constraint(5, "|distinct_hosts|true", "${meta.rack}|distinct_property|2", "${meta.rack}|distinct_property|1")
}

func (g generator) devices() string {
	filter := g.constraint(2,
		"${device.attr.model}|=|A100", "${device.attr.model}|!=|T4", "${device.attr.memory}|>=|40 GiB", "${device.attr.memory}|<|42GB",
		"${device.attr.memory}|>|30000", "${device.attr.index}|<|1", "${device.attr.model}|regexp|^[AH]", "${device.attr.nothing}|is_not_set|",
		"${device.attr.model}|set_contains_any|T4,H100")
	block := func(count string) string {
		return fmt.Sprintf("device \"nvidia/milligpu\" {\n count = %s\n %s\n}\n", count, filter)
	}
	return g.pick("", block("250"), block("400"), block("550"), block("600"), block("1000"), block("1000")+block("1000"))
}

func (g generator) task(name, extra, resources string) string {
	return fmt.Sprintf("task %q {\n driver = %q\n config { command = \"true\" }\n %s\n resources {\n memory = %s\n %s\n }\n}\n",
		name, g.pick("caravan", "caravan", "raw_exec", "raw_exec", g.pick("caravan", "caravan", "docker")), extra,
		g.pick("64", "300", "700", "1100", "300\n secrets = 250", "700\n secrets = 400"), resources)
}

// staticPort comes with distinct_hosts. Nomad gives a port out once for each address of a node,
// and loopback has two; we give it out once, since tasks tend to bind all addresses.
func staticPort(port int) string {
	return fmt.Sprintf("network {\n port \"p\" { static = %d }\n}\nconstraint { distinct_hosts = true }", port)
}

func (g generator) job(count int) string {
	side, devices := "", g.devices()
	if hook := g.sometimes(2, "prestart", "poststart", "poststop"); hook != "" {
		sidecar := hook != "poststop" && g.IntN(2) == 0
		side = g.task("side", fmt.Sprintf("lifecycle {\n hook = %q\n sidecar = %t\n}", hook, sidecar),
			"cpu = "+g.pick("100", "900")+"\n"+g.sometimes(2, devices))
	}
	return strings.Join([]string{
		`job "random" {`, `type = "batch"`,
		g.sometimes(4, `datacenters = ["dc1"]`, `datacenters = ["e*"]`, `datacenters = ["dc1", "east"]`),
		g.sometimes(3, `node_pool = "all"`, `node_pool = "all"`, `node_pool = "cpu"`), g.nodeConstraint(), g.division(),
		`group "g" {`, fmt.Sprint("count = ", count), g.nodeConstraint(), g.division(),
		g.sometimes(4, "ephemeral_disk { size = 900 }", "ephemeral_disk { size = 1600 }"),
		g.sometimes(5, staticPort(7000), staticPort(7003)),
		g.sometimes(7, "volume \"v\" {\n type = \"host\"\n source = \"data\"\n}"),
		g.task("main", g.nodeConstraint(), g.pick("cpu = 100", "cpu = 600", "cpu = 1300", g.pick("cpu = 200", "cores = 1"))+"\n"+devices),
		side, "}", "}",
	}, "\n")
}

func TestFitCheckAgreesWithNomad(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	g := generator{rand.New(rand.NewPCG(1, 2))}
	require.Contains(t, c.Gangctl("plan", c.WriteFile("port.hcl", fmt.Sprintf(
		"job \"port\" {\n group \"g\" {\n count = 3\n %s\n task \"t\" {\n driver = \"caravan\"\n }\n }\n}", staticPort(7002),
	))), "1 with port 7002 taken")
	outcomes := map[string]int{}
	for i := range 120 {
		if i == 100 {
			c.Nomad("node", "eligibility", "-disable", c.Node(2).ID)
			c.Eventually("the controller sees it", func() bool { return strings.Contains(c.Gangctl("gpus"), "ineligible") })
		}
		count := 1 + g.IntN(6)
		hcl := g.job(count)
		job, err := c.API.Jobs().ParseHCL(hcl, true)
		require.NoError(t, err, hcl)
		theirs, _, err := c.API.Jobs().Plan(job, false, nil)
		require.NoError(t, err, hcl)
		var ours struct{ Verdict, Reason string }
		require.NoError(t, json.Unmarshal([]byte(c.Gangctl("plan", "-json", c.WriteFile("random.hcl", hcl))), &ours))

		failed := theirs.FailedTGAllocs["g"]
		if failed == nil {
			require.Equal(t, "start", ours.Verdict, "job %d: %s\n%s", i, ours.Reason, hcl)
			outcomes["all"]++
			continue
		}
		placed := count - 1 - failed.CoalescedFailures
		require.Equal(t, "wait", ours.Verdict, "job %d: %+v\n%s", i, failed, hcl)
		var fit int
		_, err = fmt.Sscanf(ours.Reason, "%d of", &fit)
		require.NoError(t, err, ours.Reason)
		// Of a gang that can never start, the reason counts what would fit without the other job.
		if fit < placed || fit > placed && !strings.Contains(ours.Reason, "empty cluster") {
			require.Failf(t, "the counts differ", "job %d: Nomad places %d, and we say %s\n%+v\n%s", i, placed, ours.Reason, failed, hcl)
		}
		outcomes[map[bool]string{true: "none", false: "some"}[placed == 0]]++
	}
	for _, outcome := range []string{"all", "some", "none"} {
		require.Greater(t, outcomes[outcome], 10, "too few jobs of which %s fit", outcome)
	}
}
