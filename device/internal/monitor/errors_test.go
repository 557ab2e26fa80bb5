//go:build linux && cgo

package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/device/internal/store"
	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

const awaitsVerdict = "; waiting to see whether the GPU needs recovery"

// kind reduces a problem to what it does to the GPU's gangs.
func kind(problem string) string {
	switch {
	case problem == "":
		return "healthy"
	case names.IsFault(problem):
		return "fault"
	default:
		return "busy"
	}
}

func TestEveryRecoveryAction(t *testing.T) {
	for action, want := range map[int]string{
		gputest.RecoveryReset:         "NVIDIA's driver asks for a reset of the GPU",
		gputest.RecoveryNodeReboot:    "NVIDIA's driver asks for a reboot of the node",
		gputest.RecoveryDrainP2P:      "NVIDIA's driver asks for an end to the GPU's peer-to-peer traffic",
		gputest.RecoveryBusReset:      "NVIDIA's driver asks for a reset of the GPU's PCIe bus",
		gputest.RecoverySystemReboot:  "NVIDIA's driver asks for a reboot of the whole system",
		gputest.RecoveryDrainAndReset: "busy: NVIDIA's driver asks for a reset of the GPU once its tasks have ended",
		gputest.RecoveryIMEXDomain:    "busy: NVIDIA's driver asks for a recovery of the IMEX domain",
		99:                            "busy: NVIDIA's driver asks for recovery action 99, which this plugin doesn't know",
	} {
		r := newRig(t, 2)
		r.set(0, func(g *gputest.GPU) { g.Recovery = action })
		require.Equal(t, []string{want, ""}, r.poll(0))
		require.Equal(t, []string{want, ""}, r.restart())
		r.set(0, func(g *gputest.GPU) { g.RecoveryError = gputest.ErrorTimeout })
		require.Equal(t, []string{want, ""}, r.poll(0), "no answer is not a recovery")
		r.set(0, func(g *gputest.GPU) { g.Recovery, g.RecoveryError = gputest.RecoveryNone, 0 })
		require.Equal(t, []string{"", ""}, r.poll(0))
	}
}

func TestXIDsWithAndWithoutTheDriversVerdict(t *testing.T) {
	for _, c := range []struct {
		codes []int
		// driverSaysNone and noVerdict are the GPU's health once the XID has been judged.
		driverSaysNone, noVerdict string
	}{
		{[]int{8, 13, 31, 43, 45, 63, 68, 69, 92, 94, 121, 154}, "healthy", "healthy"},
		{[]int{48, 62, 64, 74, 79, 95, 109, 120, 149, 999}, "healthy", "fault"},
		{[]int{46, 54, 119, 140, 143}, "fault", "fault"},
	} {
		r := newRig(t, 2*len(c.codes))
		for i := range c.codes {
			r.set(2*i+1, func(g *gputest.GPU) { g.RecoveryError = gputest.ErrorNotSupported })
		}
		r.poll(0)
		for i, code := range c.codes {
			r.xid(2*i, code)
			r.xid(2*i+1, code)
		}
		atOnce, judged := r.poll(0), r.poll(verdictDelay)
		for i, code := range c.codes {
			require.Equal(t, c.driverSaysNone, kind(judged[2*i]), "XID %d", code)
			require.Equal(t, c.noVerdict, kind(judged[2*i+1]), "XID %d", code)
			require.Equal(t, c.noVerdict == "healthy", atOnce[2*i] == "", "only XID %d's verdict may keep work away", code)
		}
		require.Equal(t, judged, r.restart())
	}
}

func TestActionThatFollowsItsXID(t *testing.T) {
	r := newRig(t, 1)
	r.xid(0, 31)
	r.xid(0, 95)
	require.Equal(t, "busy: XID 95 (uncontained ECC error)"+awaitsVerdict, r.poll(time.Second)[0])
	require.Equal(t, time.Second, r.untilNextPoll())

	r.set(0, func(g *gputest.GPU) { g.Recovery = gputest.RecoveryReset })
	r.xid(0, 154)
	want := "NVIDIA's driver asks for a reset of the GPU, after XID 95 (uncontained ECC error)"
	require.Equal(t, want, r.poll(time.Second)[0])
	require.Equal(t, want, r.poll(time.Hour)[0])
	require.Equal(t, r.config.PollInterval, r.untilNextPoll())
	require.Equal(t, want, r.restart()[0])
	require.ErrorContains(t, r.Book(r.Offers()[0]), "XID 95")

	r.set(0, func(g *gputest.GPU) { g.Recovery = gputest.RecoveryNone })
	r.xid(0, 154)
	require.Empty(t, r.poll(0)[0], "a reset needs no clear")
}

