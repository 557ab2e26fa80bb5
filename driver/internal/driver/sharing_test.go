package driver

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/driver/internal/cgroup"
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

// TestKernelHardLimit runs under "make test-cgroup2" where the machine has v1.
func TestKernelHardLimit(t *testing.T) {
	if os.Geteuid() != 0 || cgroup.Version(cgroup.Root) != 2 {
		t.Skip("the hard limit needs root and cgroup v2")
	}
	gpus := gputest.GPUs(t.Name(), 1)
	standIn := gputest.New(t, gpus, gputest.Driver(615))
	d := pluginWith(func(c *config.Plugin) { c.NVMLLibrary, c.GuardInterval = standIn.Library(), 20*time.Millisecond })
	require.NoError(t, d.hardLimitAvailable())

	dir := makeCgroup(t)
	task := book(isolatable(t, shellTask(t, "echo $XLA_PYTHON_CLIENT_MEM_FRACTION >/local/pool; exec sleep 600")),
		booking.Booking{UUID: gpus[0].UUID, Milli: 100, GPUMemoryMiB: 60_000})
	task.Resources = &driverpb.Resources{
		LinuxResources:     &driverpb.LinuxResources{CpuShares: 2000, CpusetCgroup: dir},
		AllocatedResources: &driverpb.AllocatedTaskResources{Memory: &driverpb.AllocatedMemoryResources{MemoryMb: 64}},
	}
	startTask(t, d, task)
	client := d.tasks[task.GetId()].supervisor.Load()
	t.Cleanup(func() { _ = client.Stop(9, 0, "") })
	assert.Contains(t, standIn.Limits(), gputest.Limit{UUID: gpus[0].UUID, Cgroup: dir, HardBytes: 6000 << 20})
	require.Eventually(t, func() bool {
		pool, _ := os.ReadFile(task.GetAllocDir() + "/main/local/pool")
		return string(pool) == "0.9000\n"
	}, time.Minute, 10*time.Millisecond, "JAX's pool is a part of the limit")

	// This kernel has no dmem, so another controller shows that it takes what Enable writes.
	require.NoError(t, cgroup.Enable(cgroup.Root, dir, "pids"))
	assert.FileExists(t, dir+"/pids.max")

	hold := func(mib int) {
		standIn.UpdateGPU(t, 0, func(g *gputest.GPU) {
			g.Processes = []gputest.Process{{PID: client.Run.Cgroup.PIDs()[0], MemoryMiB: mib}}
		})
	}
	hold(6100)
	assert.Never(t, d.tasks[task.GetId()].ended, time.Second, 10*time.Millisecond, "a task at its limit is not killed")
	hold(7000)
	assert.Equal(t, 137, exitCode(t, d, task.GetId()))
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
