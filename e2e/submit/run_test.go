package submit_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// plain returns a batch job without the hold, with more lines in its job and in its task.
func plain(id, script, inJob, inTask string) string {
	return fmt.Sprintf(`job %q {
  type = "batch"
  %s
  group "main" {
    task "main" {
      driver = "caravan"
      config {
        command = "sh"
        args    = ["-c", %q]
      }
      %s
    }
  }
}`, id, inJob, script, inTask)
}

// pressStart does what the Start button of Nomad's UI does, and returns what Nomad planned for that.
func pressStart(t *testing.T, c *harness.Cluster, id string) *api.JobPlanResponse {
	jobs := c.API.Jobs()
	stored, _, err := jobs.Info(id, c.Query())
	require.NoError(t, err)
	source, _, err := jobs.Submission(id, int(*stored.Version), c.Query())
	require.NoError(t, err)
	job := new(api.Job)
	if json.Unmarshal([]byte(source.Source), job) != nil {
		job, err = jobs.ParseHCLOpts(&api.JobsParseRequest{JobHCL: source.Source, Variables: source.Variables, Canonicalize: true})
		require.NoError(t, err)
	}
	require.Equal(t, stored.Namespace, job.Namespace)
	plan, _, err := jobs.Plan(job, true, &api.WriteOptions{Namespace: *job.Namespace})
	require.NoError(t, err)
	_, _, err = jobs.RegisterOpts(job, &api.RegisterOptions{Submission: source}, &api.WriteOptions{Namespace: *job.Namespace})
	require.NoError(t, err)
	return plan
}

func testStoredSource(t *testing.T, c *harness.Cluster) {
	c.Nomad("namespace", "apply", "ui")
	c = c.In("ui")
	const nowhere = `dynamic "constraint" {
    for_each = var.racks
    content {
      attribute = "${meta.rack}"
      value     = constraint.value
    }
  }`
	withVariables := c.WriteFile("job.hcl", `variable "racks" { type = list(string) }`+"\n"+plain("hcl", "true", nowhere, ""))
	c.Gangctl("run", "-detach", "-var", `racks=["a", "b"]`, withVariables)
	wrapped := c.Nomad("job", "run", "-output", c.WriteFile("job.hcl", plain("json", "true", `datacenters = ["nowhere"]`, "")))
	c.Gangctl("run", "-detach", c.WriteFile("job.json", wrapped))
	for _, id := range []string{"hcl", "json", submit(t, c, "-gpus", "8", "echo", "${x}")} {
		assert.Equal(t, "None", pressStart(t, c, id).Diff.Type, id)
		c.Gangctl("cancel", id)
	}

	c.Gangctl("run", c.WriteFile("job.hcl", plain("again", "echo rank $GANG_RANK", "meta { gang_framework = \"pytorch\" }", "")))
	first := c.Status("again").Members[0].AllocID
	c.Nomad("job", "stop", "-detach", "again")
	pressStart(t, c, "again")
	c.WaitStatus("again", "a second run", func(s harness.Status) bool { return s.State == "succeeded" && s.Members[0].AllocID != first })
	assert.Equal(t, "[0] rank 0\n", c.Gangctl("logs", "-f", "-latest", "again"))
}

func testWarnings(t *testing.T, c *harness.Cluster) {
	const affinity, ofNomad = "an affinity only decides", "Warning: Nomad says: "
	file := c.WriteFile("job.hcl", plain("warned", "exit 7", `meta { gang_max_restarts = "0" }
  affinity {
    attribute = "${node.class}"
    value     = "fast"
  }`, "resources { iops = 1 }"))
	plan, run := c.Gangctl("plan", file), c.TryGangctl("run", file)
	for _, printed := range []string{plan, run.Stderr} {
		assert.Equal(t, 1, strings.Count(printed, affinity), printed)
		assert.Regexp(t, ofNomad+".*IOPS", printed)
	}
	assert.Contains(t, c.Gangctl("status", "warned"), affinity)
	assert.Contains(t, c.Gangctl("status"), affinity)
	assert.Equal(t, 1, run.Code)
	assert.Equal(t, 7, c.TryGangctl("wait", "-timeout", "1d", "warned").Code)

	for flags, never := range map[string]bool{
		"-gpus 3": true, "-n 3 -gang -gpus 2": true, "-n 2 -memory 900T -after-any warned": true, "-queue one -gpus 2": true,
		"-n 9 -gpus 2 -after-success warned": false,
	} {
		result := c.TryGangctl(append(strings.Fields("submit "+flags), "true")...)
		require.Zero(t, result.Code, result.Stderr)
		assert.Equal(t, never, strings.Contains(result.Stderr, "Warning: the job will wait until"), "%s: %s", flags, result.Stderr)
		c.Gangctl("cancel", strings.TrimSpace(result.Stdout))
	}
}