func TestCatalogueJudgesAGPUThatStopsAnswering(t *testing.T) {
	r := newRig(t, 1)
	r.xid(0, 79)
	r.set(0, func(g *gputest.GPU) { g.Error = gputest.ErrorLost })
	r.poll(0)
	r.set(0, func(g *gputest.GPU) { g.Error = 0 })
	require.Equal(t, "XID 79 (the GPU has fallen off the bus), at 2026-01-02T03:04:05Z", r.poll(time.Hour)[0])
}

func TestIgnoredXIDs(t *testing.T) {
	r := newRig(t, 2)
	r.config.IgnoredXIDs = []int{48, 109, 119}
	r.restart()
	r.giveNoVerdict(1)
	for _, code := range r.config.IgnoredXIDs {
		r.xid(0, code)
		r.xid(1, code)
	}
	r.HandleXID(gpu.XID{Code: 79}, r.now)
	require.Equal(t, []string{"", ""}, r.poll(0))
	require.Equal(t, []string{"", ""}, r.poll(time.Hour))
	r.set(0, func(g *gputest.GPU) { g.Recovery = gputest.RecoveryReset })
	require.Equal(t, "NVIDIA's driver asks for a reset of the GPU", r.poll(0)[0])
}

func TestMemoryErrors(t *testing.T) {
	for name, c := range map[string]struct {
		before, after []int // The XIDs around the poll that sees the count rise.
		gpu           func(*gputest.GPU)
		want          string
	}{
		"the driver says none": {before: []int{48, 94, 63}, gpu: func(g *gputest.GPU) { g.RecoveryError, g.RepairPending = 0, true }},
		"the driver says drain": {
			gpu:  func(g *gputest.GPU) { g.RecoveryError, g.Recovery = 0, gputest.RecoveryDrainAndReset },
			want: "busy: NVIDIA's driver asks for a reset of the GPU once its tasks have ended",
		},
		"a count alone":           {want: "uncorrected ECC errors: 1, at 2026-01-02T03:04:05Z"},
		"contained":               {before: []int{94}},
		"contained, as said late": {before: []int{48}, after: []int{94}},
		"contained, with a row":   {before: []int{94, 63}, gpu: func(g *gputest.GPU) { g.RepairPending = true }},
		"double-bit, with a row": {
			before: []int{48, 94, 63}, gpu: func(g *gputest.GPU) { g.RepairPending = true },
			want: "busy: it needs a reset to remap a bad row, after XID 48 (double-bit ECC error)",
		},
		"uncontained": {before: []int{94}, after: []int{95}, want: "XID 95 (uncontained ECC error), at 2026-01-02T03:04:05Z"},
		"before Ampere": {
			before: []int{48, 63}, gpu: func(g *gputest.GPU) { g.RepairPending, g.RetiresPages = true, true },
			want: "XID 48 (double-bit ECC error), at 2026-01-02T03:04:05Z; also uncorrected ECC errors: 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.giveNoVerdict(0)
			r.set(0, func(g *gputest.GPU) { g.UncorrectedECC = 1 })
			if c.gpu != nil {
				r.set(0, c.gpu)
			}
			r.xid(0, c.before...)
			require.Equal(t, "busy", kind(r.poll(0)[0]))
			r.xid(0, c.after...)
			require.Equal(t, c.want, r.poll(verdictDelay)[0])
			require.Equal(t, c.want, r.restart()[0])
		})
	}
}

func TestOldContainmentExcusesNoNewError(t *testing.T) {
	r := newRig(t, 1)
	r.giveNoVerdict(0)
	r.xid(0, 94)
	r.set(0, func(g *gputest.GPU) { g.UncorrectedECC = 1 })
	r.poll(time.Minute)
	require.Contains(t, r.poll(verdictDelay)[0], "uncorrected ECC errors: 1, at")
}

