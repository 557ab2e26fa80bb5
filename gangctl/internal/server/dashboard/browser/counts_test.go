//go:build browser && linux

package browser_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// The dashboard and the command line must count alike, on a real cluster without ACLs.
func TestWhatWaitsAndRunsIsCountedTruly(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 8)})
	own, v := c.WithEnv("USER=zoë"), openBoth(t, c.Controller().Address)

	t.Log("An array fills the GPUs, and a gang waits behind the rest of it.")
	array := submit(own, "sweep", "-n 50 -gpus 0.5 -walltime 1h", "exec sleep 600")
	c.WaitReason(array, "running", "16 of 50 members run")
	gang := submit(own, "pair", "-n 2 -gang -gpus 1", "exec sleep 600")
	c.Submit(fmt.Sprintf(jobspec, "nightly", hold+`periodic { crons = ["0 3 29 2 *"] }`, 1, 4000))
	v.each(func(b tab) {
		b.Has(`aside a[href$="id=`+array+`"]`, 16)
		b.holds(`new Set([...document.querySelectorAll("aside .swatch")].map((swatch) => swatch.style.background)).size === 1`)
		b.visit("queue")
		b.tile("Waiting", "35", "34 members and 1 gang, for 19 GPUs")
		b.rows("Waiting", "Place | Job | Members | GPUs", "1 | "+array+" | 34 of 50 | 17", "2 | "+gang+" | 2 | 2")
		b.Shows(`[aria-label="Waiting"] tr:last-child [data-label="Expected start"]`, "or later")
		b.rows("Periodic and parameterized", "Job | State", "nightly | periodic")
		b.tile("Running", "1 job", "with 8 GPUs")
		b.Shoot("queue")
		b.visit("quotas")
		b.rows("Queues", "Running | Waiting | GPUs wanted", "16 | 35 34 members and 1 gang | 19")
		b.visit("job?id=sweep")
		b.Shows("h1", array)
		b.Has(".grid .cell-running", 16)
		b.Has(".grid .cell-queued", 34)
		b.Shows("#actions", "Nomad has no ACLs")
	})
	assert.Regexp(t, `default +0 +- +1 +8 +8 +0 +19 +16 +35 `, c.Gangctl("queues"))
	assert.Regexp(t, `Position += 2\nExpected start += .* or later\n`, c.Gangctl("status", gang))
	assert.Regexp(t, `nightly +default +default +50 +periodic +0 +0 `, c.Gangctl("status"))
	assert.NotContains(t, c.Gangctl("status", "-state", "running"), "nightly")

	t.Log("Without ACLs the controller refuses a page's change, and a viewer says who they are.")
	v.each(func(b tab) {
		b.Eval(fmt.Sprintf(`fetch("../v1/job/cancel?id=%s", {method: "POST"}).then((r) => (window.status403 = r.status === 403))`, gang))
		b.holds("window.status403")
		b.visit("mine")
		b.Has("[name=login]", 1)
		b.Focus("[name=login]")
		b.Press("zoë\r")
		b.rows("Waiting", "Job", array, gang)
	})

	t.Log("A periodic job lists its launches, and a cancelled array counts its members.")
	c.Nomad("job", "periodic", "force", "-detach", "nightly")
	c.Gangctl("cancel", gang, array)
	c.WaitState(array, "cancelled")
	v.each(func(b tab) {
		b.visit("job?id=" + array)
		b.Shows(`[aria-label="Members"]`, "50 cancelled")
		b.visit("job?id=nightly")
		b.rows("Launches", "State", "running")
		b.follow(`[aria-label="Launches"] a`)
		b.rows("Attempt 1", "Rank | Status | GPUs", "0 | running | 4")
	})
	assert.Contains(t, c.Gangctl("status", array), "50: 0 succeeded, 0 failed, 50 cancelled")
	assert.Regexp(t, `nightly/periodic-\d+ +running`, c.Gangctl("status", "nightly"))

	c.Gangctl("cancel", "nightly")
	v.each(func(b tab) {
		b.visit("job?id=nightly")
		b.Shows("h1", "cancelled")
		b.Has(`[aria-label="Launches"] tbody tr`, 1)
	})

	t.Log("Members that their own array keeps back wait, but lack no GPUs.")
	throttled := submit(own, "throttled", "-n 20 -gpus 0.25 -max-parallel 2", "exec sleep 600")
	c.WaitReason(throttled, "running", "2 of 20 members run")
	v.each(func(b tab) {
		b.visit("quotas")
		b.rows("Queues", "Waiting | GPUs wanted", "18 18 members | 0")
	})

	t.Log("A plain job has a page, and an ineligible node's GPUs are not unhealthy.")
	c.Submit(fmt.Sprintf(jobspec, "plain", "", 1, 250))
	c.WaitAllocs("plain", 1, "running")
	_, err := c.API.Nodes().ToggleEligibility(c.Node(1).ID, false, nil)
	require.NoError(t, err)
	v.each(func(b tab) {
		b.visit("gpus")
		b.tile("Closed", "8", "ineligible")
		b.tile("Unhealthy", "0", "")
		b.Has(".map .gpu.unhealthy", 0)
		b.Shoot("ineligible")
		b.press("aside", "plain")
		b.Shows("main", "This is a plain job")
		b.rows("Members", "Status | GPUs", "running | 0.25")
	})
	assert.Contains(t, c.TryGangctl("status", "plain").Stderr, "is a plain job")
}
