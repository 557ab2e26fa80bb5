package driver

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"caravan/driver/internal/config"
	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/plugin/driverpb"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == supervisor.Verb {
		os.Exit(supervisor.Main())
	}
	os.Exit(m.Run())
}

func newPlugin() *Driver {
	d, c := New(hclog.NewNullLogger()), config.Default()
	c.Isolation = config.IsolationNone
	d.use(c)
	return d
}

// shellTask lies in a folder whose path is far too long for a socket's address.
func shellTask(t *testing.T, script string) *driverpb.TaskConfig {
	allocDir := filepath.Join(t.TempDir(), strings.Repeat("long", 40), "a")
	require.NoError(t, os.MkdirAll(allocDir+"/main", 0o755))
	require.NoError(t, os.MkdirAll(allocDir+"/alloc/"+gate.Dir, 0o755))
	block := cty.ObjectVal(map[string]cty.Value{
		"command": cty.StringVal("sh"), "args": cty.ListVal([]cty.Value{cty.StringVal("-c"), cty.StringVal(script)}),
		"work_dir": cty.NullVal(cty.String), "unveil": cty.NullVal(cty.List(cty.String)), "gate": cty.False,
		"interrupt": cty.NullVal(cty.String), "pytorch_fraction": cty.NullVal(cty.Bool), "hard_limit": cty.NullVal(cty.Bool),
	})
	encoded, err := msgpack.Marshal(block, block.Type())
	require.NoError(t, err)
	return &driverpb.TaskConfig{Id: "a/main/1", AllocId: "a", Name: "main", AllocDir: allocDir, MsgpackDriverConfig: encoded}
}

func startTask(t *testing.T, d *Driver, task *driverpb.TaskConfig) *driverpb.TaskHandle {
	response, err := d.StartTask(t.Context(), &driverpb.StartTaskRequest{Task: task})
	require.NoError(t, err)
	return response.GetHandle()
}

func exitCode(t *testing.T, d *Driver, id string) int {
	response, err := d.WaitTask(t.Context(), &driverpb.WaitTaskRequest{TaskId: id})
	require.NoError(t, err)
	return int(response.GetResult().GetExitCode())
}

func runs(task *driverpb.TaskConfig) int {
	data, _ := os.ReadFile(task.GetAllocDir() + "/main/runs")
	return len(data)
}

func TestARepeatedStartRunsOnce(t *testing.T) {
	task := shellTask(t, "echo >>runs; exit 5")
	for range 2 {
		d := newPlugin()
		startTask(t, d, task)
		assert.Equal(t, 5, exitCode(t, d, task.GetId()))
	}
	assert.Equal(t, 1, runs(task))
}

func TestANewStartEndsARunThatNomadForgot(t *testing.T) {
	task, first, second := shellTask(t, "test -e runs && exit 6; echo >>runs; exec sleep 600"), newPlugin(), newPlugin()
	startTask(t, first, task)
	require.Eventually(t, func() bool { return runs(task) == 1 }, time.Minute, 10*time.Millisecond)
	forgotten := first.tasks[task.GetId()].supervisor.Load()
	again := &driverpb.TaskConfig{Id: "a/main/2", AllocId: "a", Name: "main", AllocDir: task.GetAllocDir(), MsgpackDriverConfig: task.GetMsgpackDriverConfig()}
	startTask(t, second, again)
	assert.Empty(t, forgotten.Processes(proc.List))
	assert.Equal(t, 6, exitCode(t, second, again.GetId()))
}

func TestTwoPluginsRunAWaitingTaskOnce(t *testing.T) {
	task, plugins := shellTask(t, "echo >>runs; exit 5"), []*Driver{newPlugin(), newPlugin()}
	task.Env = map[string]string{admission.EnvKey: admission.Task{Token: "t"}.Encode()}
	_, err := plugins[1].RecoverTask(t.Context(), &driverpb.RecoverTaskRequest{Handle: startTask(t, plugins[0], task)})
	require.NoError(t, err)
	for _, file := range []string{gate.EnvFile("main"), gate.OpenFile} {
		require.NoError(t, os.WriteFile(filepath.Join(task.GetAllocDir(), "alloc", file), nil, 0o644))
	}
	for _, d := range plugins {
		assert.Equal(t, 5, exitCode(t, d, task.GetId()))
	}
	assert.Equal(t, 1, runs(task))
}

