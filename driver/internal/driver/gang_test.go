package driver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/plugin/driverpb"
)

// testAlloc is an allocation's folder, as Nomad would make it.
type testAlloc struct {
	t         *testing.T
	dir       string
	namespace string
}

func newAlloc(t *testing.T) testAlloc {
	return testAlloc{t: t, dir: filepath.Join(t.TempDir(), "first"), namespace: "default"}
}

// beside returns another allocation on the same node.
func (a testAlloc) beside(id string) testAlloc {
	a.dir = filepath.Join(filepath.Dir(a.dir), id)
	return a
}

// task is an admitted task. Without argv it is a gate.
func (a testAlloc) task(name string, decided admission.Task, argv ...string) *driverpb.TaskConfig {
	for _, dir := range []string{"alloc/data", name + "/local", name + "/secrets"} {
		require.NoError(a.t, os.MkdirAll(filepath.Join(a.dir, dir), 0o755))
	}
	fields := map[string]cty.Value{
		"command": cty.NullVal(cty.String), "args": cty.NullVal(cty.List(cty.String)),
		"work_dir": cty.NullVal(cty.String), "unveil": cty.NullVal(cty.List(cty.String)), "gate": cty.BoolVal(len(argv) == 0),
		"interrupt": cty.NullVal(cty.String), "pytorch_fraction": cty.NullVal(cty.Bool), "hard_limit": cty.NullVal(cty.Bool),
	}
	var args []cty.Value
	for i, arg := range argv {
		if i == 0 {
			fields["command"] = cty.StringVal(arg)
			continue
		}
		args = append(args, cty.StringVal(arg))
		fields["args"] = cty.ListVal(args)
	}
	block := cty.ObjectVal(fields)
	encoded, err := msgpack.Marshal(block, block.Type())
	require.NoError(a.t, err)
	id := filepath.Base(a.dir)
	decided.Token = id
	return &driverpb.TaskConfig{
		Id: id + "/" + name + "/1", AllocId: id, Name: name, AllocDir: a.dir, Namespace: a.namespace, MsgpackDriverConfig: encoded,
		Env: map[string]string{admission.EnvKey: decided.Encode(), "NOMAD_HOST_PORT_gang0": "1", "NOMAD_HOST_PORT_gang1": "2"},
	}
}

func (a testAlloc) shell(name string, decided admission.Task, script string) *driverpb.TaskConfig {
	return a.task(name, decided, "sh", "-c", script)
}

func (a testAlloc) roster(previous string) string {
	id := filepath.Base(a.dir)
	roster := gate.Roster{
		Token: id, Groups: []gate.Group{{Tasks: []gate.Task{{Name: "main"}, {Name: "side"}, {Name: "post"}}}},
		Members: []gate.Member{{Alloc: id, Ports: []int{1, 2}, Previous: previous}},
	}
	encoded, err := roster.Encode()
	require.NoError(a.t, err)
	return encoded
}

func (a testAlloc) passGate(d *Driver, previous string) {
	task := a.task(names.GateTask, admission.Task{})
	require.NoError(a.t, os.WriteFile(filepath.Join(a.dir, names.GateTask, gate.RosterFile), []byte(a.roster(previous)), 0o600))
	startTask(a.t, d, task)
	require.Zero(a.t, exitCode(a.t, d, task.GetId()))
}

func (a testAlloc) await(file string) {
	require.Eventually(a.t, func() bool { _, err := os.Stat(filepath.Join(a.dir, file)); return err == nil }, time.Minute, 10*time.Millisecond)
}

func send(t *testing.T, d *Driver, task *driverpb.TaskConfig, signal string) error {
	_, err := d.SignalTask(t.Context(), &driverpb.SignalTaskRequest{TaskId: task.GetId(), Signal: signal})
	return err
}

func stopTask(t *testing.T, d *Driver, task *driverpb.TaskConfig, timeout time.Duration) *driverpb.ExitResult {
	_, err := d.StopTask(t.Context(), &driverpb.StopTaskRequest{TaskId: task.GetId(), Signal: "SIGTERM", Timeout: durationpb.New(timeout)})
	require.NoError(t, err)
	response, err := d.WaitTask(t.Context(), &driverpb.WaitTaskRequest{TaskId: task.GetId()})
	require.NoError(t, err)
	return response.GetResult()
}

