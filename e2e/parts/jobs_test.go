// Package parts_test has the jobs that run as derived jobs: arrays, independent services, and the
// launches of periodic and parameterized jobs.
package parts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// job is a held job of one group, whose members run a script with $OUT naming a shared folder.
type job struct {
	id, kind, script, out string
	count, milli          int
	// These go in the blocks of their names.
	inJob, inGroup, inTask string
}

func (j job) hcl() string {
	return fmt.Sprintf(`job %q {
  type = %q
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  %s
  group "w" {
    count = %d
    %s
    task "t" {
      driver = "caravan"
      env { OUT = %q }
      config {
        command = "sh"
        args    = ["-c", %q]
      }
      %s
      resources {
        memory = 32
        device "nvidia/milligpu" { count = %d }
      }
    }
  }
}`, j.id, j.kind, j.inJob, j.count, j.inGroup, j.out, j.script, j.inTask, j.milli)
}

// lines returns what the members have appended to $OUT/log, sorted.
func (j job) lines() []string {
	content, _ := os.ReadFile(filepath.Join(j.out, "log")) // It isn't there until the first line is.
	lines := strings.Fields(string(content))
	slices.Sort(lines)
	return lines
}

func jobsUnder(t require.TestingT, c *harness.Cluster, id string) []*api.JobListStub {
	jobs, _, err := c.API.Jobs().List(&api.QueryOptions{Prefix: id + "/"})
	require.NoError(t, err)
	return jobs
}

func listed(c *harness.Cluster, prefix string) []string {
	var ids []string
	for _, status := range c.Statuses() {
		if strings.HasPrefix(status.ID, prefix) {
			ids = append(ids, status.ID)
		}
	}
	return ids
}
