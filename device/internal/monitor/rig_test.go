//go:build linux && cgo

package monitor

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"caravan/device/internal/config"
	"caravan/device/internal/store"
	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/gpu/nvml"
)

var standIn *gputest.StandIn

func TestMain(m *testing.M) {
	var err error
	if standIn, err = gputest.Build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer standIn.Remove()
	m.Run()
}

type fakeHost struct {
	boot     string
	entitled int
	booked   string
	name     string
}

func (h *fakeHost) BootID() string                  { return h.boot }
func (h *fakeHost) Name(int) string                 { return cmp.Or(h.name, "python") }
func (h *fakeHost) Entitled(pid int, _ string) bool { return pid == h.entitled }
func (h *fakeHost) Booked(uuid string) bool         { return uuid == h.booked }

// rig is a monitor on the stand-in, with a clock and a host of the test's own.
type rig struct {
	*Monitor
	t       *testing.T
	uuids   []string
	now     time.Time
	machine fakeHost
	config  config.Config
	dir     store.Dir
}

// newRig returns a rig that has polled once.
func newRig(t *testing.T, count int) *rig {
	r := &rig{t: t, now: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), machine: fakeHost{boot: "first"}, dir: store.Dir(t.TempDir())}
	gpus := gputest.GPUs("rig", count)
	for _, g := range gpus {
		r.uuids = append(r.uuids, g.UUID)
	}
	standIn.Update(t, func(s *gputest.State) { *s = gputest.State{GPUs: gpus} })
	var err error
	r.config, err = config.Parse(nil)
	require.NoError(t, err)
	r.restart()
	return r
}

// restart does what a new plugin process would, up to its first poll.
func (r *rig) restart() []string {
	library, err := nvml.Open(standIn.Library())
	require.NoError(r.t, err)
	r.Monitor = New(r.config, library, &r.machine, r.dir, hclog.NewNullLogger())
	return r.poll(0)
}

// poll returns each GPU's problem after some time has passed.
func (r *rig) poll(later time.Duration) []string {
	r.now = r.now.Add(later)
	r.Poll(r.now)
	var problems []string
	for _, offer := range r.Offers() {
		problems = append(problems, offer.Problem)
	}
	return problems
}

func (r *rig) set(index int, change func(*gputest.GPU)) { standIn.UpdateGPU(r.t, index, change) }

// giveNoVerdict makes a GPU's driver one without recovery actions.
func (r *rig) giveNoVerdict(index int) {
	r.set(index, func(g *gputest.GPU) { g.RecoveryError = gputest.ErrorNotSupported })
	r.poll(0)
}

func (r *rig) xid(index int, codes ...int) {
	for _, code := range codes {
		r.HandleXID(gpu.XID{UUID: r.uuids[index], Code: code}, r.now)
	}
}

func (r *rig) clear(index int) { require.NoError(r.t, r.dir.SetFaults(r.uuids[index])) }
