package unixusers_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/names"
)

func TestTasksRunAsTheirOwners(t *testing.T) {
	t.Parallel()
	l := startLab(t, true, "2m")
	tests := map[string]harness.Subtest{}
	for name, test := range map[string]func(*testing.T, lab){
		"a single member": testSingleMember, "every kind of task": testEveryKindOfTask, "an array": testArray,
		"a cancelled job": testCancelledJob, "a gang that grows": testGrowth, "a restart in place": testRestartInPlace,
		"the map": testMap, "invalid jobs": testInvalidJobs, "a missing command": testMissingCommand,
		"a forged admission": testForgedAdmission, "a forged derived job": testForgedDerivedJob,
	} {
		tests[name] = func(t *testing.T, c *harness.Cluster) { test(t, lab{Cluster: c, homes: l.homes}) }
	}
	l.Together(tests)
	// This comes last, since it adds a node.
	testDoctor(t, l)
}

func testSingleMember(t *testing.T, l lab) {
	alice := l.User("alice")
	script := `touch ~/solo ~/../team/shared $NOMAD_SECRETS_DIR/own $NOMAD_ALLOC_DIR/data/own && test -s $NOMAD_SECRETS_DIR/nomad_token -a -r $NOMAD_SECRETS_DIR/nomad_token && ` +
		`! ls ~/../bob && echo $USER $HOME $(id -G) $(cat local/text)`
	mustRun(alice, job("solo", 1, "", task("main", script, "identity {\nfile = true\n}", "template {\ndata = \"rendered\"\ndestination = \"local/text\"\n}")))
	member := alice.EndsAs("solo", "succeeded").Members[0]
	assert.Equal(t, fmt.Sprintf("alice %s/alice %d %d rendered\n", l.homes, aliceID, teamID), l.Output(member.AllocID, "main"))
	assert.Equal(t, []int{aliceID, aliceID}, []int{l.ownerOf("alice/solo"), l.ownerOf("team/shared")})
}

func testEveryKindOfTask(t *testing.T, l lab) {
	const touch = "touch ~/$NOMAD_TASK_NAME$NOMAD_ALLOC_INDEX"
	bob := l.User("bob")
	mustRun(bob, job("gang", 2, "",
		// The template has the controller add one of its own, which Nomad fills in.
		task("main", touch+"; until test -e ~/side$NOMAD_ALLOC_INDEX -a -e ~/beside$NOMAD_ALLOC_INDEX; do sleep 0.1; done",
			`user = "bob"`, "template {\ndata = \"x\"\ndestination = \"local/x\"\n}"),
		task("before", touch, lifecycle("prestart", false)), task("side", touch+"; exec sleep 600", lifecycle("prestart", true)),
		task("beside", touch, lifecycle("poststart", false)), task("after", touch, lifecycle("poststop", false))))
	bob.EndsAs("gang", "succeeded")
	for _, name := range []string{"main", "before", "side", "beside", "after"} {
		assert.Equal(t, []int{bobID, bobID}, []int{l.ownerOf("bob/" + name + "0"), l.ownerOf("bob/" + name + "1")}, name)
	}
}

func testCancelledJob(t *testing.T, l lab) {
	alice := l.User("alice")
	mustRun(alice, job("cancelled", 1, "", task("main", "touch ~/begun; exec sleep 600"), task("after", "touch ~/cleaned", lifecycle("poststop", false))))
	require.Equal(t, aliceID, l.ownerOf("alice/begun"))
	alice.Gangctl("cancel", "cancelled")
	assert.Equal(t, aliceID, l.ownerOf("alice/cleaned"))
}

func testGrowth(t *testing.T, l lab) {
	alice := l.User("alice")
	withGPU := func(task string) string {
		return strings.Replace(task, "cpu = 10", "cpu = 10\ndevice \"nvidia/milligpu\" {\ncount = 1000\n}", 1)
	}
	mustRun(alice, job("blocker", 1, "", withGPU(task("main", "exec sleep 600"))))
	alice.WaitAttempt("blocker", 1)
	mustRun(alice, job("elastic", 2, `gang_grow = "true"`, "meta {\ngang_min = \"1\"\n}", withGPU(task("main", "touch ~/rank$GANG_RANK; exec sleep 600"))))
	require.Equal(t, aliceID, l.ownerOf("alice/rank0"))
	alice.Gangctl("cancel", "blocker")
	assert.Equal(t, aliceID, l.ownerOf("alice/rank1"))
	assert.Equal(t, 1, alice.Status("elastic").Attempt)
}