func recovered(t *testing.T, handle *driverpb.TaskHandle) *Driver {
	d := newPlugin()
	_, err := d.RecoverTask(t.Context(), &driverpb.RecoverTaskRequest{Handle: handle})
	require.NoError(t, err)
	return d
}

func nextStart(task *driverpb.TaskConfig) *driverpb.TaskConfig {
	next := proto.CloneOf(task)
	next.Id += "1"
	return next
}

func startError(t *testing.T, d *Driver, task *driverpb.TaskConfig) error {
	_, err := d.StartTask(t.Context(), &driverpb.StartTaskRequest{Task: task})
	return err
}

// events returns the task events since the last call, one on a line.
func events(d *Driver) string {
	var text strings.Builder
	for len(d.events) > 0 {
		text.WriteString((<-d.events).GetMessage() + "\n")
	}
	return text.String()
}

func TestCommandsWaitForTheRelease(t *testing.T) {
	// The command fails unless it began after the release.
	const script = "echo >>runs; test -e ../alloc/" + gate.ReleasedFile + " && exit 5"
	for name, solo := range map[string]bool{"gated": false, "solo": true} {
		t.Run(name, func(t *testing.T) {
			a, d, decided := newAlloc(t), newPlugin(), admission.Task{AwaitsRelease: true, Solo: solo}
			if !solo {
				a.passGate(d, "")
			}
			main := a.shell("main", decided, script)
			restarted := recovered(t, startTask(t, d, main))
			assert.Nil(t, restarted.tasks[main.GetId()].supervisor.Load())
			for range 2 {
				require.NoError(t, send(t, restarted, main, admission.ReleaseSignal))
			}
			assert.Equal(t, 5, exitCode(t, restarted, main.GetId()))
			assert.Equal(t, 5, exitCode(t, d, main.GetId()))
			assert.Equal(t, 1, runs(main))

			late, third := a.shell("side", decided, script), newPlugin()
			startTask(t, third, late)
			assert.Equal(t, 5, exitCode(t, third, late.GetId()), "the release is the allocation's, and is on disk")
		})
	}
}

func TestATaskCannotReleaseItself(t *testing.T) {
	a, d := newAlloc(t), newPlugin()
	a.passGate(d, "")
	require.NoError(t, gate.MarkReleased(a.dir+"/alloc"))
	main := a.shell("main", admission.Task{AwaitsRelease: true}, "echo >>runs")
	startTask(t, d, main)
	assert.Nil(t, d.tasks[main.GetId()].supervisor.Load())
	stopTask(t, d, main, time.Minute)
}

func TestATaskStoppedWhileKeptBackNeverRuns(t *testing.T) {
	a, orphan := newAlloc(t), newPlugin()
	a.passGate(orphan, "")
	main := a.shell("main", admission.Task{AwaitsRelease: true}, "echo >>runs")
	handle := startTask(t, orphan, main)
	d := recovered(t, handle)
	assert.EqualValues(t, 15, stopTask(t, d, main, time.Minute).GetSignal())
	require.NoError(t, send(t, d, main, admission.ReleaseSignal))
	for _, plugin := range []*Driver{d, orphan, recovered(t, handle)} {
		assert.Equal(t, 143, exitCode(t, plugin, main.GetId()))
	}
	assert.Zero(t, runs(main))
}

func TestWhatWouldFailAfterTheReleaseFailsTheStart(t *testing.T) {
	decided := admission.Task{AwaitsRelease: true, Solo: true}
	missing := newAlloc(t).task("main", decided, "no-such-program")
	require.ErrorContains(t, startError(t, newPlugin(), missing), `command "no-such-program" was not found`)
	stranger := newAlloc(t).task("main", decided, "true")
	stranger.User = "no-such-user"
	require.ErrorContains(t, startError(t, newPlugin(), stranger), `find the task's user "no-such-user"`)
}

