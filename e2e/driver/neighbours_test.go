package driver_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// trainingNode is a node with four stand-in GPUs and a program that asks the stand-in for CUDA what it sees.
type trainingNode struct {
	nvml *gputest.StandIn
	gpus []gputest.GPU
	dev  string
}

func startTrainingNode(t *testing.T, isolation, driverConfig string, devices ...string) (trainingNode, *harness.Cluster) {
	n := trainingNode{gpus: gputest.GPUs(t.Name(), 4), dev: harness.TempDir(t)}
	n.nvml = gputest.New(t, n.gpus)
	n.nvml.AddCUDA(t)
	out, err := exec.Command("cc", "-o", n.nvml.Dir+"/cudahold", harness.Path("e2e/gpu/programs/cudahold.c"), "-ldl").CombinedOutput()
	require.NoError(t, err, string(out))
	if isolation != "none" {
		makeDevices(t, n.dev, append(devices, "nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl")...)
	}
	paths := fmt.Sprintf("nvml_library = %q\ndev_root = %q\n", n.nvml.Library(), n.dev)
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{{
		Isolation: isolation, DeviceConfig: paths, DriverConfig: paths + fmt.Sprintf("unveil_paths = [\"rwx:%s\"]\n", n.nvml.Dir) + driverConfig,
	}}})
	c.Eventually("the GPUs", func() bool { return len(gpuUUIDs(t, c)) == 4 })
	return n, c
}

// member is what a member of a gang reports of its surroundings.
type member struct {
	alloc
	facts map[string]string
}

// gang runs a held job whose members report, and then wait until they are told to end.
func (n trainingNode) gang(t *testing.T, c *harness.Cluster, id string, count int, milli []int, meta string) []member {
	script := `echo host=$NCCL_HOSTID; echo ids=$CUDA_VISIBLE_DEVICES; echo booked=$NVIDIA_VISIBLE_DEVICES; echo pid=$$
		echo ipc=$(readlink /proc/self/ns/ipc); echo nodes=$(cd /dev; ls -d nvidia[0-9]); echo rank=$GANG_RANK
		echo sees=$(LD_LIBRARY_PATH=` + n.nvml.Dir + ` ` + n.nvml.Dir + `/cudahold 1 0 | sed -n 's/^sees //p' | paste -sd,)
		echo ready; ` + untilTold
	c.Submit(strings.Replace(held(job{script: script, milli: milli, group: fmt.Sprint("count = ", count)}, id), "meta {", "meta {\n"+meta+"\n", 1))
	var members []member
	for _, stub := range c.WaitAllocs(id, count, "running") {
		m := member{alloc{t: t, c: c, job: id, id: stub.ID}, map[string]string{}}
		for line := range strings.Lines(c.WaitStdout(stub.ID, "main", "ready")) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			m.facts[key] = value
		}
		assert.Equal(t, m.facts["booked"], m.facts["sees"], "CUDA shows a member the GPUs that were booked for it")
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.facts["booked"], b.facts["booked"]) })
	return members
}

func (m member) node() string { return "nvidia" + m.facts["booked"][len(m.facts["booked"])-1:] }

func (m member) can(command string) bool { return m.exec(command).Code == 0 }

func end(c *harness.Cluster, members ...member) {
	for _, m := range members {
		m.touch("go")
	}
	c.WaitState(members[0].job, "succeeded")
}