func testIDs(t *testing.T, c *harness.Cluster) {
	for _, id := range []string{"/train", "a//b/../c", "llama3.1-8b", "a?b#c%2F&d+é"} {
		file := c.WriteFile("job.hcl", plain(id, "echo ready; exec sleep 600", "", ""))
		assert.Contains(t, c.Gangctl("plan", file), id+" would")
		assert.Equal(t, id+"\n", c.Gangctl("run", "-detach", file))
		c.WaitState(id, "running")
		assert.Contains(t, c.Gangctl("update", "-json", "-walltime", "1-00:00:00", id), `"walltime_seconds": 86400`)
		c.Eventually("its output", func() bool { return c.Gangctl("logs", id) == "[0] ready\n" })
		require.Zero(t, c.TryExec(c.Status(id).Members[0].AllocID, "main", "true").Code)
		assert.Equal(t, "in\n", c.Gangctl("exec", id, "echo", "in"))
		after := submit(t, c, "-name", id+"/plan", "-after-any", id, "true")
		c.Gangctl("cancel", id)
		assert.Equal(t, 1, c.TryGangctl("wait", id).Code)
		assert.Contains(t, c.TryGangctl("wait", id+"/plan").Stderr, after+" has succeeded")
	}
	assert.Contains(t, c.TryGangctl("run", c.WriteFile("job.hcl", plain("a b", "true", "", ""))).Stderr, "contains a space")

	// Nomad takes this ID, and can't be asked about it.
	unreachable := c.WriteFile("job.hcl", plain("exp/plan", "true", `constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }`, ""))
	assert.Contains(t, c.TryGangctl("run", unreachable).Stderr, "rename the job")
	assert.Contains(t, c.TryGangctl("plan", unreachable).Stdout, "rename the job")
	c.SubmitFile(unreachable)
	c.WaitState("exp/plan", "invalid")
	assert.Equal(t, 1, c.TryGangctl("wait", "exp/plan").Code)
	assert.Contains(t, c.TryGangctl("logs", "exp/plan").Stderr, "There are no logs: exp/plan is invalid")
	c.Gangctl("cancel", "exp/plan")
	listed, _, err := c.API.Jobs().PrefixList("exp/plan")
	require.NoError(t, err)
	assert.True(t, listed[0].Stop)
}

func testKill(t *testing.T, c *harness.Cluster) {
	id := submit(t, c, "-kill-signal", "usr2", "-kill-timeout", "00:01", "-checkpoint", "SIGUSR1@1m",
		"sh", "-c", `trap 'echo told' USR2; echo ready; while :; do sleep 0.1; done`)
	c.Eventually("its trap", func() bool { return c.Gangctl("logs", id) == "[0] ready\n" })
	c.Gangctl("cancel", id)
	assert.Equal(t, "[0] ready\n[0] told\n", c.Gangctl("logs", "-f", id))
	c.WaitStatus(id, "a killed member", func(s harness.Status) bool { return strings.Contains(s.JSON, `"status": "killed"`) })
}

