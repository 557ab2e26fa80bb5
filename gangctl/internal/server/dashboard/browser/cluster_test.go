//go:build browser && linux

package browser_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// submit runs a shell script with "gangctl submit", and returns the job's ID.
func submit(c *harness.Cluster, name, flags, script string) string {
	c.T().Helper()
	args := append([]string{"submit", "-name", name, "-cpu", "20", "-memory", "32M"}, strings.Fields(flags)...)
	return strings.TrimSpace(c.Gangctl(append(args, "--", "sh", "-c", script)...))
}

// newLatch returns a shell command that waits until open is called.
func newLatch(c *harness.Cluster) (wait string, open func()) {
	file := filepath.Join(harness.TempDir(c.T()), "open")
	return fmt.Sprintf("until [ -e %s ]; do sleep 0.3; done", file), func() { require.NoError(c.T(), os.WriteFile(file, nil, 0o600)) }
}

// jobspec has the ID, further blocks of the job, the count and the milli to fill in.
const jobspec = `job %q {
  type = "batch"
  %s
  group "worker" {
    count = %d
    task "train" {
      driver = "caravan"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
      resources {
        cpu    = 20
        memory = 32
        device "nvidia/milligpu" { count = %d }
      }
    }
  }
}`

const hold = `constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
`
