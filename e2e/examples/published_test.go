// Package examples_test runs the examples that are shaped like published jobspecs, as they are shipped.
package examples_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const controllerConfig = `
restart_delay = "100ms"
preemption { min_run_time = "0s" }
`

func TestExamples(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 2), Controller: harness.ControllerSpec{Config: controllerConfig}})
	// It has the cluster to itself, since its preemptor takes every GPU.
	c.Run("finetune", finetune)
	c.Together(map[string]harness.Subtest{
		"inference": inference, "notebook": notebook,
		"no example has a warning": noExampleWarns, "plan and status warn alike": planAndStatusWarnAlike,
	})
}

// get asks the one instance of a service.
func get(c *harness.Cluster, service, path, key string) (status int, body string, err error) {
	instances, _, err := c.API.Services().Get(service, c.Query())
	if err != nil || len(instances) != 1 {
		return 0, "", errors.Join(err, fmt.Errorf("%s has %d instances", service, len(instances)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	address := net.JoinHostPort(instances[0].Address, strconv.Itoa(instances[0].Port))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// waitAnswer waits until a service answers with some text, and returns the whole answer.
func waitAnswer(c *harness.Cluster, service, path, key, text string) (body string) {
	c.Poll(service+" to answer with "+text, func() error {
		status, answer, err := get(c, service, path, key)
		if body = answer; err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("it answers %d: %s", status, body)
		}
		return err
	})
	return body
}

// waitReplacement waits until a job of one member runs in another allocation, and returns its ID.
func waitReplacement(c *harness.Cluster, job, former string) string {
	return c.WaitStatus(job, "a new allocation", func(s harness.Status) bool {
		return s.State == "running" && len(s.Members) == 1 && s.Members[0].AllocID != former
	}).Members[0].AllocID
}

func inference(t *testing.T, c *harness.Cluster) {
	file, revision := harness.Example("inference.nomad.hcl"), regexp.MustCompile(`"revision": "\w+"`)
	c.SubmitFile(file)
	first := c.WaitState("inference", "running").Members[0]
	require.Contains(t, c.WaitStdout(first.AllocID, "server", "serving on "+first.GPUs[0].UUID), "fetching")
	cached := revision.FindString(waitAnswer(c, "inference", "/v1/models", "", "8192"))
	require.NotEmpty(t, cached)
	c.Eventually("its check passes", func() bool {
		checks, _ := c.API.Allocations().Checks(first.AllocID, c.Query())
		for _, check := range checks {
			return check.Status == "success"
		}
		return false
	})

	// A new tag and a new key leave it in its allocation.
	c.SubmitFile(file, `tags=["llm","public"]`)
	c.Eventually("the new tag", func() bool {
		instances, _, _ := c.API.Services().Get("inference", c.Query())
		return len(instances) == 1 && len(instances[0].Tags) == 2
	})
	c.Nomad("var", "put", "nomad/jobs/inference", "api_key=sesame")
	waitAnswer(c, "inference", "/v1/models", "", "wrong key")
	waitAnswer(c, "inference", "/v1/models", "sesame", cached)
	require.Len(t, c.Allocs("inference"), 1)

	// An update and a crash each give it a new allocation, which has the cache.
	c.SubmitFile(file, "context_length=4096")
	second := waitReplacement(c, "inference", first.AllocID)
	require.Contains(t, waitAnswer(c, "inference", "/v1/models", "sesame", "4096"), cached)
	c.Nomad("alloc", "signal", "-s", "SIGKILL", "-task", "server", second)
	third := waitReplacement(c, "inference", second)
	require.Contains(t, c.WaitStdout(third, "server", "serving on"), "in the cache")
	waitAnswer(c, "inference", "/v1/models", "sesame", cached)
	require.Contains(t, c.Status("inference").JSON, `"restarts": 1`, "only the crash was a failure")
}

func notebook(t *testing.T, c *harness.Cluster) {
	home := harness.TempDir(t)
	require.NoError(t, os.WriteFile(filepath.Join(home, "old.txt"), []byte("yesterday's work"), 0o644))
	c.SubmitFile(harness.Example("notebook.nomad.hcl"), "home="+home)
	member := c.WaitState("notebook", "running").Members[0]
	require.Len(t, member.GPUs, 1)
	waitAnswer(c, "notebook", "/old.txt", "", "yesterday's work")
	c.WaitStdout(member.AllocID, "announce", "the notebook is at http://")
	c.WaitStdout(member.AllocID, "autosave", "saved")
	c.Eventually("the poststart task has ended", func() bool { return c.Alloc(member.AllocID).TaskStates["announce"].State == "dead" })

	work := filepath.Join(c.AllocDir(member.AllocID), "alloc", "data", "work")
	require.NoError(t, os.WriteFile(filepath.Join(work, "new.txt"), []byte("today's work"), 0o644))
	require.Equal(t, 1, c.Status("notebook").Attempt, "a hook that has ended is no failure")
	c.StopJobs("notebook")
	require.Contains(t, c.Output(member.AllocID, "save"), "saved")
	require.FileExists(t, filepath.Join(home, "new.txt"))
	c.WaitState("notebook", "cancelled")
}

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
      resources {
        device "nvidia/gpu" { count = 2 }
      }
    }
  }
}`

func finetune(t *testing.T, c *harness.Cluster) {
	const sample = "a line of the dataset"
	data := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, sample) }))
	defer data.Close()
	file, variables := harness.Example("finetune.nomad.hcl"), []string{"output=" + harness.TempDir(t), "dataset=" + data.URL + "/samples.txt"}
	lastSaved := func(allocID string) int {
		saves := regexp.MustCompile(`saved step (\d+)`).FindAllStringSubmatch(c.Output(allocID, "train"), -1)
		step, err := strconv.Atoi(saves[len(saves)-1][1])
		require.NoError(t, err)
		return step
	}

	c.SubmitFile(file, append(variables, "steps=1000000")...)
	first := c.WaitState("finetune", "running").Members[0]
	output := c.WaitStdout(first.AllocID, "train", "saved step 10")
	require.Len(t, first.GPUs, 2)
	for _, gpu := range first.GPUs {
		require.Contains(t, output, gpu.UUID)
	}

	c.Submit(urgent)
	c.WaitState("urgent", "succeeded")
	second := waitReplacement(c, "finetune", first.AllocID)
	c.WaitStdout(second, "train", fmt.Sprintf("starting at step %d on", lastSaved(first.AllocID)))
	require.Contains(t, c.Status("finetune").JSON, `"restarts": 0`)

	// With fewer steps than it has done, it ends at once. The sum shows that it lost and repeated none.
	c.SubmitFile(file, append(variables, "steps=1")...)
	c.WaitState("finetune", "succeeded")
	last, steps := c.WaitAllocs("finetune", 3, api.AllocClientStatusComplete)[2], lastSaved(second)
	require.Contains(t, c.Output(last.ID, "train"), fmt.Sprintf("done after %d steps, with the sum %d", steps, steps*len(sample)))
}