func testSlowStart(t *testing.T, c *harness.Cluster) {
	release := filepath.Join(t.TempDir(), "release")
	fetch := fmt.Sprintf(`task "fetch" {
      driver = "caravan"
      lifecycle { hook = "prestart" }
      config {
        command = "sh"
        args    = ["-c", "echo fetching; until [ -e %s ]; do sleep 0.1; done"]
      }
    }
    task "main"`, release)
	c.Gangctl("run", "-detach", c.WriteFile("job.hcl", strings.Replace(plain("slow", "echo working", "", ""), `task "main"`, fetch, 1)))
	c.Eventually("the prestart task's output", func() bool { return c.TryGangctl("logs", "-task", "fetch", "slow").Stdout == "[0] fetching\n" })
	c.WaitStatus("slow", "what it waits for", func(s harness.Status) bool { return s.State == "starting" && strings.Contains(s.Reason, "fetch") })
	reader := c.Token("slow", `namespace "default" { capabilities = ["read-job", "list-jobs", "read-logs"] }`)
	for _, args := range [][]string{{"logs", "slow"}, {"logs", "-token", reader, "slow"}} {
		result := c.TryGangctl(args...)
		assert.Zero(t, result.Code, result.Stderr)
		assert.Regexp(t, "^There are no logs: slow is starting: .*fetch", result.Stderr)
	}
	assert.Regexp(t, "no main task is running yet.*fetch", c.TryGangctl("exec", "slow", "true").Stderr)
	require.Zero(t, c.TryExec(c.Status("slow").Members[0].AllocID, "fetch", "true").Code)
	assert.Equal(t, "fetch\n", c.Gangctl("exec", "-task", "fetch", "slow", "printenv", "NOMAD_TASK_NAME"))
	// The file is written from outside: a command in the task would be killed by the end that it causes.
	require.NoError(t, os.WriteFile(release, nil, 0o644))
	assert.Equal(t, []string{"[0] working"}, output(c, "slow"))
}

// testRotation has a task print a batch of numbers whenever the followers have seen the last.
func testRotation(t *testing.T, c *harness.Cluster) {
	const batch, batches = 100000, 6 // Each has 0.8 MB, and Nomad keeps three files of 1 MiB.
	dir := t.TempDir()
	script := fmt.Sprintf(`for i in $(seq %d); do seq $((1000000 + (i-1) * %d + 1)) $((1000000 + i * %[2]d)); `+
		`until [ -e %s/$i ]; do sleep 0.1; done; done`, batches, batch, dir)
	c.Gangctl("run", "-detach", c.WriteFile("job.hcl", plain("rotated", script, "", "logs {\nmax_files = 3\nmax_file_size = 1\n}")))
	reader := c.Token("logs", `namespace "default" { capabilities = ["read-job", "list-jobs", "read-logs"] }`)
	tokens := map[string][]string{"files": nil, "logs": {"-token", reader}}
	var waits []func() error
	for name, token := range tokens {
		file, err := os.Create(filepath.Join(dir, name))
		require.NoError(t, err)
		defer file.Close()
		follower := c.Command("gangctl", append([]string{"logs", "-f", "-no-prefix", "rotated"}, token...)...)
		follower.Stdout, follower.Stderr = file, file
		require.NoError(t, follower.Start())
		waits = append(waits, follower.Wait)
	}
	var want strings.Builder
	for i := range batches * batch {
		if fmt.Fprintln(&want, 1000001+i); (i+1)%batch == 0 {
			last := fmt.Sprintln(1000001 + i)
			c.Eventually(last, func() bool {
				return strings.HasSuffix(readFile(t, dir, "files"), last) && strings.HasSuffix(readFile(t, dir, "logs"), last)
			})
			require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint((i+1)/batch)), nil, 0o644))
		}
	}
	for _, wait := range waits {
		require.NoError(t, wait())
	}
	for name, token := range tokens {
		assert.Zero(t, strings.Compare(want.String(), readFile(t, dir, name)), name)
		late := c.TryGangctl(append([]string{"logs", "-no-prefix", "rotated"}, token...)...)
		assert.Contains(t, late.Stderr, "Output of rank 0 is missing here: Nomad has removed main.stdout.0", name)
		assert.True(t, len(late.Stdout) > 2<<20 && strings.HasSuffix(want.String(), late.Stdout), name)
	}
}
