package fit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// echoJob prints $SAID in each of its members. Its holes are the ID, more of the job, the count and more of the task.
const echoJob = `job %q {
  type = "batch"
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  %s
  group "g" {
    count = %d
    task "t" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo $GANG_SIZE $SAID"]
      }
      resources { memory = 32 }
      %s
    }
  }
}`

// said waits until a job has succeeded, and returns what the allocations of it or its derived jobs printed.
func said(t *testing.T, c *harness.Cluster, job string) []string {
	c.WaitState(job, "succeeded")
	jobs, _, err := c.API.Jobs().PrefixList(job)
	require.NoError(t, err)
	var lines []string
	for _, listed := range jobs {
		for _, alloc := range c.Allocs(listed.ID) {
			lines = append(lines, c.Output(alloc.ID, "t"))
		}
	}
	return lines
}

// Nomad decides the first two by a race and by the order of a map, hence the several members.
func TestWhatTheRewriteCouldLoseReachesTheTask(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 0)})
	c.Together(map[string]harness.Subtest{
		"the variables of a template that renders once": func(t *testing.T, c *harness.Cluster) {
			job := fmt.Sprintf(echoJob, "once", "", 2, "template {\n data = \"SAID=hello\"\n destination = \"local/env\"\n env = true\n once = true\n}")
			if _, err := c.API.Jobs().ParseHCL(job, false); err != nil && strings.Contains(err.Error(), `"once" is not expected`) {
				t.Skip("Nomad has such templates from 1.10.2 on")
			}
			c.Submit(job)
			require.Equal(t, []string{"2 hello\n", "2 hello\n"}, said(t, c, "once"))
		},
		"an independent member's index": func(t *testing.T, c *harness.Cluster) {
			c.Submit(fmt.Sprintf(echoJob, "index", `meta { gang_mode = "independent" }`, 4, `env { SAID = "shard-${NOMAD_ALLOC_INDEX}" }`))
			require.ElementsMatch(t, []string{"4 shard-0\n", "4 shard-1\n", "4 shard-2\n", "4 shard-3\n"}, said(t, c, "index"))
		},
		"a launch's parent": func(t *testing.T, c *harness.Cluster) {
			c.Submit(fmt.Sprintf(echoJob, "parent", "parameterized {}", 1, `env { SAID = "of ${NOMAD_JOB_PARENT_ID}" }`))
			launch, _, err := c.API.Jobs().Dispatch("parent", nil, nil, "", nil)
			require.NoError(t, err)
			require.Equal(t, []string{"1 of parent\n"}, said(t, c, launch.DispatchedJobID))
		},
	})
}