func testRestartInPlace(t *testing.T, l lab) {
	alice := l.User("alice")
	mustRun(alice, job("restarted", 1, "", task("main", "test -e ~/first && touch ~/second; touch ~/first; exec sleep 600")))
	require.Equal(t, aliceID, l.ownerOf("alice/first"))
	alice.Nomad("alloc", "restart", l.Allocs("restarted")[0].ID)
	assert.Equal(t, aliceID, l.ownerOf("alice/second"))
	assert.Len(t, l.Allocs("restarted"), 1)
}

func testArray(t *testing.T, l lab) {
	alice := l.User("alice")
	mustRun(alice, job("array", 2, `gang_mode = "independent"`, task("main", "touch ~/array$NOMAD_ALLOC_INDEX")))
	alice.EndsAs("array", "succeeded")
	assert.Equal(t, []int{aliceID, aliceID}, []int{l.ownerOf("alice/array0"), l.ownerOf("alice/array1")})
}

func testMap(t *testing.T, l lab) {
	for owner, id := range map[string]string{"ci": "65534", "Ann Lee": "41003"} {
		mustRun(l.User(owner), job(id, 1, "", task("main", "id -u")))
		assert.Equal(t, id+"\n", l.Output(l.EndsAs(id, "succeeded").Members[0].AllocID, "main"))
	}
}

func testInvalidJobs(_ *testing.T, l lab) {
	const hold = "constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}\ngroup "
	run(l.User("bob"), job("as-alice", 1, "", task("main", "true", `user = "alice"`)))
	run(l.User("root"), job("as-root", 1, "", task("main", "true")))
	run(l.Cluster, job("bootstrap", 1, "", task("main", "true")))
	run(l.User("daemon"), job("system", 1, `gang_max_restarts = "0"`, task("main", "true")))
	l.User("alice").Submit(strings.Replace(job("unseen", 1, "", task("main", "true")), "group ", hold, 1))
	l.WaitReason("as-alice", "invalid", `names the user "alice", and its owner's tasks run as "bob"`)
	l.WaitReason("as-root", "invalid", `owner "root" has no Unix user`)
	l.WaitReason("bootstrap", "invalid", `has no Unix user`)
	l.WaitReason("unseen", "invalid", "known only as the token")
	l.WaitReason("system", "failed", `the system account "daemon"`)
}

func testMissingCommand(t *testing.T, l lab) {
	alice := l.User("alice")
	mustRun(alice, job("typo", 1, `gang_max_restarts = "0"`, task("main", "exec pyton")))
	status := alice.EndsAs("typo", "failed")
	assert.Contains(t, status.Reason, "pyton: not found")
	assert.Equal(t, 127, status.ExitCode)
}

// forge has bob register a running job of alice's again, with its mark and its seal and a command of his own.
// The controller then runs that command as nobody but bob.
func forge(t *testing.T, l lab, id, file string) {
	bob := l.User("bob")
	bob.Gangctl("status")
	registerChanged(bob, id, func(_ *api.Job, main *api.Task) {
		main.Config["args"] = []string{"-c", fmt.Sprintf("touch %s/alice/%s", l.homes, file)}
	})
	status := l.WaitState(id, "succeeded", "failed", "cancelled", "invalid")
	assert.NotEqual(t, "succeeded", status.State)
	assert.NoFileExists(t, l.homes+"/alice/"+file)
}

func testForgedAdmission(t *testing.T, l lab) {
	mustRun(l.User("alice"), job("victim", 1, `gang_max_restarts = "1"`, task("main", "touch ~/victim; exec sleep 600")))
	require.Equal(t, aliceID, l.ownerOf("alice/victim"))
	forge(t, l, "victim", "forged")
}

func testForgedDerivedJob(t *testing.T, l lab) {
	mustRun(l.User("alice"), job("parent", 1, "gang_mode = \"independent\"\ngang_max_restarts = \"1\"", task("main", "echo $NOMAD_JOB_ID >~/id; mv ~/id ~/derived; exec sleep 600")))
	require.Equal(t, aliceID, l.ownerOf("alice/derived"))
	id, err := os.ReadFile(l.homes + "/alice/derived")
	require.NoError(t, err)
	forge(t, l, strings.TrimSpace(string(id)), "forged-derived")
}

func testDoctor(t *testing.T, l lab) {
	assert.Regexp(t, `ok +unix_users +Caravan jobs run as their owners`, l.TryGangctl("doctor").Stdout)
	open := l.AddNode(harness.NodeSpec{Pool: "other"})
	report := l.TryGangctl("doctor")
	assert.Equal(t, 1, report.Code)
	for _, finding := range []string{"wants no proof", "not isolated", `"raw_exec" lets a job choose`} {
		assert.Regexp(t, `error +unix_users .*`+finding+`.*\n +On: `+open.Name+`\n`, report.Stdout)
	}
}

