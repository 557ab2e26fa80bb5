package proxy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestAStandbyAnswersAndNoLeaderIsNeeded(t *testing.T) {
	t.Parallel()
	c := startSecure(t, harness.Nodes(1, 1), "")
	leader := c.Controller()
	// A controller with no rights never leads, so its proxy can show what happens while none does.
	powerless := c.AddController(harness.ControllerSpec{Env: []string{"NOMAD_TOKEN=" + c.Token("none", `node { policy = "read" }`)}})
	standby := c.AddController(harness.ControllerSpec{})
	before := mustRun(c.Through(standby), spec{id: "early", kind: "service"})
	mustRun(c.Through(standby), spec{id: "array", meta: `gang_mode = "independent"`})

	harness.Pause(leader)
	expect(c.Through(standby), 0, spec{id: "unanswered"}, "run -detach", "no controller has answered yet")
	expect(c.Through(standby), 0, spec{id: "unanswered"}, "plan", "Caravan job: no controller answered")
	assert.Regexp(t, `(?m)^g +0 +\d +[12] `, c.Through(standby).Nomad("job", "status", "array"))
	harness.Resume(leader)

	harness.Stop(standby)
	harness.Stop(leader)
	lone := c.Through(powerless)
	expect(lone, 1, spec{id: "typo", meta: `gang_waltime = "1h"`}, "run", "did you mean gang_walltime?")
	expect(lone, 0, spec{id: "early", kind: "service"}, "plan")
	expect(lone, 1, spec{id: "late"}, "plan", "no controller answered")
	expect(lone, 0, spec{id: "late"}, "run -detach", "late is stored, and waits: no controller leads")
	require.True(t, isGang(storedJob(c, "late")))
	assert.Empty(t, c.Allocs("late"))
	stopping := startNomad(lone, "", "job", "stop", "array")
	stopping.waitsWith("its members run on: no controller leads")

	c.Restart(standby)
	c = c.WithEnv("CARAVAN_ADDR=" + standby.Address)
	mustRun(c.Through(standby), spec{id: "late"})
	assert.Equal(t, before.Members, c.Status("early").Members)
}

func TestAWaitOutlastsAFailoverAndARestartOfNomad(t *testing.T) {
	t.Parallel()
	c := startSecure(t, harness.Nodes(1, 1), "")
	leader, standby := c.Controller(), c.AddController(harness.ControllerSpec{})
	c = c.Through(standby)
	mustRun(c, spec{id: "blocker", count: 1, milli: 1000})
	waiting := startRun(c, spec{id: "patient"})
	waiting.waitsWith(`-> "queued at position 1`)
	harness.Stop(leader)
	c.Restart(c.Servers[0])
	c.Nomad("job", "stop", "-detach", "blocker")
	waiting.endsWith(0, `finished with status "complete"`)
}
