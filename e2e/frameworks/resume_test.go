//go:build frameworks

package frameworks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	trainingSteps = 300
	// importTime is how long PyTorch may take to start on a busy machine.
	importTime = 10 * time.Minute
)

// urgent needs nearly all the memory of both nodes.
const urgent = `job "urgent" {
  type     = "batch"
  priority = 90
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  group "g" {
    count = 2
    task "t" {
      driver = "caravan"
      config { command = "true" }
      resources { memory = 7000 }
    }
  }
}`

// resumes preempts the example. A wrapper, if given, is a bash script that runs it.
func resumes(checkpoints, wrapper string) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		name := filepath.Base(t.Name())
		c.Nomad("namespace", "apply", name)
		c = c.In(name)
		c.SubmitFile(resumeJobspec(t, wrapper), "prefix="+prefix("pytorch"),
			"checkpoint="+filepath.Join(checkpoints, name+".pt"), "steps="+strconv.Itoa(trainingSteps))
		require.Eventually(t, func() bool { return strings.Contains(trainingLog(c), "step 5\n") }, importTime, 200*time.Millisecond)

		first := c.Allocs("resume")
		c.Submit(urgent)
		c.WaitState("urgent", "succeeded")
		for _, alloc := range first {
			assert.NotContains(t, c.Stderr(alloc.ID, "main"), "Traceback")
			if wrapper != "" {
				assert.Contains(t, c.Output(alloc.ID, "main"), "torchrun exited with 0\ncleaned up\n")
			}
		}
		require.Eventually(t, func() bool { return strings.Contains(trainingLog(c), "ok: ") }, importTime, time.Second)
		status := c.WaitState("resume", "succeeded", "failed")
		assert.Equal(t, []any{"succeeded", 2}, []any{status.State, status.Attempt})

		log := trainingLog(c)
		saved := regexp.MustCompile(`saved step (\d+)`).FindStringSubmatch(log)
		require.NotNil(t, saved, log)
		want := "starting after step 0\n"
		for step := 1; step <= trainingSteps; step++ {
			if want += fmt.Sprintf("step %d\n", step); strconv.Itoa(step) == saved[1] {
				want += fmt.Sprintf("saved step %d\nstarting after step %d\n", step, step)
			}
		}
		assert.Equal(t, want+fmt.Sprintf("ok: the optimizer took %d steps\n", trainingSteps), log)
		t.Logf("it saved and resumed at step %s of %d", saved[1], trainingSteps)
	}
}

// resumeJobspec returns the example's path, or that of a copy whose command is the wrapper.
func resumeJobspec(t *testing.T, wrapper string) string {
	path := harness.Example("frameworks/pytorch/resume.nomad.hcl")
	if wrapper == "" {
		return path
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Dir(path))))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	wrapped := strings.NewReplacer(`"torchrun"`, `"bash"`, `["local/resume.py"]`, fmt.Sprintf(`["-c", %q]`, wrapper)).Replace(string(text))
	path = filepath.Join(dir, filepath.Base(path))
	require.NoError(t, os.WriteFile(path, []byte(wrapped), 0o644))
	return path
}

// trainingLog is what rank 0 has printed in all attempts.
func trainingLog(c *harness.Cluster) string {
	var log strings.Builder
	for _, alloc := range c.Allocs("resume") {
		for line := range strings.Lines(c.Stdout(alloc.ID, "main")) {
			if strings.Contains(line, "step") {
				log.WriteString(line)
			}
		}
	}
	return log.String()
}
