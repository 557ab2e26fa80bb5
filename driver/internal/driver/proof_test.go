package driver

import (
	"os"
	"os/user"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/admission"
	"caravan/internal/names"
	"caravan/internal/userproof"
	"caravan/internal/userproof/userprooftest"
	"caravan/plugin/driverpb"
)

// guarded returns a plugin that wants a proof for the test's own user, as whom any agent can run a task.
func guarded(key userproof.Key, timeout time.Duration) *Driver {
	d := newPlugin()
	d.config.UserProofKeys, d.config.ProofTimeout, d.config.DefaultUser = []string{key.Public().String()}, timeout, "4242"
	return d
}

func ownersTask(t *testing.T, owner *admission.Owner, script string) *driverpb.TaskConfig {
	self, err := user.Current()
	require.NoError(t, err)
	task := newAlloc(t).shell("main", admission.Task{Solo: true, Restartable: true, Owner: owner}, script)
	task.User = self.Username
	return task
}

func proofFor(key userproof.Key, task *driverpb.TaskConfig) string {
	return key.Prove(userproof.Claim{Alloc: task.GetAllocId(), Task: task.GetName(), User: task.GetUser(), Started: time.Now()})
}

func TestAnotherUserNeedsAProof(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	wrongKey, _ := userprooftest.NewKey(t)
	task, d := ownersTask(t, &admission.Owner{}, "echo >>runs; exit 5"), guarded(key, time.Hour)
	handle := startTask(t, d, task)
	require.ErrorContains(t, send(t, d, task, proofFor(wrongKey, task)), "refused a proof")
	require.NoError(t, send(t, d, task, admission.ReleaseSignal))
	_, err := d.tasks[task.GetId()].running()
	require.ErrorContains(t, err, "waiting for the controller's proof")

	// Another plugin process takes the wait up, and the proof that it gets counts for both.
	next := guarded(key, time.Hour)
	_, err = next.RecoverTask(t.Context(), &driverpb.RecoverTaskRequest{Handle: handle})
	require.NoError(t, err)
	assert.Zero(t, runs(task))
	for range 2 {
		require.NoError(t, send(t, next, task, proofFor(key, task)))
	}
	assert.Equal(t, []int{5, 5, 1}, []int{exitCode(t, next, task.GetId()), exitCode(t, d, task.GetId()), runs(task)})
}

func TestATaskWithoutAProofFails(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	task, d := ownersTask(t, &admission.Owner{}, "echo >>runs"), guarded(key, 10*time.Millisecond)
	startTask(t, d, task)
	response, err := d.WaitTask(t.Context(), &driverpb.WaitTaskRequest{TaskId: task.GetId()})
	require.NoError(t, err)
	assert.Contains(t, response.GetErr(), "no proof came within 10ms")
	assert.Zero(t, runs(task))

	notAsOwner, plain := ownersTask(t, nil, "echo >>runs"), shellTask(t, "echo >>runs")
	plain.User = task.GetUser()
	for _, refused := range []*driverpb.TaskConfig{notAsOwner, plain} {
		require.ErrorContains(t, startError(t, guarded(key, time.Hour), refused), "only for the owner of a Caravan job")
		assert.Zero(t, runs(refused))
	}
}

func TestTheDefaultUserNeedsNoProofAndStandsInForTheAgent(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	self, err := user.Current()
	require.NoError(t, err)
	task, d := shellTask(t, "exit 5"), guarded(key, time.Hour)
	d.config.DefaultUser = self.Username
	startTask(t, d, task)
	assert.Equal(t, 5, exitCode(t, d, task.GetId()))
	assert.Equal(t, self.Username, d.tasks[task.GetId()].UserName())
	assert.Equal(t, key.Public().String(), d.fingerprint(t.Context()).GetAttributes()[names.NodeAttrUserProofKeys].GetStringVal())
}

func TestARestartInPlaceNeedsANewProof(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	task, d := ownersTask(t, &admission.Owner{}, "test -e runs && exit 6; echo >>runs; exec sleep 600"), guarded(key, time.Hour)
	startTask(t, d, task)
	first := proofFor(key, task)
	require.NoError(t, send(t, d, task, first))
	require.Eventually(t, func() bool { return runs(task) == 1 }, time.Minute, 10*time.Millisecond)
	stopTask(t, d, task, time.Minute)

	again := nextStart(task)
	startTask(t, d, again)
	require.ErrorContains(t, send(t, d, again, first), "an earlier start")
	require.NoError(t, send(t, d, again, proofFor(key, again)))
	assert.Equal(t, 6, exitCode(t, d, again.GetId()))
}

func TestAnOwnersTaskRunsOnlyTheScriptsThatItWasAdmittedWith(t *testing.T) {
	key, _ := userprooftest.NewKey(t)
	owner := &admission.Owner{Scripts: []string{admission.ScriptCommand([]string{"echo", "${WORD}"})}}
	task, d := ownersTask(t, owner, "echo >>runs; exec sleep 600"), guarded(key, time.Hour)
	task.Env["WORD"] = "well"
	startTask(t, d, task)
	require.NoError(t, send(t, d, task, proofFor(key, task)))
	require.Eventually(t, func() bool { _, err := d.tasks[task.GetId()].running(); return err == nil }, time.Minute, 10*time.Millisecond)
	defer stopTask(t, d, task, time.Minute)

	response, err := d.ExecTask(t.Context(), &driverpb.ExecTaskRequest{TaskId: task.GetId(), Command: []string{"echo", "well"}})
	require.NoError(t, err)
	assert.Equal(t, "well\n", string(response.GetStdout()))
	_, err = d.ExecTask(t.Context(), &driverpb.ExecTaskRequest{TaskId: task.GetId(), Command: []string{"echo", "other"}})
	assert.ErrorContains(t, err, "refused a script")
}

func TestAnOwnersNameLeadsToNoSystemAccount(t *testing.T) {
	for name, want := range map[string]string{
		"root": `the system account "root"`, "nobody": `the system account "nobody"`, "no-such-person": "has no Unix user on this node",
	} {
		task := ownersTask(t, &admission.Owner{MinUID: 1000}, "echo >>runs")
		task.User = name
		assert.ErrorContains(t, startError(t, newPlugin(), task), want)
	}
}

// The controller quotes either the failure to start or the exit's message as the job's reason.
func TestAMembersCommandThatCannotRunSaysWhy(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"conda": "#!/no/such/python\n", "foreign": "\x7fELF of another machine"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	require.NoError(t, os.WriteFile(dir+"/data", []byte("#!/bin/sh\n"), 0o644))
	for command, want := range map[string]string{
		"missing": `command "missing" was not found`, dir + "/missing": "there is no file", "data": dir + "/data is not executable",
		dir + "/data": "permission denied; the task's user must be allowed to execute", "conda": "check that its interpreter", "foreign": "exec format error",
	} {
		solo := newAlloc(t).task("main", admission.Task{Solo: true}, command)
		solo.Env["PATH"] = dir
		require.ErrorContains(t, startError(t, newPlugin(), solo), want)

		alloc, d := newAlloc(t), newPlugin()
		waiting := alloc.task("main", admission.Task{}, command)
		waiting.Env["PATH"] = dir
		startTask(t, d, waiting)
		alloc.passGate(d, "")
		response, err := d.WaitTask(t.Context(), &driverpb.WaitTaskRequest{TaskId: waiting.GetId()})
		require.NoError(t, err)
		assert.Contains(t, response.GetErr(), want)
	}
}