func TestECCErrorsAreReportedOnce(t *testing.T) {
	r := newRig(t, 1)
	r.giveNoVerdict(0)
	r.set(0, func(g *gputest.GPU) { g.UncorrectedECC = 2 })
	require.Equal(t, "busy: uncorrected ECC errors: 2"+awaitsVerdict, r.poll(0)[0])
	r.restart() // It must not lose the error that waits.
	require.Contains(t, r.poll(verdictDelay)[0], "uncorrected ECC errors: 2, at")
	r.clear(0)
	require.Empty(t, r.poll(0)[0])
	require.Empty(t, r.restart()[0])

	r.set(0, func(g *gputest.GPU) { g.UncorrectedECC = 0 })
	require.Empty(t, r.poll(0)[0])
	r.set(0, func(g *gputest.GPU) { g.UncorrectedECC = 1 })
	r.restart()
	require.Contains(t, r.poll(verdictDelay)[0], "uncorrected ECC errors: 1, at")
	r.clear(0)
	r.machine.boot = "second"
	r.restart()
	require.Contains(t, r.poll(verdictDelay)[0], "uncorrected ECC errors: 1, at")
}

func TestRepairsOfMemory(t *testing.T) {
	r := newRig(t, 3)
	r.set(0, func(g *gputest.GPU) { g.RepairPending = true })
	r.set(1, func(g *gputest.GPU) { g.RepairPending, g.RetiresPages = true, true })
	r.set(2, func(g *gputest.GPU) { g.RemapFailed = true })
	require.Equal(t, []string{
		"", "busy: a bad page of its memory stays in use until the GPU is reset", "a bad row of the GPU's memory could not be remapped",
	}, r.poll(0))
	r.set(1, func(g *gputest.GPU) { g.RepairPending = false })
	require.Empty(t, r.poll(0)[1])
}

func TestXIDOutlastsTheFaultThatTheGPUHad(t *testing.T) {
	for name, change := range map[string]func(g *gputest.GPU){
		"lost":     func(g *gputest.GPU) { g.Error = gputest.ErrorLost },
		"failing":  func(g *gputest.GPU) { g.Error = gputest.ErrorUnknown },
		"recovery": func(g *gputest.GPU) { g.Recovery = gputest.RecoveryDrainP2P },
	} {
		r := newRig(t, 1)
		r.set(0, change)
		r.poll(0)
		r.poll(0)
		require.Equal(t, "fault", kind(r.poll(0)[0]), name)
		r.xid(0, 119)
		r.poll(0)
		r.set(0, func(g *gputest.GPU) { g.Error, g.Recovery = 0, 0 })
		require.Contains(t, r.poll(time.Hour)[0], "XID 119", name)
		require.Contains(t, r.restart()[0], "XID 119", name)
	}
}

func TestXIDsOnAFailedGPUAreRecorded(t *testing.T) {
	r := newRig(t, 1)
	require.NoError(t, r.dir.SetFaults(r.uuids[0], store.Fault{Cause: "fan", Time: r.now}))
	r.xid(0, 31, 119, 119, 74, 140)
	r.poll(verdictDelay)
	r.restart()
	r.xid(0, 31)
	const at = ", at 2026-01-02T03:04:05Z"
	require.Equal(t, "fan"+at+"; also XID 119 (the GPU's system processor timed out), and 1 more", r.poll(0)[0])
	require.Equal(t, "31:2 119:2 74:1 140:1 ", r.recordedXIDs(0))

	r.machine.boot = "second"
	require.Equal(t, "fan"+at, r.restart()[0])
	require.Empty(t, r.recordedXIDs(0))
}

func (r *rig) recordedXIDs(index int) string {
	record, err := r.dir.Record(r.uuids[index])
	require.NoError(r.t, err)
	text := ""
	for _, x := range record.XIDs {
		text += fmt.Sprintf("%d:%d ", x.Code, x.Count)
	}
	return text
}

func TestXIDOutlastsADamagedFault(t *testing.T) {
	r := newRig(t, 1)
	require.NoError(t, os.WriteFile(filepath.Join(string(r.dir), r.uuids[0]+".fault"), []byte("{"), 0o600))
	r.xid(0, 119)
	require.Contains(t, r.poll(0)[0], "the file is damaged")
	r.clear(0)
	r.poll(0)
	require.Contains(t, r.restart()[0], "XID 119")
}
