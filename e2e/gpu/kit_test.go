package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
)

// rig is a kit, laid out as `make test-gpu-kit` does, and a machine of stand-ins for it.
type rig struct {
	t        *testing.T
	dir, tmp string
	standIn  *gputest.StandIn
	// env has further KEY=VALUE entries for the kit.
	env []string
}

func newRig(t *testing.T, gpus []gputest.GPU, options ...gputest.Option) *rig {
	r := &rig{t: t, dir: harness.TempDir(t), tmp: harness.TempDir(t), standIn: gputest.New(t, gpus, options...)}
	require.NoError(t, os.Chmod(r.tmp, 0o777))
	bin, programs := filepath.Join(r.dir, "bin"), harness.Programs(t)
	require.NoError(t, os.Mkdir(bin, 0o755))
	for _, program := range []string{programs.Gangctl, programs.DevicePlugin, programs.DriverPlugin} {
		require.NoError(t, os.Symlink(program, filepath.Join(bin, filepath.Base(program))))
	}
	require.NoError(t, os.Symlink(programs.Nomad, filepath.Join(bin, "nomad")))
	r.must(cmp.Or(os.Getenv("CC"), "cc"), "-o", filepath.Join(bin, "cudahold"), "programs/cudahold.c", "-ldl")
	self, err := os.Executable()
	require.NoError(t, err)
	r.must("cp", self, filepath.Join(r.dir, "run"))

	r.standIn.AddCUDA(t)
	gputest.MPSControl(t, r.standIn.Dir)
	r.setNvidiaSMI(gpus)
	r.addDeviceNodes(len(gpus))
	return r
}

// TestMain makes a copy of this program that is named "run" be the kit's, which saves building that.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "run" {
		main()
	}
	m.Run()
}

func (r *rig) must(command ...string) {
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	require.NoError(r.t, err, "%s", output)
}

