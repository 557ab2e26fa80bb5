//go:build chaos

package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/localcluster"
	"caravan/internal/names"
)

// outage is how long a fault lasts that waits for nothing else.
const outage = 4 * time.Second

// A lane has one fault at a time. Each node is a lane too.
const (
	controllers = "controllers"
	raft        = "servers"
	oneNode     = "node"
	user        = "user"
	services    = "services"
	// contest is for jobs that compete for the same GPUs.
	contest = "contest"
)

type fault struct {
	name   string
	lanes  []string
	inject func(strike)
}

// strike is one use of a fault. It ends once all is mended.
type strike struct {
	*trial
	t      *testing.T
	c      *harness.Cluster
	number int
	random *rand.Rand
	node   *localcluster.Node
}

func on(lanes ...string) []string { return lanes }

// clusterFaults are what happens to the machines and programs, and what operators do to them.
func clusterFaults() []fault {
	return []fault{
		{"kill the controller", on(controllers), func(s strike) { s.depose(s.leadingController(), true) }},
		{"pause the controller", on(controllers), func(s strike) { s.depose(s.leadingController(), false) }},
		{"take over just after a placement", on(controllers), strike.takeOver},
		{"reload the config", on(controllers), strike.reload},
		// Nomad would drop a gang whose members have all ended while no controller could see why.
		{"collect garbage", on(controllers, raft), strike.collectGarbage},
		{"kill the Nomad leader", on(raft), func(s strike) { s.deposeServer(true) }},
		{"pause the Nomad leader", on(raft), func(s strike) { s.deposeServer(false) }},
		{"kill a client", on(oneNode), func(s strike) { s.node.Kill(); time.Sleep(outage); s.c.Restart(s.node) }},
		{"pause a client", on(oneNode), func(s strike) { harness.Pause(s.node); time.Sleep(outage); harness.Resume(s.node) }},
		{"disconnect a node", on(oneNode), strike.disconnect},
		{"power a node off", on(oneNode), func(s strike) {
			require.NoError(s.t, harness.PowerOff(s.node))
			time.Sleep(outage)
			s.c.Restart(s.node)
		}},
		{"drain a node at once", on(oneNode), func(s strike) { s.drain(time.Second) }},
		{"drain a node gently", on(oneNode), func(s strike) { s.drain(time.Hour) }},
		{"kill a driver", on(oneNode), func(s strike) { s.c.KillPlugin(s.node, names.DriverPlugin) }},
		{"pause a driver", on(oneNode), func(s strike) { s.pausePlugin(names.DriverPlugin) }},
		{"kill a device plugin", on(oneNode), func(s strike) { s.c.KillPlugin(s.node, names.DevicePlugin) }},
		{"pause a device plugin", on(oneNode), func(s strike) { s.pausePlugin(names.DevicePlugin) }},
		{"fail a GPU", on(oneNode), strike.failGPU},
	}
}

func (s strike) leadingController() (leader *localcluster.Controller) {
	s.nomad.do(s.t, "a controller to have the lock", func(client *api.Client) error {
		lock, _, err := client.Variables().Read("caravan/leader", nil)
		if err != nil {
			return err
		}
		leader = s.c.Controllers[slices.IndexFunc(s.c.Controllers, func(c *localcluster.Controller) bool { return c.Address == lock.Items["address"] })]
		return nil
	})
	return leader
}

// depose keeps a controller down until another leads. A paused one then wakes with its old plans.
func (s strike) depose(leader *localcluster.Controller, kill bool) {
	if harness.Pause(leader); kill {
		leader.Kill()
	}
	s.c.Eventually("another controller to lead", func() bool { return s.leadingController() != leader })
	if harness.Resume(leader); kill {
		s.c.Restart(leader)
	}
}

func (s strike) takeOver() {
	leader, placed := s.leadingController(), s.witness.nextPlacement()
	s.submit(s.t, s.smallGang())
	select {
	case <-placed:
	case <-time.After(harness.Patience):
		s.t.Fatal("no gang was placed")
	}
	s.depose(leader, s.random.IntN(2) == 0)
}

