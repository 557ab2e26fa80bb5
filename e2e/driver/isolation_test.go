package driver_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
	"caravan/internal/version"
)

func TestWithIsolation(t *testing.T) {
	needRoot(t)
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 2)
	for i := range gpus {
		gpus[i].NearCPUs = []int{0}
	}
	nvml := gputest.New(t, gpus)
	shared := volumes(t)["data"]
	c := harness.Start(t, harness.Options{NoController: true, ServerConfig: oversubscription, Nodes: []harness.NodeSpec{{
		Isolation: "required", HostVolumes: volumes(t), AgentConfig: agentConfig + cniConfig(t),
		DeviceConfig: fmt.Sprintf("nvml_library = %q\ndev_root = %q", nvml.Library(), deviceNodes(t)),
		DriverConfig: fmt.Sprintf("nvml_library = %q\nunveil_by_task = true\nunveil_paths = [\"r:%s\"]\npass_env = [\"SITE\"]",
			nvml.Library(), shared),
		Env: []string{"AGENT_SECRET=hunter2", "SITE=lab"},
	}}})
	assert.Equal(t, "full", nodeInfo(t, c).Attributes[names.NodeAttrIsolation])
	c.Eventually("the GPUs", func() bool { return len(gpuUUIDs(t, c)) == 2 })
	c.Together(anyMode())
	c.Together(map[string]harness.Subtest{
		"users": testUsers, "neighbours": testNeighbours, "environment": testEnvironment, "usual needs": testUsualNeeds,
		"devices": testDevices, "memory": testMemory, "cpu": testCPU, "network": testNetwork, "planted link": testPlantedLink,
		"unveil": func(t *testing.T, c *harness.Cluster) { testUnveil(t, c, shared) },
		"guard":  func(t *testing.T, c *harness.Cluster) { testGuardKills(t, c, nvml) },
	})
	c.Run("restarts", testRestarts)
	c.AddController(harness.ControllerSpec{})
	c.Together(map[string]harness.Subtest{"gang": testIsolatedGang, "sticky gang": testIsolatedStickyGang})
}

const oversubscription = `server {
  default_scheduler_config { memory_oversubscription_enabled = true }
}`

// deviceNodes returns a folder with stand-ins for the nodes of two GPUs.
func deviceNodes(t *testing.T) string {
	dir := harness.TempDir(t)
	makeDevices(t, dir, "nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm")
	return dir
}

// attempts makes a script that prints each command that succeeds.
func attempts(commands ...string) string {
	var script strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&script, "if (%s) >/dev/null 2>&1; then echo '%s'; fi\n", command, command)
	}
	return script.String()
}

func testUsers(t *testing.T, c *harness.Cluster) {
	assert.Equal(t, "nobody nobody\n", output(t, c, "default", job{script: `echo $(id -un) $USER`}))
	assert.Equal(t, "daemon\n", output(t, c, "named", job{script: `id -un`, task: `user = "daemon"`}))
	assert.Equal(t, "4242 4242\n", output(t, c, "number", job{script: `echo $(id -u) $(id -G)`, task: `user = "4242"`}))
	assert.Contains(t, refusal(t, c, "root", job{script: `id`, task: `user = "0"`}), "needs allow_root = true")
}

// testNeighbours unveils the whole of the node's folder, so that only hiding protects what is in it.
func testNeighbours(t *testing.T, c *harness.Cluster) {
	victim := start(t, c, "victim", job{script: `echo x | tee local/f /tmp/f /dev/shm/f /alloc/f /secrets/f; ` + idle})
	node, other := c.Node(1).Dir, c.AllocDir(victim.id)
	require.NoError(t, os.WriteFile(node+"/data/open", []byte("x"), 0o644))
	require.NoError(t, os.Chmod(node+"/data", 0o755))
	require.FileExists(t, other+"/main/local/f")
	allowed := "ls " + node + "/plugins"
	out := output(t, c, "", job{config: fmt.Sprintf(`unveil = ["rw:%s"]`, node), script: attempts(
		allowed, "cat "+other+"/main/local/f", "cat "+other+"/alloc/f", "ls "+node+"/alloc/.caravan",
		"cat "+node+"/data/open", "grep data_dir "+node+"/agent.hcl", "cat /tmp/f", "cat /dev/shm/f",
		"grep -l "+victim.id[:35]+"["+victim.id[35:]+"] /proc/[0-9]*/environ", fmt.Sprintf("kill -0 %d", victim.processes()[0]),
		"ls /proc/1/fd/", "kill -0 1", "touch /etc/x", "touch /x", "touch private/x", "umount /tmp", "ls /home /root",
	)})
	assert.Equal(t, allowed+"\n", out)
	victim.stop()
}

func testEnvironment(t *testing.T, c *harness.Cluster) {
	out := output(t, c, "", job{script: `env; cat local/t /proc/1/environ; true`, task: `
		env { ASKED = "${AGENT_SECRET}" }
		template {
			destination = "local/t"
			data        = "{{ env \"AGENT_SECRET\" }}"
		}`})
	assert.NotContains(t, out, "hunter2")
	assert.Contains(t, out, "SITE=lab\n")
}

