package history_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	prices = `prices = { "T4" = 3600 }`
	queues = `
queue "lab" {
  queue "vision" {}
}
queue "default" {}
`
)

var oneNode = []harness.NodeSpec{{GPUs: 2, GPUModel: "T4"}}

// testCommands runs on both databases.
func testCommands(c *harness.Cluster) {
	c.Together(map[string]harness.Subtest{"attempts and the bill": testAttemptsAndBill, "rerun of an array, collected": testRerunArray})
	// Another test's garbage collection could take this job's output before it is read.
	c.Run("a collected job and its rights", testCollected)
}

func testAttemptsAndBill(t *testing.T, c *harness.Cluster) {
	dora := c.User("=dora")
	id := submit(dora, "-name", "twice", "-n", "2", "-gang", "-gpus", "0.25", "-retries", "1", "-queue", "vision", "sh", "-c", "sleep 1; test $GANG_ATTEMPT = 2 || exit 3")
	c.EndsAs(id, "succeeded")
	r := recorded(dora, "twice")
	assert.Equal(t, []string{id, "=dora", "vision", "sh"}, []string{r.ID, r.User, r.Queue, r.Command[0]})
	require.Len(t, r.Bookings, 4)
	first, last := r.Bookings[0], r.Bookings[3]
	assert.Equal(t, []any{1, "failure", "node-1", "T4", 250}, []any{first.Attempt, first.Cause, first.Node, first.GPUs[0].Model, first.GPUs[0].Milli})
	assert.Contains(t, []int{first.ExitCode, r.Bookings[1].ExitCode}, 3)
	assert.Equal(t, []any{2, 1, "succeeded", 0}, []any{last.Attempt, last.Rank, last.Cause, last.ExitCode})
	assert.Regexp(t, `Command = sh -c 'sleep 1; .* 1 \S+ \S+ \S+ \S+ failure .* 0.25 of GPU-\S+ \(T4\)`, words(dora.Gangctl("history", id)))
	assert.Len(t, rows(c, dora.Gangctl("history", "-csv", "-run", r.Run)), 4)

	assert.Equal(t, []string{id}, listed(dora, "-mine", "-queue", "lab", "-state", "failed,succeeded", "-since", "1h"))
	for _, filter := range [][]string{{"-state", "failed"}, {"-queue", "default"}, {"-until", "1h"}, {"-since", "now"}} {
		assert.Empty(t, listed(dora, append(filter, "-mine")...), filter)
	}
	assert.Subset(t, rows(c, dora.Gangctl("history", "-csv", "-mine"))[0], map[string]string{"id": id, "user": "'=dora", "attempts": "2", "gpus": "0.5"})

	// The first attempt lies before this period, and the second crosses its start.
	since, hours := last.From.Add(time.Second/2), 0.0
	for _, b := range r.Bookings[2:] {
		hours += max(min(b.Until.Sub(since), b.Until.Sub(b.From)), 0).Hours() / 4
	}
	for by, subject := range map[string]string{"user": "=dora", "job": id, "queue": "vision", "model": "T4"} {
		bill := decode[struct{ Lines []map[string]any }](dora, "usage", "-since", since.Format(time.RFC3339Nano), "-by", by, "-user", "=dora")
		require.Len(t, bill.Lines, 1)
		assert.Equal(t, subject, bill.Lines[0][by])
		assert.InDelta(t, hours, bill.Lines[0]["booked_gpu_hours"], 1e-9)
		assert.InDelta(t, hours*3600, bill.Lines[0]["cost"], 1e-5)
	}
	assert.Contains(t, words(dora.Gangctl("usage")), "QUEUE NAMESPACE BOOKED GPU-HOURS USED GPU-HOURS SINCE")
}