func TestHandleOfAnEarlierBoot(t *testing.T) {
	stored, err := os.ReadFile("testdata/handle-v1.json")
	require.NoError(t, err)
	task, d := shellTask(t, ""), newPlugin()
	request := &driverpb.RecoverTaskRequest{Handle: &driverpb.TaskHandle{Version: 1, Config: task, DriverState: stored}}
	_, err = d.RecoverTask(t.Context(), request)
	require.ErrorContains(t, err, "lost when its node restarted")

	dir, err := state.Beside(task.GetAllocDir()).Task("a", "main")
	require.NoError(t, err)
	require.NoError(t, dir.SaveRun(state.Run{ID: task.GetId(), BootID: "an earlier boot"}))
	require.NoError(t, dir.SaveExit(state.Exit{Code: 3}))
	_, err = d.RecoverTask(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, 3, exitCode(t, d, task.GetId()))
	assert.Equal(t, []string{"sh", "-c", "exit 3"}, d.tasks[task.GetId()].Config.Argv())
}

func TestScriptChecks(t *testing.T) {
	task, d := shellTask(t, "exec sleep 600"), newPlugin()
	startTask(t, d, task)
	check := func(script string, timeout time.Duration) (*driverpb.ExecTaskResponse, error) {
		return d.ExecTask(t.Context(), &driverpb.ExecTaskRequest{TaskId: task.GetId(), Command: []string{"sh", "-c", script}, Timeout: durationpb.New(timeout)})
	}
	var checks sync.WaitGroup
	for range 8 {
		checks.Go(func() {
			response, err := check("cat; head -c 200000 /dev/zero; echo end; echo bad >&2; exit 2", time.Minute)
			assert.NoError(t, err)
			assert.Equal(t, strings.Repeat("\x00", keptOutput-4)+"end\n", string(response.GetStdout()))
			assert.Equal(t, "bad\n", string(response.GetStderr()))
			assert.EqualValues(t, 2, response.GetResult().GetExitCode())
		})
	}
	checks.Wait()

	_, err := check("sleep 600 & sleep 600", 200*time.Millisecond)
	assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
	client := d.tasks[task.GetId()].supervisor.Load()
	assert.Eventually(t, func() bool { return len(client.Processes(proc.List)) == 1 }, time.Minute, 10*time.Millisecond)

	_, err = d.DestroyTask(t.Context(), &driverpb.DestroyTaskRequest{TaskId: task.GetId()})
	require.ErrorContains(t, err, "still running")
	_, err = d.DestroyTask(t.Context(), &driverpb.DestroyTaskRequest{TaskId: task.GetId(), Force: true})
	require.NoError(t, err)
	assert.Empty(t, client.Processes(proc.List))
}

func TestACommandThatCannotRunSaysWhy(t *testing.T) {
	task, d := shellTask(t, "exec sleep 600"), newPlugin()
	dir := task.GetAllocDir() + "/main"
	require.NoError(t, os.WriteFile(dir+"/plain", []byte("echo\n"), 0o755))
	require.NoError(t, os.WriteFile(dir+"/conda", []byte("#!/no/such/python\n"), 0o755))
	startTask(t, d, task)
	for command, want := range map[string]string{
		"plain": "must start with a line such as #!/bin/sh", "conda": "check that its interpreter", "a/b": "there is no file " + dir + "/a/b",
	} {
		_, err := d.ExecTask(t.Context(), &driverpb.ExecTaskRequest{TaskId: task.GetId(), Command: []string{command}})
		assert.ErrorContains(t, err, want)
	}
	_, err := d.DestroyTask(t.Context(), &driverpb.DestroyTaskRequest{TaskId: task.GetId(), Force: true})
	require.NoError(t, err)
}

func TestAnExitThatCannotBeStoredStillArrives(t *testing.T) {
	task, d := shellTask(t, "until test -e go; do sleep 0.05; done; exit 9"), newPlugin()
	startTask(t, d, task)
	require.NoError(t, os.Mkdir(d.tasks[task.GetId()].State.Dir+"/exit", 0o700))
	require.NoError(t, os.WriteFile(task.GetAllocDir()+"/main/go", nil, 0o644))
	assert.Equal(t, 9, exitCode(t, d, task.GetId()))
}

func TestATaskInheritsNoFileOfThePlugin(t *testing.T) {
	root, err := os.Open("/")
	require.NoError(t, err)
	defer root.Close()
	inheritable, err := unix.FcntlInt(root.Fd(), unix.F_DUPFD, 200)
	require.NoError(t, err)
	defer unix.Close(inheritable)
	task, d := shellTask(t, "test -e /proc/self/fd/"+strconv.Itoa(inheritable)+" || exit 7"), newPlugin()
	startTask(t, d, task)
	assert.Equal(t, 7, exitCode(t, d, task.GetId()))
}