// reload gives the controllers a file that they must refuse, and then one with other settings.
func (s strike) reload() {
	changed := fmt.Sprintf("keep_room = %q\nplacement { policy = %q }\nbackfill { reservation_wait = %q }\nqueue \"default\" { limit = %d }\n",
		pick(s.random, "0s", "10s", "2m"), pick(s.random, "fgd-plus", "bestfit", "worstfit", "random"), pick(s.random, "5s", "10m"),
		len(s.c.Nodes)*gpusPerNode-s.random.IntN(2))
	for _, step := range []struct{ settings, logged string }{{"keep_room = true\n", "the config was not reloaded"}, {changed, "the config was reloaded"}} {
		require.NoError(s.t, os.WriteFile(s.config, []byte(baseConfig+step.settings), 0o644))
		for _, controller := range s.c.Controllers {
			count := func() int {
				log, err := os.ReadFile(controller.LogFile)
				require.NoError(s.t, err)
				return strings.Count(string(log), step.logged)
			}
			before := count()
			controller.Signal(syscall.SIGHUP)
			s.c.Eventually(controller.Name+" to log that "+step.logged, func() bool { return count() > before })
		}
	}
}

// collectGarbage forces a collection twice a second, while the members of an array end.
func (s strike) collectGarbage() {
	// A new leader answers only once it has caught up.
	s.c.Eventually("the controller to be at work", func() bool {
		return s.c.TryGangctl("queues", "-controller", s.leadingController().Address).Code == 0
	})
	array := s.ownGang("array", 0, group{count: 8, milli: 100})
	array.independent, array.priority = true, 60
	s.submit(s.t, array)
	s.awaitStart(s.t, array)
	for range 16 {
		s.nomad.do(s.t, "garbage to be collected", func(client *api.Client) error {
			if _, err := s.witness.list(client); err != nil {
				return err
			}
			return client.System().GarbageCollect()
		})
		time.Sleep(500 * time.Millisecond)
	}
	// The outcomes of the collected jobs are now only in the controller's memory. It has stored them
	// by the time that it has run a later job, and only then may another fault kill it.
	later := s.ownGang("later", 0, group{count: 1, milli: 100})
	later.priority = 60
	s.submit(s.t, later)
	s.awaitEnd(s.t, later)
}

func (s strike) deposeServer(kill bool) {
	leaderOtherThan := func(old *localcluster.Server) (leader *localcluster.Server) {
		s.nomad.do(s.t, "the servers to elect a leader", func(client *api.Client) error {
			address, err := client.Status().Leader()
			i := slices.IndexFunc(s.c.Servers, func(server *localcluster.Server) bool { return server.RPC == address && server != old })
			if i < 0 {
				return errors.Join(err, fmt.Errorf("the leader is %q", address))
			}
			leader = s.c.Servers[i]
			return nil
		})
		return leader
	}
	leader := leaderOtherThan(nil)
	if harness.Pause(leader); kill {
		leader.Kill()
	}
	leaderOtherThan(leader)
	if harness.Resume(leader); kill {
		s.c.Restart(leader)
	}
	require.NoError(s.t, leader.WaitReady(s.t.Context()))
}

// disconnect silences a client until Nomad gives it up. Its tasks go on.
func (s strike) disconnect() {
	harness.Pause(s.node)
	s.nomad.do(s.t, s.node.Name+" to be down", func(client *api.Client) error {
		nodes, _, err := client.Nodes().PrefixList(s.node.ID[:8])
		if len(nodes) == 1 && nodes[0].Status != api.NodeStatusDown {
			return errors.New("it is " + nodes[0].Status)
		}
		return err
	})
	harness.Resume(s.node)
	require.NoError(s.t, s.node.WaitReady(s.t.Context()))
}

func (s strike) drain(deadline time.Duration) {
	set := func(drain *api.DrainSpec) {
		s.nomad.do(s.t, "the drain to change", func(client *api.Client) error {
			_, err := client.Nodes().UpdateDrain(s.node.ID, drain, drain == nil, nil)
			return err
		})
	}
	set(&api.DrainSpec{Deadline: deadline})
	time.Sleep(2 * outage)
	set(nil)
}

func (s strike) pausePlugin(plugin string) {
	var pid int
	s.c.Eventually(plugin+" to run", func() bool { pid = harness.PluginPID(s.node, plugin); return pid != 0 })
	require.NoError(s.t, syscall.Kill(pid, syscall.SIGSTOP))
	time.Sleep(outage)
	require.NoError(s.t, syscall.Kill(pid, syscall.SIGCONT))
}

func (s strike) failGPU() {
	gpu := strconv.Itoa(s.random.IntN(gpusPerNode))
	s.c.Must(s.c.Command(s.c.Programs().DevicePlugin, "fail", "-dir", s.node.Dir+"/data", gpu))
	time.Sleep(2 * outage)
	s.c.Must(s.c.Command(s.c.Programs().DevicePlugin, "clear", "-dir", s.node.Dir+"/data", gpu))
}
