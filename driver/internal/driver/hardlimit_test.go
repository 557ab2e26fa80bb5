package driver

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/config"
	"caravan/internal/admission"
	"caravan/internal/booking"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
	"caravan/plugin/driverpb"
)

// TestKernelHardLimit has one stand-in for all its parts, as a process can load only one.
func TestKernelHardLimit(t *testing.T) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	require.NoError(t, err)
	if os.Geteuid() != 0 || len(mounts) == 0 {
		t.Skip("the hard limit needs root and cgroup v2")
	}
	gpus := gputest.GPUs(t.Name(), 1)
	standIn := gputest.New(t, gpus, gputest.Driver(615))
	d := pluginWith(func(c *config.Plugin) { c.NVMLLibrary, c.GuardInterval = standIn.Library(), 20*time.Millisecond })
	d.limiter.Root = mounts[0].Mountpoint
	require.Equal(t, "ok", d.fingerprint(t.Context()).GetAttributes()[names.NodeAttrHardLimit].GetStringVal())

	t.Run("containers", func(t *testing.T) { testContainersLimits(t, d, standIn, gpus[0].UUID) })
	t.Run("a task of ours", func(t *testing.T) { testOwnTasksLimit(t, d, standIn, gpus[0].UUID) })
	t.Run("where the guard only warns", func(t *testing.T) {
		lenient := pluginWith(func(c *config.Plugin) { c.NVMLLibrary, c.MemoryGuard = standIn.Library(), config.GuardWarn })
		assert.ErrorContains(t, lenient.hardLimitAvailable(), "config turns it off")
	})
}

// startContainer starts a process as an engine does: in a cgroup that is named after a container.
func startContainer(t *testing.T, root, id string, share booking.Booking) (container *exec.Cmd, cgroupDir string) {
	parent, err := os.MkdirTemp(root, "caravan-test-")
	require.NoError(t, err)
	cgroupDir = filepath.Join(parent, "docker-"+strings.Repeat(id, 64)+".scope")
	require.NoError(t, os.Mkdir(cgroupDir, 0o755))
	opened, err := os.Open(cgroupDir)
	require.NoError(t, err)
	defer opened.Close()
	container = exec.Command("sleep", "600")
	container.Env = []string{"NOMAD_ALLOC_ID=" + id, "NOMAD_TASK_NAME=serve", booking.KeyPrefix + "0=" + share.Encode()}
	container.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(opened.Fd())}
	require.NoError(t, container.Start())
	t.Cleanup(func() {
		_, _ = container.Process.Kill(), container.Wait() // It may have ended.
		assert.NoError(t, errors.Join(os.Remove(cgroupDir), os.Remove(parent)))
	})
	return container, cgroupDir
}

func testContainersLimits(t *testing.T, d *Driver, standIn *gputest.StandIn, uuid string) {
	current, dir := startContainer(t, d.limiter.Root, "c", booking.Booking{UUID: uuid, Milli: 250, GPUMemoryMiB: 8000, Binding: true})
	older, olderDir := startContainer(t, d.limiter.Root, "d", booking.Booking{UUID: uuid, Milli: 250, GPUMemoryMiB: 8000})
	go d.watchContainers(t.Context())
	require.Eventually(t, func() bool {
		return slices.Contains(standIn.Limits(), gputest.Limit{UUID: uuid, Cgroup: dir, HardBytes: 2000 << 20})
	}, time.Minute, 10*time.Millisecond)
	standIn.UpdateGPU(t, 0, func(g *gputest.GPU) {
		g.Processes = []gputest.Process{{PID: current.Process.Pid, MemoryMiB: 3000}, {PID: older.Process.Pid, MemoryMiB: 4000}}
	})
	require.EqualError(t, current.Wait(), "signal: killed")
	var events string
	require.Eventually(t, func() bool {
		events += told(d)
		return strings.Contains(events, "Warning from the memory guard: the task holds 4000 MiB")
	}, time.Minute, 10*time.Millisecond, "one that was booked before the upgrade is only warned")
	assert.Contains(t, events, admission.GuardKilled+"the task holds 3000 MiB")
	assert.False(t, slices.ContainsFunc(standIn.Limits(), func(l gputest.Limit) bool { return l.Cgroup == olderDir }))
}

func testOwnTasksLimit(t *testing.T, d *Driver, standIn *gputest.StandIn, uuid string) {
	if cgroup.Version(cgroup.Root) != 2 {
		t.Skip(`Nomad's cgroups are of v1 here; "make test-cgroup2" runs this`)
	}
	dir := makeCgroup(t)
	task := book(isolatable(t, shellTask(t, "echo $XLA_PYTHON_CLIENT_MEM_FRACTION >/local/pool; exec sleep 600")),
		booking.Booking{UUID: uuid, Milli: 100, GPUMemoryMiB: 60_000})
	task.Resources = &driverpb.Resources{
		LinuxResources:     &driverpb.LinuxResources{CpuShares: 2000, CpusetCgroup: dir},
		AllocatedResources: &driverpb.AllocatedTaskResources{Memory: &driverpb.AllocatedMemoryResources{MemoryMb: 64}},
	}
	startTask(t, d, task)
	client := d.tasks[task.GetId()].supervisor.Load()
	t.Cleanup(func() { _ = client.Stop(9, 0, "") })
	assert.Contains(t, standIn.Limits(), gputest.Limit{UUID: uuid, Cgroup: dir, HardBytes: 6000 << 20})
	require.Eventually(t, func() bool {
		pool, _ := os.ReadFile(task.GetAllocDir() + "/main/local/pool")
		return string(pool) == "0.8293\n"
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