// writeScript leaves the writing to another process. A file that this one has open while another
// test starts a program can't be run for a moment.
func (r *rig) writeScript(path, script string) {
	r.must("sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0"`, path, script)
}

func (r *rig) setNvidiaSMI(gpus []gputest.GPU) {
	var script strings.Builder
	for i, g := range gpus {
		fmt.Fprintf(&script, "echo '%d, %s, %s, 570.00, %d, %d, Default'\n", i, g.UUID, g.Model, g.MemoryMiB, g.UnlistedMiB)
	}
	r.writeScript(filepath.Join(r.standIn.Dir, "nvidia-smi"), script.String())
}

// addDeviceNodes makes copies of /dev/zero under NVIDIA's names, which only isolated tasks get.
func (r *rig) addDeviceNodes(gpus int) {
	dev := filepath.Join(r.standIn.Dir, "dev")
	require.NoError(r.t, os.Mkdir(dev, 0o755))
	if os.Geteuid() != 0 {
		return
	}
	nodes := []string{"nvidiactl", "nvidia-uvm"}
	for i := range gpus {
		nodes = append(nodes, fmt.Sprint("nvidia", i))
	}
	for _, name := range nodes {
		require.NoError(r.t, unix.Mknod(filepath.Join(dev, name), unix.S_IFCHR, int(unix.Mkdev(1, 5))))
		require.NoError(r.t, os.Chmod(filepath.Join(dev, name), 0o666))
	}
}

// breakCudahold runs shell commands in each task before cudahold.
func (r *rig) breakCudahold(commands string) {
	program, moved := filepath.Join(r.dir, "bin", "cudahold"), filepath.Join(r.standIn.Dir, "cudahold")
	r.must("mv", program, moved)
	r.writeScript(program, fmt.Sprintf(`%s; exec %s "$@"`, commands, moved))
}

// imitatePython gives the kit a script that answers as describe.py and work.py would on a GPU. That
// runs the kit's side of the checks which need PyTorch with CUDA, and none of PyTorch's.
func (r *rig) imitatePython() {
	python, cudahold := filepath.Join(r.standIn.Dir, "python3"), filepath.Join(r.standIn.Dir, "cudahold")
	r.must("cp", filepath.Join(r.dir, "bin", "cudahold"), cudahold)
	r.writeScript(python, fmt.Sprintf(`case $2:$4 in
		-c:) echo '{"version": "0.0", "cuda": "0.0", "nccl": true, "executable": "%[1]s"}' ;;
		*:keep-training) while echo loss 1 to 0; do sleep 0.2; done ;;
		*:exceed) exec %[2]s 125 600 ;;
		*:nccl) printf 'sum 3\nweights 1\nNCCL version 2.0.0\nNCCL INFO Channel 00 via NET/Socket/0\n'; exec %[2]s 1 0 ;;
		esac`, python, cudahold))
}

func direct(command ...string) *exec.Cmd { return exec.Command(command[0], command[1:]...) }

// command prepares the kit to run through a wrapper, such as direct, with nothing of this test's environment.
func (r *rig) command(wrapper func(...string) *exec.Cmd, args ...string) *exec.Cmd {
	cmd := wrapper(append([]string{filepath.Join(r.dir, "run"), "-stand-ins", r.standIn.Dir}, args...)...)
	cmd.Dir, cmd.Env = "/", append([]string{"PATH=/usr/bin:/bin", "TMPDIR=" + r.tmp}, r.env...)
	return cmd
}

// outcome is what a run of the kit printed, and its exit status.
type outcome struct {
	text   string
	status int
}

func (r *rig) run(wrapper func(...string) *exec.Cmd, args ...string) outcome {
	cmd := r.command(wrapper, args...)
	output, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		require.NoError(r.t, err)
	}
	require.NotContains(r.t, string(output), "panic: ")
	r.t.Logf("%s\n%s", cmd, output)
	assert.Empty(r.t, harness.Leftovers(r.t, r.tmp))
	return outcome{string(output), cmd.ProcessState.ExitCode()}
}

// with returns the names of the checks that have a verdict.
func (o outcome) with(verdict string) []string {
	var found []string
	for _, match := range regexp.MustCompile(`(?m)^`+verdict+` +(\S+) +\S`).FindAllStringSubmatch(o.text, -1) {
		found = append(found, match[1])
	}
	return found
}

func (r *rig) assertNoFilesLeft() {
	left, err := os.ReadDir(r.tmp)
	require.NoError(r.t, err)
	assert.Empty(r.t, left)
}

func TestKitOnStandIns(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	gpus := gputest.GPUs(t.Name(), 3)
	gpus[0].UnlistedMiB, gpus[2].ReservedMiB = 2048, 512
	r := newRig(t, gpus)
	got := r.run(direct, "-skip", "torch")

	want := []string{"fingerprint", "pinning", "ordinals", "ordinals-several", "ordinals-unisolated", "guard", "mps"}
	if os.Geteuid() == 0 {
		want = append(want, "isolation")
		assert.Contains(t, got.text, "Isolation  required\n")
	}
	assert.ElementsMatch(t, want, got.with("PASS"))
	assert.Len(t, got.with("SKIP"), len(checks)-len(want))
	assert.Zero(t, got.status)
	assert.Equal(t, 2, strings.Count(got.text, "NO REAL GPU"))
	assert.Contains(t, got.text, "not used: other programs hold 2048 MiB")
	assert.Regexp(t, `ordinals-unisolated +CUDA finds the booked GPU 1 as 1, GPU 2 as 2`, got.text)
	assert.NotRegexp(t, `[0-9a-f]{8}-[0-9a-f]{4}-`, got.text, "a token has this form")
	r.assertNoFilesLeft()
}

// `make test-gpu-cgroup2` runs this test on any machine.
func TestKitWithAHardLimit(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	if !strings.HasPrefix(cgroups(), "v2") {
		t.Skip("the hard limit needs cgroup v2")
	}
	harness.TakeSlot(t)
	r := newRig(t, gputest.GPUs(t.Name(), 2), gputest.Driver(615))
	r.imitatePython()
	got := r.run(direct, "-only", "hard-limit|neighbour|guard")
	assert.Equal(t, []string{"hard-limit", "torch-neighbour", "torch-hard-limit", "guard"}, got.with("PASS"))
	assert.Contains(t, got.text, "was refused the memory, and its neighbour trained on")
	assert.Contains(t, got.text, "CUDA gives 4096 MiB as the total")
}

func TestKitJudgesWhatPyTorchSays(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	r := newRig(t, gputest.GPUs(t.Name(), 2))
	r.imitatePython()
	got := r.run(direct, "-only", "neighbour|nccl")
	assert.Regexp(t, `PASS +torch-neighbour .*was killed by the guard`, got.text)
	assert.Regexp(t, `PASS +torch-nccl .*NCCL 2.0.0 over NET/Socket`, got.text)
	assert.Regexp(t, `FAIL +torch-nccl-shared +shared IPC should give P2P or SHM`, got.text)
}

func TestKitFindsFaults(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	gpus := gputest.GPUs(t.Name(), 2)
	r := newRig(t, gpus)
	r.env = []string{"CARAVAN_TEST_ISOLATION=none"}
	r.setNvidiaSMI([]gputest.GPU{gpus[0], {UUID: gpus[1].UUID, Model: gpus[1].Model, MemoryMiB: 40960}})
	r.breakCudahold("unset CUDA_DEVICE_ORDER CUDA_MPS_PINNED_DEVICE_MEM_LIMIT")
	got := r.run(direct, "-only", "fingerprint|^ordinals$|mps")

	assert.Equal(t, 1, got.status)
	assert.Regexp(t, `FAIL +fingerprint .*nvidia-smi says .* 40960 MiB`, got.text)
	assert.Regexp(t, `FAIL +ordinals +on GPU 0: .*CUDA shows "`+gpus[1].UUID, got.text)
	assert.Regexp(t, `FAIL +mps .*125% of its share`, got.text)
	assert.Contains(t, got.text, "0 passed, 3 failed")
	logs := strings.TrimPrefix(lastLines(got.text, 1), "The logs are in ")
	assert.FileExists(t, filepath.Join(logs, "failures.txt"))
}

