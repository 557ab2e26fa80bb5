package host

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/names"
)

func add(t *testing.T, p Proc, pid, parent int, name, cgroup string, env ...string) {
	require.NoError(t, os.MkdirAll(p.path(pid, "fd"), 0o700))
	for file, text := range map[string]string{
		"comm": name + "\n", "cgroup": cgroup + "\n", "environ": strings.Join(env, "\x00"), "cmdline": name,
		"stat": fmt.Sprintf("%d (%s) S %d 0 0", pid, name, parent),
	} {
		require.NoError(t, os.WriteFile(p.path(pid, file), []byte(text), 0o600))
	}
}

func TestWhoMayUseAGPU(t *testing.T) {
	p := Proc(t.TempDir())
	const task = "0::/nomad.slice/share.slice/x.scope"
	add(t, p, 10, 1, "sh", "0::/", "NOMAD_ALLOC_ID=x", "CARAVAN_GPU_MILLI=5,5", "NVIDIA_VISIBLE_DEVICES=GPU-b,GPU-a")
	add(t, p, 11, 10, "a) S 1 (", "0::/")
	add(t, p, 12, 1, "ray::worker", task)
	add(t, p, 13, 1, "ray::worker", "3:cpuset:/nomad/share")
	add(t, p, 15, 1, "sh", task, "NOMAD_ALLOC_ID=x", "CARAVAN_GPU_MILLI=5", `CARAVAN_BOOKING_X={"uuid":"GPU-a"}`)
	add(t, p, 20, 1, "python", "0::/user.slice", "CUDA_VISIBLE_DEVICES=GPU-a")
	add(t, p, 21, 1, "python", task, "NOMAD_ALLOC_ID=y", "CARAVAN_GPU_MILLI=5", "CUDA_VISIBLE_DEVICES=GPU-b")
	add(t, p, 22, 1, "python", "0::/system.slice/nomad.service")
	add(t, p, 23, 23, "loop", "0::/")
	for _, pid := range []int{10, 11, 12, 13, 15} {
		assert.True(t, p.Entitled(pid, "GPU-a"), pid)
	}
	for _, pid := range []int{20, 21, 22, 23, 99} {
		assert.False(t, p.Entitled(pid, "GPU-a"), pid)
	}
	assert.True(t, p.Booked("GPU-a"))
	assert.False(t, p.Booked("GPU-c"))
}

func TestAgentIsKnownByItsStateFolder(t *testing.T) {
	p := Proc(t.TempDir())
	add(t, p, 7, 1, "nomad agent -dev", "")
	assert.Empty(t, p.AgentStateDir(7))
	assert.Equal(t, "nomad agent -dev", p.AgentIdentity(7))

	require.NoError(t, os.Symlink("/data/server/raft/raft.db", p.path(7, "fd/3")))
	require.NoError(t, os.Symlink("/data/client/state.db", p.path(7, "fd/4")))
	assert.Equal(t, "/data/client", p.AgentStateDir(7))
	assert.Equal(t, "/data/client", p.AgentIdentity(7))
}

func TestWhoseAProcessIs(t *testing.T) {
	p := Proc(t.TempDir())
	task := func(name string, more ...string) []string {
		return append(more, "NOMAD_ALLOC_ID=x", "NOMAD_TASK_NAME="+name, "CARAVAN_GPU_MILLI=5", "NVIDIA_VISIBLE_DEVICES=GPU-a")
	}
	add(t, p, 10, 1, "sh", "0::/", task("train", names.EnvSimulatedUse+"=35")...)
	add(t, p, 11, 10, "with a title", "0::/")
	add(t, p, 12, 1, "python", "0::/", task("serve")...)
	add(t, p, 20, 1, "python", "0::/", "CUDA_VISIBLE_DEVICES=GPU-a", names.EnvSimulatedUse+"=90")
	add(t, p, 23, 23, "loop", "0::/")
	for pid, want := range map[int]string{10: names.TaskKey("x", "train"), 11: names.TaskKey("x", "train"), 12: names.TaskKey("x", "serve"), 20: "", 23: "", 99: ""} {
		assert.Equal(t, want, p.Task(pid, "GPU-a"), pid)
		assert.Empty(t, p.Task(pid, "GPU-b"), pid)
	}
	claims := p.Claims()
	require.Len(t, claims, 1)
	assert.Equal(t, []any{names.TaskKey("x", "train"), "35", true, false}, []any{claims[0].Task, claims[0].Value, claims[0].Books("GPU-a"), claims[0].Books("GPU-b")})
}
