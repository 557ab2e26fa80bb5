package driver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/driver/internal/config"
	"caravan/internal/admission"
	"caravan/internal/booking"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
	"caravan/plugin/driverpb"
)

func pluginWith(change func(*config.Plugin)) *Driver {
	d, c := New(hclog.NewNullLogger()), config.Default()
	change(&c)
	d.use(c)
	return d
}

func book(task *driverpb.TaskConfig, b booking.Booking) *driverpb.TaskConfig {
	task.DeviceEnv = map[string]string{booking.KeyPrefix + "0": b.Encode()}
	return task
}

// told returns the events that have not been read yet.
func told(d *Driver) string {
	var messages []string
	for len(d.events) > 0 {
		messages = append(messages, (<-d.events).GetMessage())
	}
	return strings.Join(messages, "\n")
}

// isolatable makes the folders that an isolated task needs.
func isolatable(t *testing.T, task *driverpb.TaskConfig) *driverpb.TaskConfig {
	if os.Geteuid() != 0 {
		t.Skip("isolation needs root")
	}
	for _, dir := range []string{"local", "secrets", "tmp"} {
		path := filepath.Join(task.GetAllocDir(), task.GetName(), dir)
		require.NoError(t, os.MkdirAll(path, 0o777))
		require.NoError(t, os.Chmod(path, 0o777))
	}
	return task
}

func TestAStartThatMPSRefusesIsNotUsedUp(t *testing.T) {
	dir := t.TempDir()
	d := pluginWith(func(c *config.Plugin) {
		c.Isolation, c.MPS.Enabled, c.MPS.Dir, c.MPS.Control = config.IsolationNone, true, dir, gputest.MPSControl(t, dir)
	})
	require.NoError(t, os.Mkdir(dir+"/pipe", 0o755))
	require.NoError(t, os.WriteFile(dir+"/pipe/broken", nil, 0o644))
	decided := admission.Task{Solo: true, Shares: []admission.Share{{Milli: 100, GPUs: []string{"GPU-a"}}}}
	task := book(newAlloc(t).shell("main", decided, "exit 5"), booking.Booking{UUID: "GPU-a", Milli: 100, Simulated: true, Exclusive: true})
	_, err := d.StartTask(t.Context(), &driverpb.StartTaskRequest{Task: task})
	require.ErrorContains(t, err, "no MPS limits")

	require.NoError(t, os.Remove(dir+"/pipe/broken"))
	task.Id += "-again"
	startTask(t, d, task)
	assert.Equal(t, 5, exitCode(t, d, task.GetId()))
}

func TestAGPUInExclusiveModeIsNotSharedWithoutMPS(t *testing.T) {
	d := newPlugin()
	_, err := d.StartTask(t.Context(), &driverpb.StartTaskRequest{Task: book(shellTask(t, ""), booking.Booking{UUID: "GPU-a", Milli: 999, Exclusive: true})})
	require.ErrorContains(t, err, "GPU-a is in the compute mode EXCLUSIVE_PROCESS")
	whole := book(shellTask(t, "exit 5"), booking.Booking{UUID: "GPU-a", Milli: 1000, Exclusive: true})
	startTask(t, d, whole)
	assert.Equal(t, 5, exitCode(t, d, whole.GetId()))
}

func TestPartialIsolationSaysWhatItCouldNotLimit(t *testing.T) {
	task, d := isolatable(t, shellTask(t, "exit 5")), pluginWith(func(c *config.Plugin) { c.Isolation = config.IsolationPartial })
	startTask(t, d, task)
	assert.Equal(t, 5, exitCode(t, d, task.GetId()))
	assert.Contains(t, told(d), "Running without limits on CPU and memory: the task has no cgroup")
}

func TestOrdinalsThatAreNotCertainGiveWayToUUIDs(t *testing.T) {
	dir := t.TempDir()
	for want, change := range map[string]func(*config.Plugin){
		"load NVIDIA's library": func(*config.Plugin) {},
		"MPS may number them": func(c *config.Plugin) {
			c.MPS.Enabled, c.MPS.Dir, c.MPS.Control = true, dir, gputest.MPSControl(t, dir)
		},
	} {
		d := pluginWith(func(c *config.Plugin) {
			c.Isolation, c.GPUIDs, c.NVMLLibrary = config.IsolationNone, names.GPUIDsOrdinals, "/no/such/library"
			change(c)
		})
		task := book(shellTask(t, "test $CUDA_VISIBLE_DEVICES = GPU-a"), booking.Booking{UUID: "GPU-a", Milli: 500})
		startTask(t, d, task)
		assert.Zero(t, exitCode(t, d, task.GetId()))
		assert.Contains(t, told(d), "has UUIDs, as the GPUs' numbers are not certain: "+want)
	}
}

func TestRDMAGetsLockedMemoryOrIsTurnedOff(t *testing.T) {
	const script = `echo $(awk '/locked memory/ { print $4 }' /proc/self/limits) $NCCL_IB_DISABLE >/local/seen`
	task, dev := isolatable(t, book(shellTask(t, script), booking.Booking{UUID: "GPU-a", Milli: 1000, Simulated: true})), t.TempDir()
	require.NoError(t, os.Mkdir(dev+"/infiniband", 0o755))
	require.NoError(t, os.Symlink("/dev/zero", dev+"/infiniband/uverbs0"))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 4096, Max: 65536}))
	want := "65536 1\n"
	if exec.Command("sh", "-c", "ulimit -l unlimited").Run() == nil {
		want = "unlimited\n"
	}
	d := pluginWith(func(c *config.Plugin) { c.Isolation, c.DevRoot = config.IsolationPartial, dev })
	startTask(t, d, task)
	require.Zero(t, exitCode(t, d, task.GetId()))
	seen, err := os.ReadFile(task.GetAllocDir() + "/main/local/seen")
	require.NoError(t, err)
	assert.Equal(t, want, string(seen))
	t.Log("the limit is", want)
}