func TestIsolatedMembersOfOneNode(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n, c := startTrainingNode(t, "required", "gpu_ids = \"ordinals\"\nimex_channels = [0]",
		"infiniband/uverbs0", "infiniband/rdma_cm", "infiniband/umad0", "nvidia-caps-imex-channels/channel0", "nvidia-caps-imex-channels/channel1")

	c.Run("the node's devices", func(t *testing.T, c *harness.Cluster) {
		attributes := nodeInfo(t, c).Attributes
		assert.Equal(t, []string{"ok", "ok", n.dev + "/nvidia-uvm is missing", "it needs NVIDIA's driver 615 or later"}, []string{
			attributes[names.NodeAttrInfiniBand], attributes[names.NodeAttrIMEX], attributes[names.NodeAttrUVM], attributes[names.NodeAttrHardLimit],
		})
		assert.Equal(t, "uverbs0,rdma_cm", attributes[names.NodeAttrRDMADevices])
		a := submit(t, c, "", job{milli: []int{100}, script: `echo /dev/infiniband/* /dev/nvidia-caps-imex-channels/* $NCCL_MNNVL_ENABLE
			head -c1 /dev/infiniband/uverbs0 >/dev/null && awk '/locked memory/ { print $4 }' /proc/self/limits; bash -lc 'gangctl version >/dev/null'`})
		require.False(t, a.wait("main").Failed, c.Stderr(a.id, "main"))
		locked := attributes[names.NodeAttrLockedMemory]
		assert.Equal(t, "/dev/infiniband/rdma_cm /dev/infiniband/uverbs0 /dev/nvidia-caps-imex-channels/channel0\n"+locked+"\n", a.stdout())
		// Root in a container may lack the right to lift the limit, and the task is then told.
		assert.Equal(t, exec.Command("sh", "-c", "ulimit -l unlimited").Run() == nil, locked == "unlimited")
		a.waitEvent("main", "CUDA will fail to start: "+n.dev+"/nvidia-uvm is missing")
		bytes, err := strconv.Atoi(locked)
		assert.Equal(t, err == nil && bytes < 1<<30, strings.Contains(a.events("main"), "RDMA won't work"))
		assert.Contains(t, c.Try(c.Command("gangctl", "doctor")).Stdout, "CUDA can't start in an isolated task")
		makeDevices(t, n.dev, "nvidia-uvm")
	})

	c.Run("each is a host of its own", func(t *testing.T, c *harness.Cluster) {
		pair := n.gang(t, c, "private", 2, []int{2000}, "")
		assert.NotEqual(t, pair[0].facts["host"], pair[1].facts["host"])
		for _, m := range pair {
			assert.Equal(t, "0,1", m.facts["ids"])
			assert.Len(t, strings.Fields(m.facts["nodes"]), 2)
			assert.NotContains(t, m.events("main"), "CUDA will fail")
		}
		end(c, pair...)
	})

	c.Run("shared within the gang only", func(t *testing.T, c *harness.Cluster) {
		numbered := n.gang(t, c, "numbered", 2, []int{1000}, `gang_ipc = "shared"`)
		named := n.gang(t, c, "named", 2, []int{1000}, "gang_ipc = \"shared\"\ngang_gpu_ids = \"uuids\"")
		assert.Equal(t, []string{"0", "1"}, []string{numbered[0].facts["ids"], numbered[1].facts["ids"]})
		assert.Equal(t, named[1].facts["booked"], named[1].facts["ids"])
		for _, pair := range [][]member{numbered, named} {
			for _, fact := range []string{"host", "ipc"} {
				assert.Equal(t, pair[0].facts[fact], pair[1].facts[fact])
				assert.NotEqual(t, numbered[0].facts[fact], named[0].facts[fact])
			}
			for _, m := range pair {
				assert.Equal(t, pair[0].node()+" "+pair[1].node(), m.facts["nodes"])
			}
			first, _ := strconv.Atoi(pair[0].facts["pid"])
			second, _ := strconv.Atoi(pair[1].facts["pid"])
			assert.Greater(t, max(first-second, second-first), 1000, "files that are named after processes must not collide")
		}
		require.True(t, numbered[0].can("touch /dev/shm/ours"))
		assert.True(t, numbered[1].can("test -e /dev/shm/ours"))
		assert.False(t, named[0].can("test -e /dev/shm/ours"))
		shm := "/dev/shm/" + numbered[0].facts["host"]
		require.FileExists(t, shm+"/shm/ours")

		c.KillPlugin(c.Node(1), names.DriverPlugin)
		for _, pair := range [][]member{numbered, named} {
			pair[0].touch("go")
			pair[0].wait("main")
		}
		assert.False(t, named[1].can("test -e /dev/"+named[0].node()), "the GPU of a member that has ended may be another job's")
		assert.True(t, numbered[1].can("test -e /dev/"+numbered[0].node()), "without it, GPU 1 would be no GPU")
		end(c, numbered[1])
		end(c, named[1])
		assert.NoDirExists(t, shm)
	})

	require.NoError(t, os.RemoveAll(n.dev+"/infiniband"))
	c.Eventually("the adapter to go", func() bool { return nodeInfo(t, c).Attributes[names.NodeAttrRDMADevices] == "" })

	shm := "/dev/shm/" + n.gang(t, c, "unfinished", 2, []int{1000}, `gang_ipc = "shared"`)[0].facts["host"]
	require.DirExists(t, shm)
	require.NoError(t, c.Stop())
	assert.NoDirExists(t, shm, "a local cluster cleans up after its tasks")
}

