package driver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/gate"
)

// soloJob is the only member of a gang, with a token of its own.
func soloJob(token, script string, decided admission.Task) job {
	decided.Token, decided.Solo = token, true
	return job{script: script, group: soloPorts, admission: &decided}
}

func (a alloc) signal(name string) {
	require.NoError(a.t, a.c.API.Allocations().Signal(a.c.Alloc(a.id), nil, "main", name))
}

func keepBack(t *testing.T, c *harness.Cluster, suffix string) alloc {
	a := submit(t, c, suffix, soloJob(t.Name()+suffix, `ls $NOMAD_ALLOC_DIR/`+gate.ReleasedFile+` | wc -l`, admission.Task{AwaitsRelease: true}))
	a.waitEvent("main", "Ready, and waiting")
	a.waitEvent("main", "Started")
	return a
}

func testRelease(t *testing.T, c *harness.Cluster) {
	released, stopped := keepBack(t, c, "released"), keepBack(t, c, "stopped")
	released.signal(admission.ReleaseSignal)
	assert.Zero(t, released.exit().ExitCode)
	assert.Equal(t, "1\n", released.stdout())

	stopped.stop()
	assert.Equal(t, 2, stopped.exit().Signal)
	assert.Empty(t, stopped.stdout())

	missing := soloJob(t.Name(), "", admission.Task{AwaitsRelease: true})
	missing.config = `command = "no-such-program"`
	events := refusal(t, c, "missing", missing)
	assert.Contains(t, events, `command "no-such-program" was not found`)
	assert.NotContains(t, events, "Started")
}

func testSignalForHandlers(t *testing.T, c *harness.Cluster) {
	const wrapper = `trap 'echo cleaned up' EXIT
setsid sh -c 'trap "echo saved; exit" USR1; ` + idle + `'
echo the wrapper lives`
	a := start(t, c, "", job{
		config: `command = "local/run.sh"`,
		task:   fmt.Sprintf("template {\n destination = \"local/run.sh\"\n data = %q\n}", "#!/bin/bash\n"+wrapper+"\n"),
	})
	a.signal(admission.ToHandlers + "SIGUSR2")
	a.waitEvent("main", admission.NoHandler+"SIGUSR2")
	a.signal(admission.ToHandlers + "SIGUSR1")
	assert.Zero(t, a.exit().ExitCode)
	assert.Equal(t, "ready\nsaved\nthe wrapper lives\ncleaned up\n", a.stdout())
}

func testRestartInPlace(t *testing.T, c *harness.Cluster) {
	j := soloJob(t.Name(), `test -e again && { echo crashing; exit 3; }; touch again; `+idle, admission.Task{Restartable: true})
	j.group += "restart {\n attempts = 3\n delay = \"100ms\"\n}"
	a := start(t, c, "", j)
	c.Nomad("alloc", "restart", a.id)
	assert.True(t, a.wait("main").Failed)
	assert.Contains(t, a.events("main"), "refused a second start")
	assert.Equal(t, "ready\ncrashing\n", a.stdout())
}

func testStickyDisk(t *testing.T, c *harness.Cluster) {
	const script = `cd $NOMAD_TASK_DIR; mkdir -p cache; cat conf/name >>cache/log; cat conf/name >>$NOMAD_ALLOC_DIR/data/log; cat cache/log $NOMAD_ALLOC_DIR/data/log; `
	member := func(name, previous, then string) job {
		j := soloJob(t.Name()+name, script+then, admission.Task{Previous: gate.ShortID(previous)})
		j.task = fmt.Sprintf("template {\n destination = \"local/conf/name\"\n data = \"%s \"\n}", name)
		return j
	}
	first := start(t, c, "first", member("first", "", idle))
	second := submit(t, c, "second", member("second", first.id, ""))
	second.waitEvent("main", "Task Setup")
	first.stop()
	second.wait("main")
	assert.Equal(t, strings.Repeat("first second ", 2), second.stdout(), second.events("main"))
	second.waitEvent("main", admission.DiskMoved+" of allocation "+first.id[:8]+": alloc/data, main/local")

	assert.Equal(t, strings.Repeat("first second third ", 2), output(t, c, "third", member("third", second.id, "")))
}
