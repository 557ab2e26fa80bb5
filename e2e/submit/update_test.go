package submit_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const queues = `
queue "default" {}
queue "one" { limit = 1 }
queue "lab" {
  limit = 0.5
  queue "left" {}
  queue "right" { max_priority = 60 }
}
queue "closed" { namespaces = ["other"] }
`

func testUpdate(t *testing.T, c *harness.Cluster) {
	refused := func(id, flags, cause string) {
		t.Helper()
		before := c.Status(id).JSON
		assert.Contains(t, c.TryGangctl(append(strings.Fields("update "+flags), id)...).Stderr, cause, flags)
		setting := regexp.MustCompile(`"(queue|priority)": .*`)
		assert.Equal(t, setting.FindAllString(before, -1), setting.FindAllString(c.Status(id).JSON, -1))
	}
	gang := submit(t, c, "-gang", "-n", "2", "-gpus", "0.2", "sleep", "600")
	array := submit(t, c, "-n", "2", "-gpus", "0.2", "sleep", "600")
	waiting := submit(t, c, "-gpus", "1", "-after-success", gang, "true")
	c.WaitState(gang, "running")
	c.WaitStatus(array, "two members", func(s harness.Status) bool { return len(s.Members) == 2 })

	refused(waiting, "-queue left", `needs 1 GPUs, and could never start under the limit of 0.5 of queue "lab"`)
	c.Gangctl("update", "-queue", "one", waiting)
	for _, ids := range [][2]string{{gang, array}, {array, gang}} {
		id, other := ids[0], ids[1]
		refused(id, "-queue closed", `may not use queue "closed"`)
		refused(id, "-queue right -priority 61", "above 60")
		c.Gangctl("update", "-queue", "left", id)
		refused(other, "-queue right", `holds 0.4 GPUs, and queue "lab" already holds 0.4 of its limit of 0.5`)
		c.Gangctl("update", "-queue", "right", id)
		refused(id, "-priority 61", "above 60")
		c.Gangctl("update", "-queue", "default", id)
	}
	c.Gangctl("cancel", gang, array, waiting)
}

func testRights(t *testing.T, c *harness.Cluster) {
	c.Nomad("namespace", "apply", c.WriteFile("ns.hcl", "name = \"team-a\"\ncapabilities {\n enabled_task_drivers = [\"caravan\"]\n}"))
	c = c.In("team-a").WithEnv("CARAVAN_ADDR=" + c.Controller().Address)
	// It is JSON, since older versions of Nomad parse nothing for a workload identity.
	file := c.WriteFile("job.json", c.Nomad("job", "run", "-output", c.WriteFile("job.hcl", plain("target", "true", `datacenters = ["nowhere"]`, ""))))
	c.Gangctl("run", "-detach", file)
	check := func(name, token string, updates, plans bool) {
		as := c.WithEnv("NOMAD_TOKEN=" + token)
		for _, try := range []struct {
			allowed bool
			args    []string
		}{{updates, []string{"update", "-priority", "60", "target"}}, {plans, []string{"plan", file}}} {
			result := as.TryGangctl(try.args...)
			assert.Equal(t, try.allowed, result.Code == 0, "%s: %s: %s", name, try.args[0], result.Stderr)
			assert.Equal(t, !try.allowed, strings.Contains(strings.ToLower(result.Stderr), "permission denied"), "%s: %s", name, result.Stderr)
		}
	}
	grant := func(namespace, capability string) string {
		return fmt.Sprintf("namespace %q { capabilities = [\"read-job\", \"parse-job\", %q] }\n", namespace, capability)
	}
	check("a glob", c.Token("glob", grant("team-*", "submit-job")), true, true)
	check("no token of Nomad's", "mistyped", false, false)
	check("scale-job", c.Token("scale", grant("team-a", "scale-job")), false, false)
	check("a closer rule", c.Token("closer", grant("*", "submit-job")+grant("team-*", "list-jobs")), false, false)
	check("deny", c.Token("deny", grant("*", "submit-job")+grant("team-a", "deny")), false, false)
	// Older versions know none of these capabilities.
	if !regexp.MustCompile(`^Nomad v1\.(\d|10)\.`).MatchString(c.Nomad("version")) {
		registers := c.Token("register", grant("team-a", "register-job"))
		check("register-job", registers, true, true)
		submit(t, c, "-token", registers, "-queue", "default", "true")
		check("revert-job", c.Token("revert", grant("team-a", "revert-job")), false, false)
		check("plan-job", c.Token("plan", grant("team-a", "plan-job")), false, true)
	}

	c.Gangctl("run", "-detach", c.WriteFile("job.hcl", plain("robot", "echo $NOMAD_TOKEN; exec sleep 600", "", "identity { env = true }")))
	identity := strings.TrimSpace(c.WaitStdout(c.WaitState("robot", "running").Members[0].AllocID, "main", "\n"))
	check("a bare identity", identity, false, false)
	c.Nomad("acl", "policy", "apply", "-namespace", "team-a", "-job", "robot", "robot", c.WriteFile("robot.hcl", grant("team-a", "submit-job")))
	check("an identity with a policy", identity, true, true)
	c.Gangctl("cancel", "robot", "target")
	assert.NotContains(t, c.Nomad("job", "status"), "rights-check")
}

// testStatistics restarts the controller, so nothing may run beside it.
func testStatistics(t *testing.T, c *harness.Cluster) {
	restartWith := func(usage, workload string) {
		harness.Stop(c.Controller())
		for path, text := range map[string]string{"caravan/usage": usage, "caravan/workload": workload} {
			_, _, err := c.API.Variables().Create(&api.Variable{Path: path, Items: api.VariableItems{"json": text}}, nil)
			require.NoError(t, err)
		}
		c.Restart(c.Controller())
		submit(t, c, "-wait", "-gpus", "1", "true")
		c.Restart(c.Controller())
	}
	stored := func(path string) string { return c.Nomad("var", "get", "-item", "json", path) }

	// This is as much as the first format holds, and the next job adds a pair.
	const pairs = 570
	totals := make([]string, pairs)
	for i := range totals {
		totals[i] = fmt.Sprintf(`{"queue":"q%03d","namespace":"default","since":"2026-01-01T00:00:00Z","booked_gpu_hours":1,"used_gpu_hours":0.125}`, i)
	}
	restartWith(`{"version":1,"totals":[`+strings.Join(totals, ",")+`]}`, `{"version": 99}`)
	assert.Contains(t, stored("caravan/usage"), `"version":2`)
	assert.Contains(t, stored("caravan/workload"), `{"version": 99}`)
	var usage []any
	require.NoError(t, json.Unmarshal([]byte(c.Gangctl("usage", "-json")), &usage))
	assert.Len(t, usage, pairs+1)

	restartWith("damaged usage", "damaged workload")
	copies, _, err := c.API.Variables().PrefixList("caravan/damaged/", nil)
	require.NoError(t, err)
	require.Len(t, copies, 3, "the usage, its page and the workload")
	assert.Contains(t, stored(copies[0].Path), "damaged usage")
	assert.Contains(t, stored(copies[2].Path), "damaged workload")
	assert.Contains(t, c.TryGangctl("doctor").Stdout, "kept copies: "+copies[0].Path)
}