func TestPoststopRunsOnlyAfterSomeCommand(t *testing.T) {
	for name, c := range map[string]struct {
		allOurs, prestart bool
		want              int
	}{
		"nothing ran":               {allOurs: true, want: 0},
		"a prestart task ran":       {allOurs: true, prestart: true, want: 5},
		"another driver's may have": {want: 5},
	} {
		t.Run(name, func(t *testing.T) {
			a, d := newAlloc(t), newPlugin()
			a.passGate(d, "")
			if c.prestart {
				prestart := a.task("side", admission.Task{}, "true")
				startTask(t, d, prestart)
				require.Zero(t, exitCode(t, d, prestart.GetId()))
			}
			main := a.task("main", admission.Task{AwaitsRelease: true}, "true")
			startTask(t, d, main)
			stopTask(t, d, main, time.Minute)
			post := a.shell("post", admission.Task{Poststop: true, AllOurs: c.allOurs}, "exit 5")
			startTask(t, d, post)
			assert.Equal(t, c.want, exitCode(t, d, post.GetId()))
		})
	}
}

func TestEachStopAllowsOneRestart(t *testing.T) {
	a, d := newAlloc(t), newPlugin()
	first := a.shell("main", admission.Task{Solo: true, Restartable: true}, "test -e runs && { echo >>runs; exit 5; }; echo >>runs; exec sleep 600")
	startTask(t, d, first)
	a.await("main/runs")
	stopTask(t, d, first, time.Minute)

	second := nextStart(first)
	for range 2 { // Nomad repeats a start during which the plugin died.
		d = newPlugin()
		startTask(t, d, second)
		assert.Equal(t, 5, exitCode(t, d, second.GetId()))
	}
	stopTask(t, d, second, time.Minute)
	require.ErrorContains(t, startError(t, d, nextStart(second)), "refused a second start", "it had exited by itself")
	assert.Equal(t, 2, runs(first))
}

func TestOnlyARestartableTaskRestarts(t *testing.T) {
	d, task := newPlugin(), newAlloc(t).task("main", admission.Task{Solo: true}, "sleep", "600")
	startTask(t, d, task)
	stopTask(t, d, task, time.Minute)
	require.ErrorContains(t, startError(t, d, nextStart(task)), "refused a second start")
}

func TestAStartThatWasReplacedWhileKeptBackNeverRuns(t *testing.T) {
	a, orphan := newAlloc(t), newPlugin()
	first := a.shell("main", admission.Task{Solo: true, Restartable: true, AwaitsRelease: true}, "echo >>runs; exit 5")
	d := recovered(t, startTask(t, orphan, first))
	stopTask(t, d, first, time.Minute)
	second := nextStart(first)
	startTask(t, d, second)
	require.NoError(t, send(t, d, second, admission.ReleaseSignal))
	assert.Equal(t, 5, exitCode(t, d, second.GetId()))
	assert.NotZero(t, exitCode(t, orphan, first.GetId()))
	assert.Equal(t, 1, runs(first))
}

func TestHowAStoppedTaskEnded(t *testing.T) {
	const stubborn = `sh -c 'trap "" TERM; touch ready; exec sleep 600'`
	for name, c := range map[string]struct {
		script       string
		timeout      time.Duration
		code, signal int32
	}{
		"dies of the signal":             {"touch ready; exec sleep 600", time.Minute, 143, 15},
		"exits with 0":                   {"trap 'exit 0' TERM; touch ready; while :; do sleep 0.05; done", time.Minute, 0, 0},
		"is killed":                      {"exec " + stubborn, 200 * time.Millisecond, 137, 9},
		"its child is killed":            {stubborn + "; true", 500 * time.Millisecond, 137, 9},
		"exits, and its child is killed": {"trap 'exit 0' TERM; " + stubborn + " & wait", 500 * time.Millisecond, 137, 9},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, d := newAlloc(t), newPlugin()
			task := a.shell("main", admission.Task{Solo: true}, c.script)
			startTask(t, d, task)
			a.await("main/ready")
			result := stopTask(t, d, task, c.timeout)
			assert.Equal(t, []int32{c.code, c.signal}, []int32{result.GetExitCode(), result.GetSignal()})
		})
	}
}