func testRerunArray(t *testing.T, c *harness.Cluster) {
	emil := c.User("emil")
	logs := harness.TempDir(t)
	require.NoError(t, os.Chmod(logs, 0o777))
	id := submit(emil, "-name", "sweep", "-output", logs+"/%j-%r", "-array", "4,17,23", "sh", "-c", `echo "$GANG_RANK of $GANG_SIZE"; exit $((GANG_RANK % 2 * GANG_RANK))`)
	c.EndsAs(id, "failed")
	check := func(again string) {
		assert.NotEqual(t, id, again)
		c.EndsAs(again, "failed")
		r := recorded(emil, again)
		assert.Equal(t, []any{"17,23", 2}, []any{r.FailedIndexes, len(r.Bookings)})
		output, err := os.ReadFile(filepath.Join(logs, again+"-17"))
		require.NoError(t, err)
		assert.Equal(t, "17 of 3\n", string(output))
	}
	check(rerun(emil, "-failed", "sweep"))
	assert.Equal(t, "17,23", recorded(emil, id).FailedIndexes)
	c.Eventually("the output to be kept", func() bool {
		_, body := get(emil, "/v1/history/output?run="+recorded(emil, id).Run)
		return strings.Count(body, "stdout") == 2
	})
	c.Collect(id)
	check(rerun(emil, "-failed", id))

	assert.Equal(t, []int{4, 17, 23}, recorded(emil, id).ranks())
	assert.Equal(t, []struct{ Rank int }{{4}, {17}, {23}}, decode[run](emil, "status", id).Members)
	assert.Equal(t, "[17] 17 of 3\n", emil.Gangctl("logs", "-rank", "17", id))
	assert.Contains(t, emil.TryGangctl("logs", id).Stderr, "no longer has the logs of 1 member;")
	assert.Equal(t, "1", rows(c, emil.Gangctl("history", "-csv", "-mine"))[0]["attempts"])
}

func testCollected(t *testing.T, c *harness.Cluster) {
	_, err := c.API.Namespaces().Register(&api.Namespace{Name: "team"}, nil)
	require.NoError(t, err)
	outsider := c.User("carol")
	c = c.In("team")
	alice, bob := c.User("alice"), c.User("bob")
	id := submit(alice, "-name", "train", "-gpus", "0.5", "-env", "KEY=hush", "sh", "-c", "echo $KEY; exit 5")
	c.EndsAs(id, "failed")
	r := recorded(alice, id)
	output := "/v1/history/output?namespace=team&run=" + r.Run
	c.Eventually("the output to be kept", func() bool { _, body := get(alice, output); return strings.Contains(body, "stdout") })
	c.Collect(id)
	assert.Regexp(t, "User = alice State = failed .* Exit code = 5", words(alice.Gangctl("status", "train")))
	assert.Equal(t, 5, alice.TryGangctl("wait", "train").Code)
	assert.Equal(t, "[0] hush\n", alice.Gangctl("logs", "train"))

	reader := c.User("rita", "read-job")
	readsAll := []string{
		"/v1/history?namespace=team", "/v1/history/bill?namespace=team", "/v1/history/workload?namespace=team",
		"/v1/history/job?namespace=team&id=" + id, "/v1/history/jobspec?namespace=team&run=" + r.Run,
	}
	for name, caller := range map[string]struct {
		*harness.Cluster
		jobs, logs int
	}{
		"management":        {c, 200, 200},
		"read-job":          {reader, 200, 403},
		"read-logs as well": {c.User("rita", "read-job", "read-logs"), 200, 200},
		"read-logs alone":   {c.User("rita", "read-logs"), 403, 403},
		"list-jobs alone":   {c.User("rita", "list-jobs"), 403, 403},
		"policy read":       {c.UserWithRules("rita", `namespace "team" { policy = "read" }`), 200, 403},
		"a pattern":         {c.UserWithRules("rita", `namespace "te*" { policy = "write" }`), 200, 200},
		"a closer rule":     {c.UserWithRules("rita", `namespace "*" { policy = "write" }`+"\n"+`namespace "t*" { policy = "read" }`), 200, 403},
		"another namespace": {outsider, 403, 403},
		"no token":          {c.WithEnv("NOMAD_TOKEN="), 403, 403},
	} {
		for _, path := range readsAll {
			status, _ := get(caller.Cluster, path)
			assert.Equal(t, caller.jobs, status, "%s: %s", name, path)
		}
		status, _ := get(caller.Cluster, output)
		assert.Equal(t, caller.logs, status, name)
	}
	for _, path := range []string{"/v1/history", "/v1/history/bill?by=job", "/v1/history/workload", "/v1/history/jobspec?run=" + r.Run, "/v1/history/output?run=" + r.Run} {
		_, body := get(outsider, path)
		assert.NotRegexp(t, id+"|hush|stdout", body, path)
	}

	assert.Contains(t, refusal(reader, "rerun", id), "Permission denied")
	assert.Contains(t, refusal(bob, "rerun", "train"), "belongs to alice")
	assert.Contains(t, refusal(bob, "rerun", "-failed", id), "-failed is for arrays")
	result := bob.TryGangctl("rerun", "-wait", id)
	require.Equal(t, 5, result.Code, result)
	again := recorded(bob, "train")
	assert.Equal(t, []any{strings.TrimSpace(result.Stdout), "bob", r.Command}, []any{again.ID, again.User, again.Command})
	assert.Equal(t, id, recorded(alice, "train").ID)
}