func TestMembersOfOneNodeUnderMPS(t *testing.T) {
	needRoot(t)
	t.Parallel()
	dir := harness.TempDir(t)
	n, c := startTrainingNode(t, "required", fmt.Sprintf("mps {\nenabled = true\ncontrol = %q\ndir = %q\n}", gputest.MPSControl(t, dir), dir))
	private := n.gang(t, c, "private", 2, []int{600}, "")
	assert.NotEqual(t, private[0].facts["host"], private[1].facts["host"], "they have one /dev/shm, and can't open each other's GPUs")
	assert.True(t, private[0].can(`test $NCCL_MNNVL_ENABLE = 0`), "there is no IMEX channel")
	shared := n.gang(t, c, "shared", 2, []int{600}, "gang_ipc = \"shared\"\ngang_gpu_ids = \"ordinals\"")
	assert.Equal(t, shared[0].facts["host"], shared[1].facts["host"])
	assert.Equal(t, shared[0].node()+" "+shared[1].node(), shared[1].facts["nodes"])
	end(c, private...)

	// A member that strays onto its peer's GPU is held to the peer's share there.
	stray := slices.Min(shared[0].processes())
	claim := fmt.Sprintln(shared[1].facts["booked"], 60_000)
	require.NoError(t, os.WriteFile(filepath.Join(n.nvml.Claims(), strconv.Itoa(stray)), []byte(claim), 0o644))
	shared[0].waitEvent("main", "Killed by the memory guard: the task holds 60000 MiB of GPU memory on "+shared[1].facts["booked"])
	c.StopJobs("shared")
}

func TestAnOperatorCanForbidSharedIPC(t *testing.T) {
	needRoot(t)
	t.Parallel()
	n, c := startTrainingNode(t, "required", "allow_shared_ipc = false")
	pair := n.gang(t, c, "forbidden", 2, []int{1000}, `gang_ipc = "shared"`)
	assert.NotEqual(t, pair[0].facts["host"], pair[1].facts["host"])
	assert.Equal(t, pair[0].node(), pair[0].facts["nodes"])
	pair[0].waitEvent("main", "Running without gang_ipc")
	end(c, pair...)
}

func TestOrdinalsWithoutIsolationAreTheHosts(t *testing.T) {
	t.Parallel()
	n, c := startTrainingNode(t, "none", "")
	members := n.gang(t, c, "numbered", 2, []int{2000}, `gang_gpu_ids = "ordinals"`)
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, strings.Split(members[0].facts["ids"]+","+members[1].facts["ids"], ","))
	assert.Empty(t, members[0].facts["host"], "NCCL may use NVLink")
	end(c, members...)

	steps := `gangctl parallel -gpus 1 'echo $CUDA_DEVICE_ORDER $CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES; until [ $(ls | grep -c step) = 4 ]; do touch step{}; sleep 0.1; done' ::: 1 2 3 4`
	c.Submit(strings.Replace(held(job{script: steps, milli: []int{4000}, memoryMB: 256}, "steps"), "meta {", "meta {\ngang_gpu_ids = \"ordinals\"\n", 1))
	var want []string
	for i, g := range n.gpus {
		want = append(want, fmt.Sprint("PCI_BUS_ID ", i, " ", g.UUID))
	}
	assert.ElementsMatch(t, want, strings.Split(strings.TrimSpace(c.Output(c.WaitAllocs("steps", 1, "complete")[0].ID, "main")), "\n"))

	// Whether CUDA counts a GPU that NVML can't read is unknown.
	n.nvml.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Error = gputest.ErrorLost })
	c.Eventually("the loss to show", func() bool { return strings.Contains(c.Gangctl("gpus"), "lost") })
	m := n.gang(t, c, "uncertain", 1, []int{1000}, `gang_gpu_ids = "ordinals"`)[0]
	assert.Equal(t, m.facts["booked"], m.facts["ids"])
	m.waitEvent("main", "numbers are not certain: GPU 0")
	end(c, m)
}

// makeDevices stands in for device nodes with copies of /dev/zero that every user can open.
func makeDevices(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(1, 5))))
		require.NoError(t, os.Chmod(path, 0o666))
	}
}
