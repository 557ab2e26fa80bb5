// Package daily_test drives the commands of daily work as several users of one cluster.
package daily_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestDailyWork(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 1)})
	c.Together(map[string]harness.Subtest{
		"names":                     testNames,
		"a name that is also an ID": testNameAndID,
		"filters":                   testFilters,
		"pause, resume and requeue": testPause,
		"an array with indexes":     testIndexes,
		"a port":                    testPort,
		"a command that can't run":  testMissingCommand,
	})
	c.Run("a collected job", testCollected)
	c.Run("no controller", testWithoutController)
}

// submit returns the new job's ID.
func submit(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append([]string{"submit"}, args...)...))
}

// submitWaiting submits a job that never starts.
func submitWaiting(c *harness.Cluster, name string) string {
	c.T().Helper()
	return submit(c, "-name", name, "-gpus", "2", "-memory", "64", "true")
}

// shown returns what gangctl status prints, with single spaces between the words.
func shown(c *harness.Cluster, args ...string) string {
	c.T().Helper()
	return strings.Join(strings.Fields(c.Gangctl(append([]string{"status"}, args...)...)), " ")
}

func listed(c *harness.Cluster, filter ...string) (ids []string) {
	c.T().Helper()
	var jobs []harness.Status
	require.NoError(c.T(), json.Unmarshal([]byte(c.Gangctl(append([]string{"status", "-json"}, filter...)...)), &jobs))
	for _, job := range jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

func testNames(t *testing.T, c *harness.Cluster) {
	alice, bob, carol := c.User("alice"), c.User("bob"), c.User("carol")
	hers, his := submitWaiting(alice, "train"), submitWaiting(bob, "train")
	assert.Equal(t, hers, c.User("alice").Status("train").ID, "with a new token too")
	assert.Equal(t, his, carol.Status("train").ID)
	for _, command := range [][]string{{"cancel"}, {"pause"}, {"resume"}, {"requeue"}, {"update", "-priority", "1"}, {"exec"}} {
		result := carol.TryGangctl(append(command, "train")...)
		assert.Contains(t, result.Stderr, "belongs to bob: if you mean that one, give its ID, "+his, command)
		assert.Equal(t, 1, result.Code)
	}
	assert.Contains(t, alice.Gangctl("submit", "-print", "-after-any", "train", "true"), hers)

	assert.Equal(t, hers+" is cancelled\n", alice.Gangctl("cancel", "train"))
	assert.Equal(t, "queued", c.Status(his).State)
	carol.Gangctl("cancel", his)
	c.EndsAs(his, "cancelled")
	assert.Regexp(t, "User = bob .* carol cancel", shown(bob, "train"))
}

func testNameAndID(t *testing.T, c *harness.Cluster) {
	alice, bob := c.User("alice"), c.User("bob")
	hers := submitWaiting(alice, "tune")
	source := bob.Gangctl("submit", "-print", "-name", "tune", "-gpus", "2", "-memory", "64", "true")
	bob.Gangctl("run", "-detach", c.WriteFile("tune.hcl", regexp.MustCompile(`tune-\w+`).ReplaceAllString(source, "tune")))
	result := alice.TryGangctl("cancel", "tune")
	assert.Equal(t, hers+" is cancelled\n", result.Stdout)
	assert.Contains(t, result.Stderr, "write id:tune")
	assert.Equal(t, "queued", bob.Status("tune").State)
	assert.Contains(t, c.User("carol").TryGangctl("pause", "tune").Stderr, "tune is the ID of a job that belongs to bob")
	assert.Equal(t, "tune is cancelled\n", alice.Gangctl("cancel", "id:tune"))
}

func testFilters(t *testing.T, c *harness.Cluster) {
	dora, emil := c.User("dora"), c.User("emil")
	running, waiting, other := submit(dora, "sleep", "600"), submitWaiting(dora, "waiting"), submitWaiting(emil, "waiting")
	c.WaitState(running, "running")
	assert.Equal(t, []string{running, waiting}, listed(dora, "-mine"))
	assert.Equal(t, []string{waiting}, listed(emil, "-user", "dora", "-state", "queued", "-queue", "default"))
	assert.Regexp(t, running+` default default 50 running 1 0 dora \d+s `, shown(dora, "-mine"))
	assert.Contains(t, dora.TryGangctl("status", "-queue", "defaul").Stderr, `the nearest is "default"`)

	assert.Equal(t, waiting+" is cancelled\n"+running+" is cancelled\n", dora.Gangctl("cancel", "-mine"))
	c.EndsAs(running, "cancelled")
	assert.Equal(t, "queued", c.Status(other).State)
}

func testPause(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	id := submit(alice, "-name", "long", "sleep", "600")
	c.WaitAttempt(id, 1)
	alice.Gangctl("requeue", "long")
	c.WaitAttempt(id, 2)
	assert.Equal(t, id+" is paused\n", alice.Gangctl("pause", "long"))
	c.Eventually("the job to stop", func() bool { return len(c.LiveAllocs(id)) == 0 })
	assert.Contains(t, shown(alice, "long"), "State = paused")
	assert.Equal(t, []string{id}, listed(alice, "-state", "paused"))
	alice.Gangctl("resume", "long")
	assert.Zero(t, c.WaitAttempt(id, 3).Restarts)
	assert.Regexp(t, "alice requeue.* alice pause.* alice resume", shown(alice, "long"))
	alice.Gangctl("cancel", "long")
}

func testIndexes(t *testing.T, c *harness.Cluster) {
	id := submit(c, "-array", "4,17-23:6", "-retries", "0", "sh", "-c", `echo "$GANG_RANK of $GANG_SIZE"; exit $((GANG_RANK % 2 * GANG_RANK))`)
	one := submit(c, "-array", "9", "-max-parallel", "2", "printenv", "GANG_RANK")
	c.EndsAs(id, "failed")
	assert.Contains(t, shown(c, id), "FAILED INDEX EXIT CODE 17 17 23 23")
	assert.Equal(t, "[17] 17 of 3\n", c.Gangctl("logs", "-f", "-rank", "17", id))
	assert.Equal(t, "[9] 9\n", c.Gangctl("logs", "-f", one))
}

func testPort(t *testing.T, c *harness.Cluster) {
	id := submit(c, "-port", "-file", c.WriteFile("page", "a notebook"), "sh", "-c", `exec python3 -m http.server -b "$NOMAD_IP_http" "$PORT"`)
	c.Poll("the port to answer", func() error {
		status := shown(c, id)
		address := regexp.MustCompile(`Address = (127\.0\.0\.1:\d+) \(http\)`).FindStringSubmatch(status)
		if address == nil {
			return fmt.Errorf("the status is %s", status)
		}
		response, err := http.Get("http://" + address[1] + "/page")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		assert.Equal(t, "a notebook", string(page))
		return err
	})
	c.Gangctl("cancel", id)
}

func testMissingCommand(t *testing.T, c *harness.Cluster) {
	missing, forbidden := submit(c, "-retries", "0", "pyhton"), submit(c, "-retries", "0", "-name", "forbidden", "/etc/passwd")
	steps, lost := submit(c, "-retries", "0", "-n", "2", "-steps", "pyhton"), submit(c, "-retries", "0", "-workdir", "/no/such/folder", "true")
	assert.Regexp(t, "127.*pyhton.* not found", c.EndsAs(steps, "failed").Reason)
	assert.Contains(t, c.EndsAs(lost, "failed").Reason, "/no/such/folder")
	assert.Regexp(t, "pyhton.* not found", c.EndsAs(missing, "failed").Reason)
	assert.Regexp(t, "/etc/passwd.*ermission denied", c.EndsAs(forbidden, "failed").Reason)
}

func testCollected(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	failed := submit(alice, "-name", "past", "-retries", "0", "sh", "-c", "echo out; echo err >&2; exit 5")
	c.EndsAs(failed, "failed")
	fine := submit(c.User("bob"), "-name", "past", "echo", "fine")
	c.EndsAs(fine, "succeeded")
	c.Eventually("the history to have both", func() bool {
		ended := c.Gangctl("history", "-state", "failed") + c.Gangctl("history", "-state", "succeeded")
		return strings.Contains(ended, failed) && strings.Contains(ended, fine)
	})
	assertKept := func(job string) {
		c.Poll("the kept output", func() error {
			if result := alice.TryGangctl("logs", job); result.Code != 0 || result.Stdout != "[0] out\n" || !strings.Contains(result.Stderr, "attempt 1:\n[0] err\n") {
				return fmt.Errorf("%+v", result)
			}
			return nil
		})
	}
	alloc := c.Status(failed).Members[0].AllocID
	dir := c.AllocDir(alloc)
	c.Eventually("the client to remove the files", func() bool {
		_ = c.API.Allocations().GC(c.Alloc(alloc), nil) // It can fail although it has worked.
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
	assertKept(failed)

	c.Collect(failed, fine)
	assertKept("past")
	c.Eventually("the history to answer", func() bool { return strings.Contains(shown(alice, "past"), "CAUSE") })
	assert.Regexp(t, "ID = "+failed+" .* User = alice State = failed .* Exit code = 5 .* node-1 "+alloc[:8]+" failed 5 .* failure ", shown(alice, "past"))
	assert.Equal(t, 5, alice.TryGangctl("wait", "past").Code)
	assert.Zero(t, c.User("bob").TryGangctl("wait", "past").Code)
	assert.Contains(t, alice.TryGangctl("pause", "past").Stderr, "has ended")
	assert.Contains(t, alice.TryGangctl("logs", fine).Stderr, "the history has kept none")
	result := c.User("alice", "list-jobs", "read-job").TryGangctl("logs", "past")
	assert.Contains(t, result.Stderr, "read-logs")
	assert.Empty(t, result.Stdout)
}

func testWithoutController(t *testing.T, c *harness.Cluster) {
	harness.Stop(c.Controller())
	result := c.TryGangctl("submit", "-name", "orphan", "true")
	assert.Contains(t, result.Stderr, "will belong to the token's accessor")
	id := strings.TrimSpace(result.Stdout)
	assert.Equal(t, id+" is cancelled\n", c.Gangctl("cancel", "orphan"))
	job, _, err := c.API.Jobs().Info(id, nil)
	require.NoError(t, err)
	assert.True(t, *job.Stop)

	alice := c.User("alice")
	hers := submit(alice, "true")
	assert.Equal(t, hers+" is cancelled\n", alice.Gangctl("cancel", hers), "her token can't read the controller's records")
}

func TestOwnersWithoutACLs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 1)})
	alice, bob := c.WithEnv("USER=alice"), c.WithEnv("USER=bob")
	id := submit(alice, "-name", "train", "sleep", "600")
	c.WaitState(id, "running")
	assert.Contains(t, shown(bob), "alice (unverified)")
	assert.Contains(t, bob.TryGangctl("cancel", "train").Stderr, id)

	harness.Stop(c.Controller())
	waiting := submit(bob, "-name", "train", "true")
	assert.Equal(t, waiting+" is cancelled\n", bob.Gangctl("cancel", "-mine"))
	assert.Equal(t, id+" is cancelled\n", alice.Gangctl("cancel", "train"))
}
