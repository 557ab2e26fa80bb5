//go:build docker

package docker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/containers"
	"caravan/e2e/harness"
	"caravan/internal/names"
)

// exitOnRequest ends a script that exits with the code that requestExit gives it.
const exitOnRequest = "\ntrap exit TERM; until [ -s /alloc/exit ]; do sleep 0.2; done; exit $(cat /alloc/exit)"

func requestExit(r containers.Rig, member harness.Member, code int) {
	require.NoError(r.T(), os.WriteFile(filepath.Join(r.AllocDir(member.AllocID), "alloc", "exit"), []byte(strconv.Itoa(code)), 0o644))
}

func testGang(inGroup, inConfig string) func(*testing.T, containers.Rig) {
	return func(t *testing.T, r containers.Rig) {
		var hosts []string
		for _, member := range containers.CheckRendezvous(r, inGroup, inConfig) {
			hosts = append(hosts, checkMember(r, member, 1000, 1000)[names.EnvNCCLHost])
		}
		assert.NotContains(t, hosts, "")
		assert.NotEqual(t, hosts[0], hosts[1], "each must be a host of its own to NCCL")
		assert.Regexp(t, "by TCP .* since each is a container", strings.Join(r.Status("gang").Warnings, "\n"))
	}
}

// The settings are those that the manual gives for InfiniBand, with a limit that any root may set.
func testAdapter(t *testing.T, r containers.Rig) {
	adapter := harness.TempDir(t)
	containers.Run(t, "mknod", filepath.Join(adapter, "uverbs0"), "c", "1", "3")
	config := fmt.Sprintf(`devices = [{ host_path = %q, container_path = "/dev/infiniband" }]
		ulimit { memlock = "32768" }`, adapter)
	task := containers.Task{Milli: 1000, InConfig: config, Script: "echo has /dev/infiniband/* $(ulimit -l)" + containers.Idle}
	member := r.Launch(containers.Job{Name: "adapter", Main: task})[0]
	checkMember(r, member, 1000)
	assert.Contains(t, r.WaitStdout(member.AllocID, "main", "\nhas "), "\nhas /dev/infiniband/uverbs0 32\n")
}

func testMemberFails(t *testing.T, r containers.Rig) {
	const script = `echo "attempt $GANG_ATTEMPT of $RANK" | tee -a /alloc/data/log >>/local/log; echo found $(cat /alloc/data/log /local/log)`
	first := r.Launch(containers.Job{
		Name: "fails", Members: 2, InGroup: "ephemeral_disk { sticky = true }",
		Main: containers.Task{Milli: 2000, Script: script + exitOnRequest, InTask: `user = "1000"`},
	})
	for _, member := range first {
		r.WaitStdout(member.AllocID, "main", "found")
	}
	requestExit(r, first[1], 3)

	second := r.WaitAttempt("fails", 2)
	assert.Equal(t, 1, second.Restarts)
	assert.Empty(t, docker(t, "ps", "--quiet", "--filter", "name="+first[0].AllocID), "the member that didn't fail still runs")
	for _, member := range second.Members {
		checkMember(r, member, 1000, 1000)
		log := fmt.Sprintf("attempt 1 of %[1]d attempt 2 of %[1]d", member.Rank)
		assert.Contains(t, r.WaitStdout(member.AllocID, "main", "found"), "found "+log+" "+log+"\n", "the sticky disk")
		requestExit(r, member, 0)
	}
	r.WaitState("fails", "succeeded")
}

func testCheckpoint(t *testing.T, r containers.Rig) {
	const script = `trap 'sleep 1; touch /alloc/saved; exit 0' USR1; echo handling`
	victims := r.Launch(containers.Job{
		Name: "victim", Members: 2, InJob: "priority = 10", InMeta: `gang_checkpoint = "SIGUSR1@9m"`,
		Main: containers.Task{Milli: 4000, Script: script + containers.Idle},
	})
	for _, member := range victims {
		r.WaitStdout(member.AllocID, "main", "handling\n")
	}
	r.SubmitJob(containers.Job{Name: "urgent", InJob: "priority = 90", Main: containers.Task{Milli: 1000}})
	r.WaitState("urgent", "succeeded")
	for _, member := range victims {
		assert.FileExists(t, filepath.Join(r.AllocDir(member.AllocID), "alloc", "saved"))
	}
	assert.Zero(t, r.WaitAttempt("victim", 2).Restarts)
}

func testWarning(t *testing.T, r containers.Rig) {
	// The trap is set long before the signal comes, even on a busy machine.
	r.SubmitJob(containers.Job{
		Name: "warned", InMeta: `gang_walltime = "5m"
			gang_warn = "SIGUSR1@4m50s"
			gang_max_restarts = "0"`,
		Main: containers.Task{Script: `trap 'exit 9' USR1` + containers.Idle},
	})
	assert.Equal(t, 9, r.WaitState("warned", "failed").ExitCode)
}

func testLogsAndExec(t *testing.T, r containers.Rig) {
	members := r.Launch(containers.Job{
		Name: "inspect", Members: 2, Main: containers.Task{Milli: 2000, Script: `echo "trouble on $RANK" >&2` + containers.Idle},
	})
	for _, member := range members {
		rank := strconv.Itoa(member.Rank)
		r.WaitReport(member.AllocID, "main")
		r.CheckGPUs(member, containers.ParseReport(r.Gangctl("logs", "-no-prefix", "-rank", rank, "inspect")), 1000, 1000)
		inside := containers.ParseReport(r.Gangctl("exec", "-rank", rank, "inspect", "report"))
		r.CheckGPUs(member, inside, 1000, 1000)
		assert.Equal(t, rank, inside["RANK"])
	}
	r.Eventually("the errors to show", func() bool { return strings.Contains(r.TryGangctl("logs", "inspect").Stderr, "trouble on 1\n") })
	assert.Equal(t, 7, r.TryGangctl("exec", "-all", "inspect", "sh", "-c", "exit $((RANK * 7))").Code)
	piped := r.Command("gangctl", "exec", "inspect", "tr", "a-z", "A-Z")
	piped.Stdin = strings.NewReader("input\n")
	assert.Equal(t, "INPUT\n", r.Must(piped))
}

func testClientRestarts(t *testing.T, r containers.Rig) {
	job := containers.Job{Name: "survives", Members: 2, Main: containers.Task{Milli: 2000, Script: exitOnRequest}}
	survivors := r.Launch(job)
	job.Name = "dies"
	dying := r.Launch(job)
	r.WaitAllocs("survives", 2, "running")
	r.WaitAllocs("dies", 2, "running")

	harness.Stop(r.Node(1))
	requestExit(r, dying[1], 3)
	r.Eventually("the container to end", func() bool { return docker(t, "ps", "--quiet", "--filter", "name="+dying[1].AllocID) == "" })
	r.Restart(r.Node(1))

	for _, member := range r.WaitAttempt("dies", 2).Members {
		checkMember(r, member, 1000, 1000)
	}
	assert.Len(t, requests(r, dying[1].AllocID, "main"), 1, "the container was started again, past the gate")
	r.Consistently("the other gang runs on", time.Second, func() bool { return r.Status("survives").Attempt == 1 })
	for _, member := range survivors {
		checkMember(r, member, 1000, 1000)
		requestExit(r, member, 0)
	}
	require.Equal(t, 1, r.WaitState("survives", "succeeded").Attempt)
}
