package sched_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	mistypedCSIVolume = `volume "data" {
  type            = "csi"
  source          = "datta"
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}
`
	hostVolume = "volume \"data\" {\ntype = \"host\"\nsource = %q\nper_alloc = %t\n}\n"
)

// TestNobodyIsStoppedForAJobThatNomadRefuses has one victim outlast every kind of refusal. The
// controller's token has the least rights, less those for the volume "secret".
func TestNobodyIsStoppedForAJobThatNomadRefuses(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	c := harness.Start(t, harness.Options{
		ACL: true, NoController: true,
		Nodes: []harness.NodeSpec{{GPUs: 2, HostVolumes: map[string]string{"secret": dir, "open": dir}}},
	})
	policy, err := os.ReadFile(harness.Example("config/controller-policy.hcl"))
	require.NoError(t, err)
	token := c.Token("controller", string(policy)+`host_volume "secret" { policy = "deny" }`)
	proxy := c.NewProxy()
	c.AddController(harness.ControllerSpec{
		Env:    append(proxy.Env, "NOMAD_TOKEN="+token),
		Config: "preemption {\nmin_run_time = \"0s\"\n}\nbackfill {\nreservation_wait = \"0s\"\n}\n",
	})
	c.Run("refusals", withJobs(testRefusals))
	c.Run("an admission that fails", withJobs(func(t *testing.T, c *jobs) { testPromiseOutlastsAFailedAdmission(t, c, proxy) }))
}

func testRefusals(t *testing.T, c *jobs) {
	victim := c.run(job{id: "victim", priority: 10, groups: gpus(1)})
	refused := func(j job, words string) {
		j.priority, j.groups = 90, gpus(2)
		c.submit(j)
		c.waits(j.id, words)
		c.StopJobs(j.id)
		assert.Equal(t, victim.Members, c.WaitAttempt("victim", 1).Members, "after %s", j.id)
	}
	refused(job{id: "csi", extra: mistypedCSIVolume}, `has no CSI volume "datta"`)
	refused(job{id: "host", extra: fmt.Sprintf(hostVolume, "opne", false)}, `without the host volume "opne"`)
	refused(job{id: "per-alloc", extra: fmt.Sprintf(hostVolume, "open", true)}, `no node has the host volume "open[0]"`)
	refused(job{id: "rights", extra: fmt.Sprintf(hostVolume, "secret", false)}, "Permission denied")
	refused(job{id: "consul", extra: "service {\nname = \"web\"\nprovider = \"consul\"\n}\n"}, "consul.version")

	// One that may not preempt keeps no room from others either.
	c.submit(job{id: "blocker", priority: 10, groups: gpus(2), extra: mistypedCSIVolume})
	c.waits("blocker", `has no CSI volume "datta"`)
	c.run(job{id: "small", priority: 10, groups: gpus(1)})
	c.StopJobs("blocker", "small")

	testForbiddenDriver(t, c)

	// The test's own token is a management token, and so may still register jobs.
	c.Nomad("operator", "scheduler", "set-config", "-reject-job-registration=true")
	c.submit(job{id: "later", priority: 90, groups: gpus(2), extra: fmt.Sprintf(hostVolume, "open", false)})
	c.waits("later", "disabled by the scheduler configuration")
	require.Equal(t, victim.Members, c.WaitAttempt("victim", 1).Members)
	require.Len(t, c.Allocs("victim"), 1)

	// It is asked about again. Nomad's own preemption changes what its plan says of a full node.
	c.Nomad("operator", "scheduler", "set-config", "-reject-job-registration=false", "-preempt-batch-scheduler=true")
	c.WaitState("later", "running")
	c.waits("victim", "preempted for")
}

func testPromiseOutlastsAFailedAdmission(t *testing.T, c *jobs, proxy *harness.Proxy) {
	c.Nomad("namespace", "apply", "urgent")
	urgent := &jobs{Cluster: c.In("urgent"), t: t, dir: c.dir}
	saver := c.run(job{id: "saver", priority: 10, groups: gpus(1), meta: meta{"gang_checkpoint": "SIGUSR1@5m"}})
	urgent.submit(job{id: "high", priority: 90, groups: gpus(2)})
	c.WaitStdout(saver.Members[0].AllocID, "main", "signalled")
	urgent.waits("high", "that room is kept for it")

	proxy.Cut(func(r *http.Request) bool {
		return r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" && r.URL.Query().Get("namespace") == "urgent"
	})
	c.exit("saver", "w", 0)
	urgent.waits("high", "the controller is retrying")
	c.waits("saver", "0 of 1 members fit")
	proxy.Cut(nil)
	urgent.WaitState("high", "running")
	require.Len(t, c.Allocs("saver"), 1, "the victim must not get the room back")
	urgent.StopJobs("high")
}

// testForbiddenDriver forbids our driver once the job is in. It waits for another job meanwhile.
func testForbiddenDriver(t *testing.T, c *jobs) {
	c.Nomad("namespace", "apply", "strict")
	strict := &jobs{Cluster: c.In("strict"), t: t, dir: c.dir}
	strict.run(job{id: "first", groups: noGPUs("w")})
	strict.submit(job{id: "second", priority: 90, groups: gpus(2), meta: meta{"gang_after_success": "first"}})
	strict.waits("second", "dependencies met")
	namespace := &api.Namespace{Name: "strict", Capabilities: &api.NamespaceCapabilities{EnabledTaskDrivers: []string{"docker"}}}
	_, err := c.API.Namespaces().Register(namespace, nil)
	require.NoError(t, err)
	strict.exit("first", "w", 0)
	strict.waits("second", `not allowed in namespace "strict"`)
	strict.StopJobs("second")
}