func TestASignalForHandlers(t *testing.T) {
	a, d := newAlloc(t), newPlugin()
	task := a.shell("main", admission.Task{Solo: true},
		`setsid sh -c 'trap "exit 4" USR1; touch ready; while :; do sleep 0.05; done'; exit $(($? + 1))`)
	startTask(t, d, task)
	a.await("main/ready")
	require.NoError(t, send(t, d, task, admission.ToHandlers+"SIGUSR2"))
	assert.Equal(t, admission.NoHandler+"SIGUSR2, so it was not sent\n", events(d))
	require.ErrorContains(t, send(t, d, task, admission.ToHandlers+"SIGNONE"), `"SIGNONE" is not a signal`)
	require.NoError(t, send(t, d, task, admission.ToHandlers+"SIGUSR1"))
	assert.Equal(t, 5, exitCode(t, d, task.GetId()))
	assert.Empty(t, events(d))
}

func TestAStickyDiskArrivesBeforeTheCommand(t *testing.T) {
	const script = "echo >>local/count; echo >>../alloc/data/count; exit $(cat local/count ../alloc/data/count | wc -l)"
	first, d := newAlloc(t), newPlugin()
	run := func(a testAlloc, decided admission.Task) int {
		task := a.shell("main", decided, script)
		startTask(t, d, task)
		return exitCode(t, d, task.GetId())
	}
	assert.Equal(t, 2, run(first, admission.Task{Solo: true}))
	assert.Equal(t, 4, run(first.beside("solo"), admission.Task{Solo: true, Previous: "first"}))
	assert.Equal(t, admission.DiskMoved+" of allocation first: alloc/data, main/local\n", events(d))

	stranger := first.beside("stranger")
	stranger.namespace = "other"
	assert.Equal(t, 2, run(stranger, admission.Task{Solo: true, Previous: "solo"}))
	assert.Contains(t, events(d), admission.DiskNotMoved)

	gated := first.beside("gated")
	gated.passGate(d, "solo")
	assert.Equal(t, 6, run(gated, admission.Task{}))
}

func TestARosterArrivesBySignal(t *testing.T) {
	a := newAlloc(t)
	roster, err := gate.Decode(a.roster(""))
	require.NoError(t, err)
	task, first := a.task(names.GateTask, admission.Task{SecretDigest: gate.Digest(roster.Secret)}), newPlugin()
	handle := startTask(t, first, task)
	roster.Secret = "a guess"
	forged, err := roster.Encode()
	require.NoError(t, err)
	forged, err = gate.Seal(forged, send(t, first, task, gate.KeySignal).Error())
	require.NoError(t, err)
	require.ErrorContains(t, send(t, first, task, gate.RosterSignal+forged), "lacks the secret")
	seal := func(d *Driver) string {
		sealed, err := gate.Seal(a.roster(""), send(t, d, task, gate.KeySignal).Error())
		require.NoError(t, err)
		return gate.RosterSignal + sealed
	}
	stale, d := seal(first), recovered(t, handle)
	require.ErrorContains(t, send(t, d, task, stale), "unseal the roster")
	require.NoError(t, send(t, d, task, seal(d)))
	for _, plugin := range []*Driver{first, d} {
		assert.Zero(t, exitCode(t, plugin, task.GetId()))
	}
	assert.True(t, gate.IsOpen(a.dir+"/alloc"))
	require.NoError(t, send(t, d, task, stale), "the gate has passed")

	main := a.task("main", admission.Task{}, "true")
	startTask(t, d, main)
	require.ErrorIs(t, send(t, d, main, gate.KeySignal), errNotGate)
	assert.Zero(t, exitCode(t, d, main.GetId()))
}

func TestOnlyACheckpointSignalLeavesItsFile(t *testing.T) {
	a, d := newAlloc(t), newPlugin()
	task := a.shell("main", admission.Task{Solo: true}, `file=../alloc/`+gate.CheckpointFile+`
		trap '[ -e $file ] && exit 1; touch warned' USR2; trap '[ -e $file ] && exit 4; exit 2' USR1
		touch ready; while :; do sleep 0.05; done`)
	task.Env["NOMAD_META_gang_warn"] = "SIGUSR2@5m"
	startTask(t, d, task)
	a.await("main/ready")
	require.NoError(t, send(t, d, task, admission.ToHandlers+"SIGUSR2"))
	a.await("main/warned")
	require.NoError(t, send(t, d, task, admission.ToHandlers+"SIGUSR1"))
	assert.Equal(t, 4, exitCode(t, d, task.GetId()))
}
