package examples_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// differences returns the warnings about a jobspec's groups in the JSON of a plan or a status.
func differences(t *testing.T, answer string) []string {
	var parsed struct {
		Verdict, Reason string
		Warnings        []string
	}
	require.NoError(t, json.Unmarshal([]byte(answer), &parsed))
	require.NotEqual(t, "invalid", parsed.Verdict, parsed.Reason)
	var found []string
	for _, warning := range parsed.Warnings {
		if strings.HasPrefix(warning, `group "`) {
			found = append(found, warning)
		}
	}
	return found
}

func noExampleWarns(t *testing.T, c *harness.Cluster) {
	held := 0
	for _, pattern := range []string{"*.nomad.hcl", "frameworks/*/*.nomad.hcl"} {
		files, err := filepath.Glob(harness.Example(pattern))
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			if strings.Contains(string(text), "${meta.gang_admitted}") {
				// Some read files beside them, which only Nomad's own command can.
				parse := c.Command("nomad", "job", "run", "-output", file)
				parse.Dir, parse.Env = filepath.Dir(file), append(parse.Env, "NOMAD_VAR_checkpoint=/checkpoint")
				assert.Empty(t, differences(t, c.Gangctl("plan", "-json", c.WriteFile("job.json", c.Must(parse)))), file)
				held++
			}
		}
	}
	require.Greater(t, held, 10)
}

// demanding never starts. Its blocks stand at each level from which Nomad hands them down.
const demanding = `job "demanding" {
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  constraint {
    attribute = "${node.class}"
    value     = "absent"
  }
  update { min_healthy_time = "1m" }
  reschedule { delay = "1m" }
  group "a" {
    migrate { health_check = "task_states" }
    disconnect { lost_after = "1h" }
    task "t" {
      driver = "caravan"
      config { command = "true" }
      restart { attempts = 9 }
    }
  }
  group "b" {
    update { max_parallel = 0 }
    reschedule { delay = "30s" }
    restart { attempts = 0 }
    task "t" {
      driver = "caravan"
      config { command = "true" }
    }
  }
}`

func planAndStatusWarnAlike(t *testing.T, c *harness.Cluster) {
	planned := differences(t, c.Gangctl("plan", "-json", c.WriteFile("demanding.hcl", demanding)))
	require.Len(t, planned, 5)
	for i, block := range []string{"the restart block", "the reschedule block", "disconnect.lost_after", "the update block", "the migrate block"} {
		require.Contains(t, planned[i], `group "a": `+block)
	}
	c.Submit(demanding)
	require.Equal(t, planned, differences(t, c.WaitState("demanding", "queued").JSON))
}
