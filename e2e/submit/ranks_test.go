package submit_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gate"
)

const racks = `restart_delay = "1s"

preemption {
  min_run_time = "1s"
}

topology {
  level "rack" {
    attribute = "${meta.rack}"
  }
}`

// TestOnSeveralNodes has three like nodes, of which the first and the third share a rack. The fourth, in
// a pool of its own, has more GPUs and little memory, and isolates its tasks as far as it can.
func TestOnSeveralNodes(t *testing.T) {
	t.Parallel()
	inRack := func(rack string) harness.NodeSpec {
		return harness.NodeSpec{GPUs: 2, Meta: map[string]string{"rack": rack}}
	}
	c := harness.Start(t, harness.Options{Controller: harness.ControllerSpec{Config: racks}, Nodes: []harness.NodeSpec{
		inRack("r1"), inRack("r2"), inRack("r1"), {GPUs: 4, MemoryMB: 16 << 10, Pool: "small", Isolation: "partial"},
	}})
	c.Run("ranks go by topology", testRanks)
	c.Run("a service shrinks by rank", testServiceShrinks)
	c.Together(map[string]harness.Subtest{
		"members that share a node": testSharedNode,
		"ordinals under raw_exec":   testOrdinals,
		"a login shell has gangctl": testLoginShell,
		"the nodes size a member":   testSizes,
	})
}

// elastic has six members of a whole GPU each. They keep their ranks on their disks, and fail when told to save.
const elastic = `job %q {
  type     = %q
  priority = 20
  meta {
    gang_rank_order = "topology"
    gang_framework  = "pytorch"
    gang_grow       = "true"
    gang_checkpoint = "SIGUSR1@1m"
  }
  group "w" {
    count = 6
    meta { gang_min = "1" }
    ephemeral_disk { sticky = true }
    task "main" {
      driver      = "caravan"
      kill_signal = "SIGTERM"
      config {
        command = "sh"
        args = ["-c", <<SH
trap 'exit %d' USR1
echo attempt $GANG_ATTEMPT ranks $GANG_RANK $RANK $PET_NODE_RANK of $WORLD_SIZE at $MASTER_ADDR \
  hosts $(cat $GANG_HOSTFILE) disk $(cat $NOMAD_ALLOC_DIR/data/rank 2>/dev/null) end
echo $RANK >$NOMAD_ALLOC_DIR/data/rank
sleep 600 & wait
SH
        ]
      }
      resources {
        device "nvidia/gpu" {}
      }
    }
  }
}`

// places returns each member's node and GPU index, as in "node-1/0", in the order of their ranks.
func places(t *testing.T, c *harness.Cluster, members []harness.Member) (list []string) {
	var gpus []struct {
		UUID  string
		Index int
	}
	require.NoError(t, json.Unmarshal([]byte(c.Gangctl("gpus", "-json")), &gpus))
	for rank, m := range members {
		require.Equal(t, rank, m.Rank)
		for _, gpu := range gpus {
			if gpu.UUID == m.GPUs[0].UUID {
				list = append(list, fmt.Sprint(m.Node, "/", gpu.Index))
			}
		}
	}
	return list
}

func waitSize(c *harness.Cluster, job string, size int) harness.Status {
	return c.WaitStatus(job, fmt.Sprint(size, " members"), func(s harness.Status) bool {
		return s.State == "running" && len(s.Members) == size && len(c.LiveAllocs(job)) == size
	})
}

// press takes three GPUs for a job of a higher priority.
func press(t *testing.T, c *harness.Cluster) string {
	id := submit(t, c, "-n", "3", "-gang", "-gpus", "1", "-priority", "90", "sleep", "600")
	c.WaitState(id, "running")
	return id
}

