// Package device_test runs the device plugin on real agents, over the stand-in for NVML.
package device_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// onStandIn returns a node whose plugins find the stand-in as they would NVIDIA's library.
func onStandIn(standIn *gputest.StandIn, config ...string) harness.NodeSpec {
	return harness.NodeSpec{
		Env:          []string{"LD_LIBRARY_PATH=" + standIn.Dir},
		DeviceConfig: strings.Join(append(config, `poll_interval = "200ms"`), "\n"),
	}
}

// job is a batch job of one task, which prints its GPU variables and sleeps.
type job struct {
	name    string
	held    bool
	members int
	// devices is the device blocks, and task anything else for the task's block.
	devices, task string
	// meta is the body of the job's meta block.
	meta string
	// script runs before the variables are printed.
	script string
}

func device(name string, count int, constraints ...string) string {
	return fmt.Sprintf("device %q {\ncount = %d\n%s\n}\n", name, count, strings.Join(constraints, "\n"))
}

func milli(count int, constraints ...string) string {
	return device("nvidia/milligpu", count, constraints...)
}

func attribute(name, operator, value string) string {
	return fmt.Sprintf("constraint {\nattribute = \"${device.attr.%s}\"\noperator = %q\nvalue = %q\n}", name, operator, value)
}

func (j job) submit(c *harness.Cluster) {
	hold, driver := "", "raw_exec"
	if j.held {
		hold, driver = "constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}", names.Driver
	}
	script := j.script + "\nenv | grep -E '^(CUDA|NVIDIA|CARAVAN)_'; echo printed; exec sleep 600"
	c.Submit(fmt.Sprintf(`
job %q {
  type = "batch"
  %s
  meta { %s }
  group "main" {
    count = %d
    task "main" {
      driver = %q
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      %s
      resources {
        cpu    = 20
        memory = 64
        %s
      }
    }
  }
}`, j.name, hold, j.meta, max(j.members, 1), driver, script, j.task, j.devices))
}

// run submits a job of one member, and returns its variables once it runs.
func (j job) run(c *harness.Cluster) map[string]string {
	j.submit(c)
	return variables(c, c.WaitAllocs(j.name, 1, "running")[0].ID)
}

// isBlocked submits a job without the hold, and checks that Nomad finds no room for it.
func (j job) isBlocked(t *testing.T, c *harness.Cluster) {
	j.submit(c)
	c.Eventually("a blocked evaluation of "+j.name, func() bool {
		evaluations, _, err := c.API.Jobs().Evaluations(j.name, nil)
		require.NoError(t, err)
		require.Empty(t, c.Allocs(j.name))
		return slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool { return e.Status == "blocked" })
	})
}

func variables(c *harness.Cluster, allocID string) map[string]string {
	env := map[string]string{}
	for line := range strings.SplitSeq(c.WaitStdout(allocID, "main", "printed"), "\n") {
		if key, value, ok := strings.Cut(line, "="); ok {
			env[key] = value
		}
	}
	return env
}

// groups waits until a node offers so many GPUs as slices, and returns them by UUID.
func groups(c *harness.Cluster, node, count int) map[string]*api.NodeDeviceResource {
	var found map[string]*api.NodeDeviceResource
	c.Poll(fmt.Sprint(count, " GPUs"), func() (err error) {
		if found, err = tryGroups(c, node); err == nil && len(found) != count {
			err = fmt.Errorf("the node has %d", len(found))
		}
		return err
	})
	return found
}

func tryGroups(c *harness.Cluster, node int) (map[string]*api.NodeDeviceResource, error) {
	info, _, err := c.API.Nodes().Info(c.Node(node).ID, nil)
	if err != nil {
		return nil, err
	}
	found := map[string]*api.NodeDeviceResource{}
	for _, group := range info.NodeResources.Devices {
		if names.SliceMilli(group.Type) > 0 {
			found[group.Name] = group
		}
	}
	return found, nil
}

// waitHealth waits until every slice of a GPU of node 1 has a problem that contains want, or is
// healthy if want is empty.
func waitHealth(c *harness.Cluster, uuid, want string) { waitHealthOn(c, 1, uuid, want) }

func waitHealthOn(c *harness.Cluster, node int, uuid, want string) {
	c.Poll(fmt.Sprintf("%s to have the health %q", uuid, want), func() error {
		found, err := tryGroups(c, node)
		if err != nil || found[uuid] == nil {
			return fmt.Errorf("it is not offered (%w)", err)
		}
		for _, slice := range found[uuid].Instances {
			if slice.Healthy != (want == "") || !strings.Contains(slice.HealthDescription, want) {
				return fmt.Errorf("it has %+v", *slice)
			}
		}
		return nil
	})
}

func waitLog(c *harness.Cluster, node int, text string) {
	c.Eventually("the agent to log "+text, func() bool {
		log, _ := os.ReadFile(c.Node(node).LogFile)
		return strings.Contains(string(log), text)
	})
}

// operate runs one of the plugin's commands on node 1.
func operate(c *harness.Cluster, command string, args ...string) string {
	dir := c.Node(1).Dir
	args = append([]string{command, "-dir", filepath.Join(dir, "data")}, args...)
	return c.Must(exec.Command(filepath.Join(dir, "plugins", names.DevicePlugin), args...))
}