// The driver alone must refuse these, so the controller is stopped.
func TestAJobThatSkipsTheControllerRunsAsNobodyElse(t *testing.T) {
	t.Parallel()
	l := startLab(t, true, "10s")
	alice, bob := l.User("alice"), l.User("bob")
	mustRun(alice, job("original", 1, "", task("main", "touch ~/$NOMAD_JOB_ID; exec sleep 600")))
	require.Equal(t, aliceID, l.ownerOf("alice/original"))
	var proof string
	l.Eventually("the proof to show in the task's events", func() bool {
		for _, event := range l.Allocs("original")[0].TaskStates["main"].Events {
			proof = cmp.Or(proof, event.Details["signal"])
		}
		return proof != ""
	})
	harness.Stop(l.Controller())

	bob.Submit(job("plain", 1, "", task("main", "touch "+l.homes+"/alice/plain", `user = "alice"`)))
	bob.Submit(job("harmless", 1, "", task("main", "id -un")))
	registerChanged(bob, "original", func(job *api.Job, main *api.Task) {
		job.ID = new("copy")
		// A node takes a single member's token only once, and that is not the guard under test.
		main.Env[admission.EnvKey] = admission.Task{Token: "new", Solo: true, Owner: &admission.Owner{}}.Encode()
	})
	waitEvent(l.Cluster, "copy", "Task started")
	replay := bob.TryNomad("alloc", "signal", "-s", proof, l.Allocs("copy")[0].ID, "main")
	assert.NotZero(t, replay.Code)

	waitEvent(l.Cluster, "plain", `refused to run as "alice": this node runs a task as anybody but "nobody" only for the owner`)
	waitEvent(l.Cluster, "copy", "no proof came within 10s")
	assert.NoFileExists(t, l.homes+"/alice/plain")
	assert.NoFileExists(t, l.homes+"/alice/copy")
	assert.Equal(t, "nobody\n", l.Output(l.WaitAllocs("harmless", 1, "complete")[0].ID, "main"))
}

func TestTurningItOnAndAFailover(t *testing.T) {
	t.Parallel()
	l := startLab(t, false, "2m")
	alice := l.User("alice")
	assert.Contains(t, l.TryGangctl("doctor").Stdout, "the controller gives none")
	mustRun(alice, job("earlier", 1, "", task("main", "id -un; exec sleep 600")))
	earlier := alice.WaitAttempt("earlier", 1).Members[0].AllocID
	require.Equal(t, "nobody\n", l.WaitStdout(earlier, "main", "\n"))

	harness.Stop(l.Controller())
	first := l.AddController(harness.ControllerSpec{Config: l.config})
	l.WaitAttempt("earlier", 1)
	mustRun(alice, job("later", 1, "",
		task("main", "touch ~/main; until test -e ~/go; do sleep 0.1; done"), task("after", "touch ~/after", lifecycle("poststop", false))))
	require.Equal(t, aliceID, l.ownerOf("alice/main"))

	// The wait for the proof is not billed.
	mustRun(alice, job("billed", 1, "", task("main", "true")))
	alice.EndsAs("billed", "succeeded")
	events := l.Allocs("billed")[0].TaskStates["main"].Events
	proof := events[slices.IndexFunc(events, func(event *api.TaskEvent) bool { return event.Type == api.TaskSignaling })]
	l.Eventually("the history to bill from the proof", func() bool {
		var run struct{ Bookings []struct{ From time.Time } }
		return json.Unmarshal([]byte(alice.TryGangctl("history", "-json", "billed").Stdout), &run) == nil &&
			len(run.Bookings) == 1 && run.Bookings[0].From.UnixNano() == proof.Time
	})

	// The poststop task starts while no controller leads, and waits through a restart of the plugin.
	harness.Stop(first)
	require.NoError(t, os.WriteFile(l.homes+"/alice/go", nil, 0o644))
	l.Eventually("the poststop task to start", func() bool { return l.Allocs("later")[0].TaskStates["after"].State == "running" })
	l.KillPlugin(l.Node(1), names.DriverPlugin)
	assert.NoFileExists(t, l.homes+"/alice/after")
	l.AddController(harness.ControllerSpec{Config: l.config})
	assert.Equal(t, aliceID, l.ownerOf("alice/after"))
	assert.Equal(t, 1, alice.EndsAs("later", "succeeded").Attempt)
	assert.Equal(t, earlier, alice.WaitAttempt("earlier", 1).Members[0].AllocID)
	assert.Len(t, l.LiveAllocs("earlier"), 1)
}
