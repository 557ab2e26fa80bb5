//go:build linux && cgo

package monitor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/device/internal/store"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

func TestRebootEndsAnXIDButNotAnOperatorsFault(t *testing.T) {
	r := newRig(t, 2)
	r.giveNoVerdict(0)
	r.xid(0, 79)
	require.NoError(t, r.dir.SetFaults(r.uuids[1], store.Fault{Cause: "busy: fan", Time: r.now}))
	r.machine.boot = "second"
	problems := r.restart()
	require.Empty(t, problems[0])
	require.Contains(t, problems[1], "fan")
	require.True(t, names.IsFault(problems[1]))

	r.xid(0, 74)
	require.Contains(t, r.poll(0)[0], "XID 74")
}

func TestBriefFailureIsNoFault(t *testing.T) {
	r := newRig(t, 2)
	r.set(0, func(g *gputest.GPU) { g.Error = gputest.ErrorUnknown })
	busy := []string{"busy: read the memory in use: Unknown Error", ""}
	require.Equal(t, busy, r.poll(0))
	require.Equal(t, busy, r.poll(0))
	require.Equal(t, []string{"NVML fails on the GPU: read the memory in use: Unknown Error", ""}, r.poll(0))
	r.set(0, func(g *gputest.GPU) { g.Error = 0 })
	require.Equal(t, []string{"", ""}, r.poll(0))
}

func TestLostGPUIsShownUntilAReboot(t *testing.T) {
	r := newRig(t, 2)
	r.set(0, func(g *gputest.GPU) { g.Error = gputest.ErrorLost })
	require.Contains(t, r.poll(0)[0], "the GPU is lost")
	r.restart()
	r.poll(0)
	problems := r.poll(0)
	require.Contains(t, problems[0], "NVML fails on the GPU")
	require.Empty(t, problems[1])

	r.machine.boot = "second"
	require.Equal(t, []string{""}, r.restart())
	r.set(0, func(g *gputest.GPU) { g.Error = 0 })
	require.Equal(t, []string{"", ""}, r.poll(0))
}

func TestHangingGPUHoldsUpNoOther(t *testing.T) {
	r := newRig(t, 2)
	r.calls = newCalls(time.Second)
	r.set(0, func(g *gputest.GPU) { g.Hang = true })
	// On a loaded machine the sound GPU can be late too, so each state is waited for.
	reaches := func(later time.Duration, want ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, r.poll(later)) }, time.Minute, time.Millisecond)
	}
	reaches(0, "busy: NVML does not answer", "")
	reaches(silenceToFault, "NVML does not answer", "")
	r.set(0, func(g *gputest.GPU) { g.Hang = false })
	reaches(0, "", "")
}

func TestGPUWithoutStateTakesNoWork(t *testing.T) {
	r := newRig(t, 2)
	require.NoError(t, os.WriteFile(r.dir.RecordPath(r.uuids[0]), []byte(`{"v":1}`), 0o600))
	problems := r.restart()
	require.Contains(t, problems[0], "busy: the plugin can't keep its state: read "+r.dir.RecordPath(r.uuids[0]))
	require.Empty(t, problems[1])
	require.Error(t, r.Book(r.Offers()[0]))
	require.NoError(t, os.Remove(r.dir.RecordPath(r.uuids[0])))
	require.Equal(t, []string{"", ""}, r.poll(0))

	blocker := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(blocker, nil, 0o600))
	r.dir = store.Dir(blocker)
	r.giveNoVerdict(0)
	require.Contains(t, r.restart()[0], "not a directory")
	r.xid(0, 79)
	require.Contains(t, r.poll(0)[0], "XID 79")
	require.NoError(t, os.Remove(blocker))
	r.poll(0)
	require.Contains(t, r.restart()[0], "XID 79")
}

func TestForeignMemory(t *testing.T) {
	r := newRig(t, 1)
	task, stranger := os.Getpid(), 1
	r.machine.entitled = task
	use := func(mib int) {
		r.set(0, func(g *gputest.GPU) {
			g.Processes = []gputest.Process{{PID: task, MemoryMiB: 30000}, {PID: stranger, MemoryMiB: mib}}
		})
	}
	use(1023)
	r.poll(0)
	require.Empty(t, r.poll(0)[0])

	use(40960)
	require.Empty(t, r.poll(0)[0], "one poll is not enough")
	want := `busy: 40960 MiB of 81920 are used outside Nomad's bookings, by process 1 ("python")`
	require.Equal(t, want, r.poll(0)[0])
	require.Equal(t, want, r.restart()[0])
	use(41000)
	require.Equal(t, want, r.poll(0)[0], "the node must not change with the load")
	require.NoError(t, r.Book(r.Offers()[0]), "what Nomad has placed may start")

	use(0)
	require.Empty(t, r.poll(0)[0])
	r.set(0, func(g *gputest.GPU) { g.Processes, g.UnlistedMiB = nil, 2000 })
	require.Contains(t, r.restart()[0], "processes that NVML doesn't list")
	r.config.ForeignLimitMiB = 0
	require.Empty(t, r.restart()[0])
}