func testRanks(t *testing.T, c *harness.Cluster) {
	want := []string{"node-1/0", "node-1/1", "node-3/0", "node-3/1", "node-2/0", "node-2/1"}
	file := c.WriteFile("job.hcl", fmt.Sprintf(elastic, "ring", "batch", 0))
	var plan struct{ Members []harness.Member }
	require.NoError(t, json.Unmarshal([]byte(c.Gangctl("plan", "-json", file)), &plan))
	assert.Equal(t, want, places(t, c, plan.Members))

	var lines []string
	check := func(status harness.Status, rank int, disk string) {
		id := status.Members[rank].AllocID
		printed := c.WaitStdout(id, "main", "end\n")
		var peers gate.Peers
		require.NoError(t, json.Unmarshal([]byte(readFile(t, c.AllocDir(id), "alloc", gate.PeersFile)), &peers))
		require.Equal(t, rank, peers.Self)
		// A gang may grow in several steps, and a member knows only those that there were at its start.
		hosts := make([]string, len(peers.Members))
		for i, peer := range peers.Members {
			hosts[i] = c.NodeOf(status.Members[i].AllocID).IP
			assert.Equal(t, hosts[i], peer.Address)
		}
		line := fmt.Sprintf("attempt %d ranks %[2]d %[2]d %[2]d of %d at %s hosts %s disk %send\n",
			status.Attempt, rank, len(hosts), hosts[0], strings.Join(hosts, " "), disk)
		assert.Equal(t, line, printed)
		lines = append(lines, fmt.Sprintf("[%d] %s", rank, strings.TrimSpace(line)))
	}
	c.Gangctl("run", "-detach", file)
	first := c.WaitAttempt("ring", 1)
	require.Equal(t, want, places(t, c, first.Members))
	for rank := range 6 {
		check(first, rank, "")
	}
	assert.Equal(t, first.Members[3].AllocID+"\n", c.Gangctl("exec", "-rank", "3", "ring", "printenv", "NOMAD_ALLOC_ID"))

	c.Nomad("alloc", "signal", "-s", "SIGKILL", first.Members[3].AllocID, "main")
	second := c.WaitAttempt("ring", 2)
	assert.Contains(t, second.JSON, "(rank 3) on node-3 failed")
	require.Equal(t, want, places(t, c, second.Members))
	for rank := range 6 {
		check(second, rank, strconv.Itoa(rank)+" ")
	}

	c.Restart(c.Controller())
	pressing := press(t, c)
	require.Equal(t, second.Members[:3], waitSize(c, "ring", 3).Members)
	c.Gangctl("cancel", pressing)
	grown := waitSize(c, "ring", 6)
	require.Equal(t, second.Members[:3], grown.Members[:3])
	assert.ElementsMatch(t, want, places(t, c, grown.Members))
	for rank := 3; rank < 6; rank++ {
		check(grown, rank, "")
	}
	assert.Len(t, c.Allocs("ring"), 15, "Nomad replaced none")
	assert.Equal(t, slices.Sorted(slices.Values(lines)), sortedLines(c.Gangctl("logs", "ring")))
	c.Gangctl("cancel", "ring")
	c.Eventually("its members to exit", func() bool { return len(c.LiveAllocs("ring")) == 0 })
}

// Nomad goes on counting a service's failed allocation, and must not stop a member in its place.
func testServiceShrinks(t *testing.T, c *harness.Cluster) {
	c.Gangctl("run", c.WriteFile("job.hcl", fmt.Sprintf(elastic, "served", "service", 1)))
	first := waitSize(c, "served", 6)
	for _, m := range first.Members {
		c.WaitStdout(m.AllocID, "main", "end\n")
	}
	pressing := press(t, c)
	require.Equal(t, first.Members[:3], waitSize(c, "served", 3).Members)
	c.Gangctl("cancel", pressing)
	grown := waitSize(c, "served", 6)
	assert.Equal(t, first.Members[:3], grown.Members[:3])
	assert.Equal(t, 1, grown.Attempt)
	c.Gangctl("cancel", "served")
}
