//go:build long

package ha_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

func TestControllerAsANomadJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 1), ACL: true, NoController: true})
	c.Nomad("namespace", "apply", "research")
	controllers := runControllerJob(c)

	gang := newJob(t, c.In("research"), "gang", 2, "milli=600").submit().waitRuns(1)
	for _, controller := range controllers {
		assert.NotRegexp(t, `ERROR|WARN`, c.Stderr(controller.ID, "agent"))
		c.Nomad("alloc", "stop", "-detach", controller.ID)
	}
	gang.undisturbed()
	gang.finish()
}

// Nomad before 2.0.4 gives a workload identity no plan.
func TestControllerAsANomadJobWorksWithoutPlans(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 1), ACL: true, NoController: true})
	runControllerJob(c, `config=start_timeout = "4s"`+"\npreemption {\nmin_run_time = \"0s\"\n}\n")
	newJob(t, c, "first", 1).submit().waitRuns(1).finish()

	// A client that stands still can't set its member up, so the gang is rolled back.
	c.Node(1).Signal(syscall.SIGSTOP)
	defer c.Node(1).Signal(syscall.SIGCONT)
	gang := newJob(t, c, "gang", 2, "milli=1000").submit()
	c.WaitStatus(gang.name, "a rollback", func(s harness.Status) bool { return strings.Contains(s.Reason, "after 4s") })
	c.Node(1).Signal(syscall.SIGCONT)
	gang.waitRuns(1)

	const urgent = `job "urgent" {
  type     = "batch"
  priority = 90
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  group "w" {
    %s
    task "main" {
      driver = "caravan"
      config { command = "/bin/true" }
      resources {
        device "nvidia/milligpu" { count = 1000 }
      }
    }
  }
}`
	c.Submit(fmt.Sprintf(urgent, `volume "data" {
      type            = "csi"
      source          = "datta"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }`))
	c.WaitStatus("urgent", "the volume's name", func(s harness.Status) bool { return strings.Contains(s.Reason, `no CSI volume "datta"`) })
	gang.staysAt(1)
	require.Equal(t, "running", c.Status(gang.name).State)

	c.Submit(fmt.Sprintf(urgent, ""))
	c.WaitState("urgent", "succeeded")
	gang.waitRuns(2).finish()
}

// runControllerJob returns the allocations of the example's two controllers.
func runControllerJob(c *harness.Cluster, variables ...string) []*api.AllocationListStub {
	c.Nomad("acl", "policy", "apply", "-namespace", "default", "-job", "caravan", "caravan-job", harness.Example("config/controller-policy.hcl"))
	c.SubmitFile(harness.Example("controller.nomad.hcl"), append(variables,
		"driver=raw_exec", "gangctl="+c.Programs().Gangctl, fmt.Sprintf("nomad={NOMAD_ADDR=%q}", c.Servers[0].Address))...)
	return c.WaitAllocs("caravan", 2, "running")
}

func TestUpgradeRestartsNothing(t *testing.T) {
	t.Parallel()
	built, bin := harness.Programs(t), harness.TempDir(t)
	// Each release is a new file, as a package manager leaves it, with other bytes.
	install := func(release string) {
		for _, path := range []string{built.Gangctl, built.DevicePlugin, built.DriverPlugin} {
			program, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(bin, "new"), append(program, release...), 0o755))
			require.NoError(t, os.Rename(filepath.Join(bin, "new"), filepath.Join(bin, filepath.Base(path))))
		}
	}
	install("old")
	options := harness.Options{Nodes: harness.Nodes(1, 2)}
	options.Programs.Gangctl = filepath.Join(bin, "gangctl")
	options.Programs.DevicePlugin, options.Programs.DriverPlugin = filepath.Join(bin, names.DevicePlugin), filepath.Join(bin, names.DriverPlugin)
	c := harness.Start(t, options)
	gang, solo := newJob(t, c, "gang", 2, "milli=600").submit().waitRuns(1), newJob(t, c, "solo", 1).submit().waitRuns(1)
	before := c.WaitState(gang.name, "running").Members

	install("new")
	c.Restart(c.Node(1))
	c.Restart(c.Controller())
	for program, pid := range map[string]func() int{
		"gangctl":          c.Controller().PID,
		names.DevicePlugin: func() int { return harness.PluginPID(c.Node(1), names.DevicePlugin) },
		names.DriverPlugin: func() int { return harness.PluginPID(c.Node(1), names.DriverPlugin) },
	} {
		c.Eventually("the new "+program+" to run", func() bool {
			running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid())) // A replaced file shows as deleted.
			return running == filepath.Join(bin, program)
		})
	}
	gang.undisturbed()
	solo.undisturbed()
	assert.Equal(t, before, c.Status(gang.name).Members)

	next := newJob(t, c, "next", 2, "milli=1000").submit()
	gang.finish()
	solo.finish()
	next.waitRuns(1)
}