func TestKitAsRootOfAContainer(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.TakeSlot(t)
	r := newRig(t, gputest.GPUs(t.Name(), 1))
	require.NoError(t, os.Chmod(r.dir, 0o700))
	r.env = []string{"SUDO_UID=4321", "SUDO_GID=4321"}
	r.breakCudahold(`[ "$(id -u)" = 4321 ] || exit`)
	got := r.run(harness.AsContainerRoot, "-only", "pinning|isolation|several|hard-limit|torch-fraction")

	assert.Zero(t, got.status)
	assert.Equal(t, []string{"pinning"}, got.with("PASS"))
	assert.Regexp(t, `SKIP +isolation +tasks are not isolated: root can't mount`, got.text)
	assert.Regexp(t, `SKIP +ordinals-several +it needs 2 healthy GPUs, and 1 can be used`, got.text)
	assert.Regexp(t, `SKIP +hard-limit +this node has no hard limit: \w`, got.text)
	assert.Regexp(t, `SKIP +torch-fraction +(no PyTorch was found|this PyTorch can't use the GPU)`, got.text)
	r.assertNoFilesLeft()
}

func TestKitWithoutCgroups(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.TakeSlot(t)
	got := newRig(t, gputest.GPUs(t.Name(), 2)).run(harness.WithoutCgroups, "-only", "isolation")
	assert.Equal(t, []string{"isolation"}, got.with("PASS"))
	assert.Contains(t, got.text, "Isolation  partial: tasks can't be limited")
}

func TestKitCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	r := newRig(t, gputest.GPUs(t.Name(), 1))
	started := filepath.Join(r.standIn.Claims(), "started")
	r.breakCudahold("touch " + started + "; sleep 600")
	var output strings.Builder
	cmd := r.command(direct, "-only", "pinning")
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGTERM) })
	harness.Poll(t, "the task", func() error {
		require.True(t, harness.IsAlive(cmd.Process.Pid), "the kit has ended")
		return unix.Access(started, unix.F_OK)
	})

	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	require.Error(t, cmd.Wait())
	assert.Regexp(t, `SKIP +pinning +the run was interrupted`, output.String())
	assert.Empty(t, harness.Leftovers(t, r.tmp))
	r.assertNoFilesLeft()
}

func TestKitRefusesToStart(t *testing.T) {
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 1)
	r := newRig(t, gpus)
	refuses := func(says string, args ...string) {
		got := r.run(direct, args...)
		assert.NotZero(t, got.status)
		assert.Contains(t, got.text, says)
		assert.Empty(t, got.with("PASS"))
	}
	refuses("it matches none of fingerprint, ", "-skip", "/mpx")
	r.env = []string{pythonKey + "=/bin/false"}
	refuses(pythonKey + "=/bin/false has no working PyTorch")
	gpus[0].UnlistedMiB = 5000
	r.setNvidiaSMI(gpus)
	refuses("other programs hold 5000 MiB of it; see -use-busy")
	r.standIn.Update(t, func(state *gputest.State) { state.InitError = gputest.ErrorDriverNotLoaded })
	refuses("they need an NVIDIA GPU and its driver")
	r.assertNoFilesLeft()
}
