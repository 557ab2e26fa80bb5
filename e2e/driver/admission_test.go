package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/names"
)

const showGPUs = `echo "$CUDA_VISIBLE_DEVICES|$NVIDIA_VISIBLE_DEVICES|$CARAVAN_GPU_MILLI|$CARAVAN_GPU_MEMORY_MIB"`

// soloPorts are the ports that the controller gives a gang of one.
var soloPorts = fmt.Sprintf("network {\n port %q {}\n port %q {}\n}\n", gate.PortLabel(0), gate.PortLabel(1))

func admissionTests() map[string]harness.Subtest {
	return map[string]harness.Subtest{
		"no booking shows no GPU": testNoBooking, "wrong booking": testWrongBooking, "one start": testOneStart,
		"plain restarts": testPlainRestarts, "stopped at the gate": testStoppedAtGate, "no admission": testNoAdmission,
	}
}

func testNoBooking(t *testing.T, c *harness.Cluster) {
	widen := `env { NVIDIA_VISIBLE_DEVICES = "all" }
	template {
		destination = "local/env"
		data        = "CUDA_VISIBLE_DEVICES=0,1\nCARAVAN_GPU_MILLI=1000"
		env         = true
	}`
	assert.Equal(t, "|||\n1\n", output(t, c, "none", job{script: showGPUs + "; env | grep -c ^CUDA_VISIBLE_DEVICES=", task: widen}))
	assert.Regexp(t, `^GPU-[^,]+\|GPU-[^,]+\|100\|8192\n$`, output(t, c, "some", job{script: showGPUs, task: widen, milli: []int{100}}))
}

func testWrongBooking(t *testing.T, c *harness.Cluster) {
	chosen := &admission.Task{Token: t.Name(), Solo: true, Shares: []admission.Share{{Milli: 100, GPUs: []string{"GPU-other"}}}}
	assert.Contains(t, refusal(t, c, "missing", job{script: "echo ran", admission: chosen}),
		"Nomad booked no GPU, and the controller chose 100 milli of GPU-other")
	assert.Contains(t, refusal(t, c, "other", job{script: "echo ran", admission: chosen, milli: []int{100}}),
		"Nomad booked 100 milli of GPU-")
}

func testNoAdmission(t *testing.T, c *harness.Cluster) {
	assert.Contains(t, refusal(t, c, "", job{script: "echo ran", group: soloPorts}), admission.Missing)
}

func testOneStart(t *testing.T, c *harness.Cluster) {
	solo := job{
		script: `echo "[$CARAVAN_ADMISSION]"; ls $NOMAD_ALLOC_DIR/gang; ` + idle, milli: []int{250},
		group: soloPorts + "restart {\n attempts = 3\n delay = \"1s\"\n}",
		admission: &admission.Task{
			Token: t.Name(), Policy: "fgd", Solo: true, Shares: []admission.Share{{Milli: 250, GPUs: gpuUUIDs(t, c)}},
		},
	}
	a := start(t, c, "", solo)
	a.waitEvent("main", "policy")
	assert.Regexp(t, `250 milli \(20480 MiB\) of GPU \d, GPU-.*policy fgd`, a.events("main"))
	assert.Regexp(t, `(?s)^\[\]\n.*hosts`, a.stdout())

	c.TryNomad("alloc", "restart", a.id)
	assert.True(t, a.wait("main").Failed)
	assert.Contains(t, a.events("main"), "refused a second start")
	assert.Equal(t, 1, strings.Count(a.stdout(), "ready"))

	assert.Contains(t, refusal(t, c, "reverted", solo), "already used by allocation "+a.id[:8])
}

func testPlainRestarts(t *testing.T, c *harness.Cluster) {
	out := output(t, c, "", job{
		script: `echo run; test -e again || { touch again; exit 1; }`,
		group:  "restart {\n attempts = 1\n delay = \"100ms\"\n}",
	})
	assert.Equal(t, "run\nrun\n", out)
}

// gated has a gate, a prestart task "early" and a poststop task "late". The test writes the roster.
func gated(token string) job {
	task := func(name, hook, config string, decision admission.Task) string {
		return fmt.Sprintf("task %q {\n driver = \"caravan\"\n lifecycle { hook = %q }\n config {\n%s\n}\n%s\n}\n",
			name, hook, config, admitted(decision))
	}
	const showRank = "command = \"sh\"\nargs = [\"-c\", \"echo rank $GANG_RANK\"]"
	member := admission.Task{Token: token}
	return job{script: "echo ran", admission: &member, group: task(names.GateTask, "prestart", "gate = true", member) +
		task("early", "prestart", showRank, member) +
		task("late", "poststop", showRank, admission.Task{Token: token, Poststop: true})}
}

func (a alloc) roster(token string) string {
	roster := gate.Roster{
		Token: token, Attempt: 1,
		Groups:  []gate.Group{{Name: "main", Ranked: true, Tasks: []gate.Task{{Name: "main"}, {Name: "early"}, {Name: "late"}}}},
		Members: []gate.Member{{Alloc: gate.ShortID(a.id), Address: "127.0.0.1", Ports: []int{1, 2}}},
	}
	encoded, err := roster.Encode()
	require.NoError(a.t, err)
	return encoded
}

func (a alloc) writeRoster(token string) {
	path := filepath.Join(a.c.AllocDir(a.id), names.GateTask, gate.RosterFile)
	require.NoError(a.t, os.WriteFile(path+".new", []byte(a.roster(token)), 0o644))
	require.NoError(a.t, os.Rename(path+".new", path))
}

func waitAtGate(t *testing.T, c *harness.Cluster) alloc {
	a := submit(t, c, "gated", gated("this attempt"))
	a.waitEvent("early", "Waiting at the gate")
	a.waitEvent("early", "Started")
	a.waitEvent(names.GateTask, "Started")
	a.writeRoster("an earlier attempt")
	return a
}

func testStoppedAtGate(t *testing.T, c *harness.Cluster) {
	a := waitAtGate(t, c)
	a.stop()
	c.WaitAllocs(a.job, 1, "complete")
	a.wait("late")
	a.waitEvent("late", "the gang never started")
	for _, task := range []string{"early", "main", "late"} {
		assert.Empty(t, c.Stdout(a.id, task))
	}
}
