// Package steps_test runs gangctl parallel in gangs on real Nomad agents.
package steps_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// submitGang starts a gang whose members each run a bash script.
func submitGang(c *harness.Cluster, job string, members int, script string) {
	c.Submit(fmt.Sprintf(`job %q {
  type = "batch"
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  meta { gang_max_restarts = "1" }
  group "worker" {
    count = %d
    constraint { distinct_hosts = true }
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/bash"
        args    = ["-ec", %q]
      }
    }
  }
}`, job, members, script))
}

func leaderOutput(t testing.TB, c *harness.Cluster, job string) (string, harness.Status) {
	status := c.WaitState(job, "succeeded", "failed")
	leader := status.Members[0].AllocID
	require.Equal(t, "succeeded", status.State, c.Stderr(leader, "main"))
	return c.Output(leader, "main"), status
}

func TestSteps(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 1), NoController: true})
	c.AddController(harness.ControllerSpec{Config: `preemption { min_run_time = "0s" }`})
	c.Together(map[string]harness.Subtest{
		"the example packs steps on shares": packed,
		"rank 0 runs a script":              script,
		"a restarted gang resumes":          resumes,
		"failed steps fail the gang":        fails,
	})
	c.Run("an added member runs steps", grows)
	c.Run("a preempted gang saves and resumes", saves)
}

func packed(t *testing.T, c *harness.Cluster) {
	c.SubmitFile(harness.Example("steps.nomad.hcl"), "members=3")
	out, status := leaderOutput(t, c, "steps")
	assert.True(t, strings.HasPrefix(out, "rate 0.1, seed 1: rank 0"), out)
	// A busy machine may start a member later than a run waits for it.
	whole := !strings.Contains(c.Stderr(status.Members[0].AllocID, "main"), "starting without")
	steps := 0
	for _, m := range status.Members {
		here := strings.Count(out, fmt.Sprintf("rank %d, 250 milli of %s\n", m.Rank, m.GPUs[0].UUID))
		assert.True(t, here > 0 || !whole, out)
		steps += here
	}
	assert.Equal(t, 12, steps, out)
}

func script(t *testing.T, c *harness.Cluster) {
	submitGang(c, "script", 2, `exec gangctl member serve -- bash -ec '
		where() { echo "$1 on $GANG_RANK"; [[ $PWD == */$NOMAD_ALLOC_ID/main/work ]]; }
		export -f where
		mkdir work; cd work
		gangctl member rsh gang-1 true # It waits until that member serves.
		gangctl parallel -kj1 where ::: a b
		gangctl parallel "gangctl parallel -kj1 where ::: {} e" ::: d'`)
	out, _ := leaderOutput(t, c, "script")
	assert.Equal(t, "a on 0\nb on 1\nd on 0\ne on 1\n", out)
}

func resumes(t *testing.T, c *harness.Cluster) {
	dir := harness.TempDir(t)
	submitGang(c, "resumes", 2, `cd `+dir+`; seq 20 | gangctl parallel -j1 --joblog log '
		if (({} > 10 && GANG_ATTEMPT == 1)); then touch waiting$GANG_RANK; exec sleep 600; fi; echo {} >>ran'`)
	members := c.WaitAttempt("resumes", 1).Members
	c.Eventually("both members to be in a long step", func() bool {
		waiting, _ := filepath.Glob(dir + "/waiting?")
		return len(waiting) == 2
	})
	c.Nomad("alloc", "signal", "-s", "SIGKILL", "-task", "main", members[1].AllocID)

	_, status := leaderOutput(t, c, "resumes")
	assert.Equal(t, 2, status.Attempt)
	ran, err := os.ReadFile(dir + "/ran")
	require.NoError(t, err)
	log, err := os.ReadFile(dir + "/log")
	require.NoError(t, err)
	assert.ElementsMatch(t, strings.Fields("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20"), strings.Fields(string(ran)))
	assert.Len(t, regexp.MustCompile(`(?m)^\d+\trank-[01]\t`).FindAll(log, -1), 20, "%s", log)
}

func fails(t *testing.T, c *harness.Cluster) {
	submitGang(c, "fails", 2, `gangctl parallel --joblog `+harness.TempDir(t)+`/log --resume exit ::: 0 1`)
	assert.Equal(t, "failed", c.WaitState("fails", "succeeded", "failed").State)
}

// The second member has room only once the run is under way, and each step waits for the other.
func grows(t *testing.T, c *harness.Cluster) {
	dir := harness.TempDir(t)
	c.Gangctl("submit", "-name", "neighbour", "-gpus", "1", "sleep", "3600")
	c.WaitState("neighbour", "running")
	jobspec := c.Gangctl("submit", "-print", "-name", "grows", "-n", "2", "-gang", "-gpus", "1", "-retries", "0", "-workdir", dir,
		"gangctl", "parallel", "-k", "-gpus", "1", "touch {}; until [ -e a -a -e b ]; do sleep 0.1; done; echo {} on $GANG_RANK", ":::", "a", "b")
	c.Submit(strings.NewReplacer("gang_max_restarts", "gang_grow = true\ngang_max_restarts", "count = 2", "count = 2\nmeta { gang_min = 1 }").Replace(jobspec))
	c.Eventually("the first step", func() bool { _, err := os.Stat(dir + "/a"); return err == nil })
	c.Gangctl("cancel", "neighbour")
	out, _ := leaderOutput(t, c, "grows")
	assert.Equal(t, "a on 0\nb on 1\n", out)
}

// The grace is far longer than the test waits. Rank 1 only serves, and only the first step ends by itself.
func saves(t *testing.T, c *harness.Cluster) {
	dir := harness.TempDir(t)
	c.Gangctl("submit", "-name", "saves", "-n", "2", "-gang", "-gpus", "1", "-workdir", dir,
		"-checkpoint", "SIGUSR1@10m",
		"gangctl", "member", "serve", "--", "gangctl", "parallel", "-gpus", "1", "--joblog", "log", "--resume",
		`trap 'echo {} >>heard; exit 0' USR1; echo {} >>started$GANG_ATTEMPT
		while (({} > 1 && GANG_ATTEMPT == 1)); do sleep 0.1; done`, ":::", "1", "2", "3", "4", "5")
	words := func(file string) []string {
		data, _ := os.ReadFile(filepath.Join(dir, file))
		return strings.Fields(string(data))
	}
	c.Eventually("both members to be in a long step", func() bool { return len(words("started1")) == 3 })
	c.Gangctl("submit", "-name", "urgent", "-priority", "90", "-n", "2", "-gang", "-gpus", "1", "true")
	c.WaitState("urgent", "succeeded")
	leaderOutput(t, c, "saves")
	assert.ElementsMatch(t, []string{"1", "2", "3"}, words("started1"))
	assert.ElementsMatch(t, []string{"2", "3"}, words("heard"))
	assert.ElementsMatch(t, []string{"2", "3", "4", "5"}, words("started2"))
}

// An isolated member sees neither the leader's folders nor its /tmp.
func TestStepsInIsolatedMembers(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("isolation needs root")
	}
	t.Parallel()
	node := harness.NodeSpec{Isolation: "required"}
	script(t, harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{node, node}}))
}