// get asks the controller with a view's token.
func get(c *harness.Cluster, path string) (status int, body string) {
	t := c.T()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.RunningController().Address+path, nil)
	require.NoError(t, err)
	request.Header.Set("X-Nomad-Token", c.OwnToken())
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// jobspec has its ID and its meta filled in.
const jobspec = `job %q {
  type = "batch"
  meta {
    %s
  }
  group "main" {
    scaling {
      max = 3
    }
    task "main" {
      driver = "caravan"
      config {
        command = "true"
      }
      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}`

func testRerunJobspec(t *testing.T, c *harness.Cluster) {
	finn, gina := c.User("finn"), c.User("gina")
	finn.Gangctl("run", c.WriteFile("job.hcl", fmt.Sprintf(jobspec, "prepare", "")))
	runs := func(count int) {
		c.Eventually(fmt.Sprint(count, " runs"), func() bool { return len(listed(finn, "-mine", "-state", "succeeded")) == count })
	}
	assert.Equal(t, "prepare", rerun(finn, "-wait", "prepare"))
	runs(2)
	c.Collect("prepare")
	assert.Equal(t, "prepare", rerun(finn, "-wait", "prepare"))
	runs(3)
	assert.Regexp(t, `^prepare-\w{8}$`, rerun(gina, "-wait", "prepare"))

	finn.Gangctl("run", c.WriteFile("job.hcl", fmt.Sprintf(jobspec, "once", `gang_rerun = "never"`)))
	assert.Regexp(t, `^once-\w{8}$`, rerun(finn, "-wait", "once"))
	runs(5)

	dependent := submit(gina, "-after-failure", "prepare", "true")
	c.EndsAs(dependent, "cancelled")
	assert.Regexp(t, "to fail, and that ended as succeeded: rerun that first", refusal(gina, "rerun", dependent))
	rerun(gina, "-wait", "-no-dependencies", dependent)

	waiting := submit(gina, "-gpus", "3", "true")
	assert.Contains(t, refusal(gina, "rerun", waiting), "it is queued")
	assert.Contains(t, refusal(gina, "history", waiting), "enters the history when it starts or ends")
	gina.Gangctl("cancel", waiting)
	assert.Equal(t, "cancelled", recorded(gina, waiting).State)
}

func testExport(t *testing.T, c *harness.Cluster) {
	id := submit(c, "-n", "2", "-gang", "-gpus", "0.3", "-priority", "70", "-queue", "vision", "-walltime", "10m", "sleep", "2")
	c.EndsAs(id, "succeeded")
	recorded(c, id)
	export := func(flags ...string) (found []map[string]string) {
		pods := filepath.Join(t.TempDir(), "pods.csv")
		c.Gangctl(append([]string{"sim", "export", "-nodes", pods + ".nodes", "-pods", pods}, flags...)...)
		text, err := os.ReadFile(pods)
		require.NoError(t, err)
		for _, row := range rows(c, string(text)) {
			if strings.HasPrefix(row["name"], id) {
				found = append(found, row)
			}
		}
		return found
	}
	// Nomad and the history must tell the same.
	check := func(name string) (length int) {
		found := export()
		require.Len(t, found, 1)
		assert.Regexp(t, name, found[0]["name"])
		assert.Subset(t, found[0], map[string]string{
			"members": "2", "cpu_milli": "50", "memory_mib": "64", "num_gpu": "1", "gpu_milli": "300", "priority": "70", "queue": "vision", "walltime": "600",
		})
		assert.Empty(t, export("-since", "now"))
		from, errFrom := strconv.Atoi(found[0]["creation_time"])
		until, errUntil := strconv.Atoi(found[0]["deletion_time"])
		require.Equal(t, []error{nil, nil}, []error{errFrom, errUntil})
		return until - from
	}
	inNomad := check(`/v\d+$`)
	c.Collect(id)
	assert.Equal(t, inNomad, check("/attempt1$"))
}