func testUsualNeeds(t *testing.T, c *harness.Cluster) {
	needs := []string{
		"touch $HOME/a /tmp/b /dev/shm/c $NOMAD_ALLOC_DIR/d $NOMAD_TASK_DIR/e $NOMAD_SECRETS_DIR/f", "test -e ../alloc/d",
		"head -c1 /dev/urandom", "cat /proc/cpuinfo /proc/self/maps /sys/devices/system/cpu/online /etc/resolv.conf",
		"getent hosts localhost", "gangctl version | grep " + version.Number,
	}
	if _, err := os.Stat("/etc/ssl/certs/ca-certificates.crt"); err == nil {
		needs = append(needs, "cat /etc/ssl/certs/ca-certificates.crt")
	}
	if _, err := exec.LookPath("/usr/bin/python3"); err == nil {
		needs = append(needs, `/usr/bin/python3 -c "import multiprocessing as m, os; os.openpty(); m.Pool(2).map(abs, [1])"`)
	}
	assert.Equal(t, strings.Join(needs, "\n")+"\n", output(t, c, "", job{script: attempts(needs...), memoryMB: 200}))
}

func testDevices(t *testing.T, c *harness.Cluster) {
	script := attempts("head -c1 /dev/nvidia0", "head -c1 /dev/nvidia1", "head -c1 /dev/nvidiactl", "mknod local/n c 1 5")
	assert.Empty(t, output(t, c, "none", job{script: script}))
	assert.Equal(t, "head -c1 /dev/nvidia1\nhead -c1 /dev/nvidiactl\n", output(t, c, "second", job{script: script, resources: `
		device "nvidia/milligpu" {
			count = 10
			constraint {
				attribute = "${device.attr.index}"
				value     = "1"
			}
		}`}))
	nodes := deviceNodes(t)
	assert.Equal(t, "ls "+nodes+"/nvidia0\n", output(t, c, "unveiled", job{
		script: attempts("ls "+nodes+"/nvidia0", "head -c1 "+nodes+"/nvidia0"), config: fmt.Sprintf(`unveil = ["rwx:%s"]`, nodes),
	}))
}

func testUnveil(t *testing.T, c *harness.Cluster, byOperator string) {
	dir := volumes(t)["data"]
	require.NoError(t, os.WriteFile(dir+"/program", []byte("#!/bin/sh\n"), 0o755))
	require.NoError(t, os.Symlink(c.Node(1).Dir+"/data", dir+"/link"))
	operators, read, write, run := "cat "+byOperator+"/input", "cat "+dir+"/input", "touch "+dir+"/new", dir+"/program"
	script := attempts(operators, "touch "+byOperator+"/new", read, write, run)
	unveil := func(entry string) job { return job{script: script, config: fmt.Sprintf("unveil = [%q]", entry)} }
	lines := func(out string) []string { return strings.Split(strings.TrimSpace(out), "\n") }
	assert.Equal(t, []string{operators}, lines(output(t, c, "none", job{script: script})))
	assert.Equal(t, []string{operators, read, run}, lines(output(t, c, "rx", unveil("rx:"+dir))))
	assert.Equal(t, []string{operators, read, write}, lines(output(t, c, "rwc", unveil("rwc:"+dir))))
	assert.Contains(t, refusal(t, c, "link", unveil("r:"+dir+"/link")), "no job may unveil")
}

func testPlantedLink(t *testing.T, c *harness.Cluster) {
	a := submit(t, c, "", job{
		script: `ls /local; mv local old && ln -s /root local; exit 1`, group: "restart {\n attempts = 1\n delay = \"100ms\"\n}",
	})
	a.wait("main")
	assert.Contains(t, a.events("main"), "replaced by a link")
	assert.Empty(t, a.stdout())
}

// held returns a job's text with the hold.
func held(j job, id string) string {
	return strings.Replace(j.hcl(id), `type = "batch"`, `type = "batch"
		constraint {
			attribute = "${meta.gang_admitted}"
			operator  = "is_set"
		}
		meta {
			gang_max_restarts = "1"
		}`, 1)
}

func testIsolatedGang(t *testing.T, c *harness.Cluster) {
	c.Submit(held(job{
		script: `echo $(id -un) $GANG_SIZE $CARAVAN_GPU_MILLI $(wc -l <$GANG_HOSTFILE)`, milli: []int{400}, group: "count = 2",
	}, "gang"))
	for _, member := range c.WaitAllocs("gang", 2, "complete") {
		assert.Equal(t, "nobody 2 400 2\n", c.WaitStdout(member.ID, "main", "\n"))
	}
}

// testIsolatedStickyGang checks the owners too, as the gate makes the main task's folder before Nomad does.
func testIsolatedStickyGang(t *testing.T, c *harness.Cluster) {
	c.Submit(held(job{
		script: `touch mine && echo $GANG_ATTEMPT | tee -a /local/log >>/alloc/data/log; echo $(cat /local/log /alloc/data/log)
			test $GANG_ATTEMPT = 2 || { ` + untilTold + `exit 1; }`,
		group: "count = 2\nephemeral_disk { sticky = true }",
	}, "sticky"))
	first := c.WaitAllocs("sticky", 2, "running")
	for _, member := range first {
		c.WaitStdout(member.ID, "main", "1 1\n")
	}
	alloc{t: t, c: c, id: first[0].ID}.touch("go")
	c.WaitState("sticky", "succeeded")
	members := c.Allocs("sticky")
	require.Len(t, members, 4)
	for _, member := range members[2:] {
		assert.Equal(t, "1 2 1 2\n", c.Output(member.ID, "main"))
	}
}
