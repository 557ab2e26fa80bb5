package loop_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/sched"
)

var (
	seeds          = flag.Int("seeds", 48, "how many seeds to simulate")
	checkAllCycles = flag.Bool("check-all-cycles", false, "compare each cycle with one from nothing in all seeds, and not in every third")
	without        = flag.String("without", "", "features for the simulation to leave out, with commas between them")
)

// The cluster, and the controller's settings.
const (
	nodes, gpusPerNode = 4, 2
	startTimeout       = 20 * time.Second
	keepRoom           = time.Minute
)

// TestSimulation runs whole controllers against the model of Nomad, on a fake clock. A seed picks
// some features, and users and operators then use them at random, while controllers crash and
// their writes go astray. Afterwards each promise is checked against what the model's commands
// really did. The seed fixes the jobs and the events; the order of goroutines is still the runtime's.
func TestSimulation(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
		})
	}
}

// world is one simulation.
type world struct {
	*testing.T
	features features
	// choices are the users' and operators', and luck is that of the commands and the wire. They are
	// apart so that the first don't depend on the order of goroutines.
	choices, luck *dice
	// gpuChoices are those about the use of GPUs, which leave the others as they are.
	gpuChoices *dice
	nomad      *nomadtest.Nomad
	user       *nomad.Client
	log        hclog.Logger
	leader     atomic.Pointer[term]
	config     atomic.Pointer[config.Config]
	writes     atomic.Int64
	// checksCycles has every cycle held to one from nothing, which doubles the time that a seed takes.
	checksCycles bool
	// exclusiveGPU is the one in exclusive compute mode, or "".
	exclusiveGPU string
	// beforeRead, if set, sees each of the controllers' reads before Nomad does.
	beforeRead func(*http.Request)

	// jobs, troubles and queueRemovals are what users and operators have done.
	jobs          []*job
	troubles      []*nodeTrouble
	queueRemovals []*period

	// mutex guards the rest, and the appending to jobs.
	mutex sync.Mutex
	// outages are when no controller followed Nomad's events.
	outages []*period
	spoiled []spoiledWrite
	samples []sample
	logged  []loggedReason
}

// term is the time of one controller.
type term struct {
	*loop.Controller
	wire *wire
	// alive ends with the controller.
	alive context.Context
}

func simulate(t *testing.T, seed uint64) {
	w := newWorld(t, seed)
	defer w.start()()
	w.stir()
	w.settle()
	w.nomad.Collect()
	time.Sleep(time.Minute)
	w.audit().checkPromises()
	w.checkNothingIsLeft()
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, choices: newDice(seed, 2), luck: newDice(seed, 3), nomad: nomadtest.New(seed, nodes, gpusPerNode)}
	w.features = pickFeatures(seed, w.choices, strings.Split(*without, ","))
	w.checksCycles = *checkAllCycles || seed%3 == 0
	w.gpuChoices = newDice(seed, 4)
	w.features.pickGPUFeatures(w.gpuChoices, strings.Split(*without, ","))
	if w.features[exclusiveMode] {
		w.exclusiveGPU = w.nomad.MakeExclusive(w.gpuChoices.intN(nodes), w.gpuChoices.intN(gpusPerNode))
	}
	w.nomad.Program, w.nomad.Preparation, w.nomad.Refuse = w.program, w.preparation, refuseForbidden
	w.user = nomad.New(nomadtest.Client(w.nomad))
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: t.Output(), TimeFormat: clock})
	log.RegisterSink(w)
	w.log = log
	w.log.Info("simulating", "features", w.features)
	w.config.Store(w.newConfig(true))
	w.setFollowing(false)
	return w
}

// start runs Nomad and the controllers, until stop is called.
func (w *world) start() (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	go w.nomad.Run(ctx)
	go w.lead(ctx)
	go w.watch(ctx)
	go w.collectOften(ctx)
	return func() {
		cancel()
		time.Sleep(time.Minute)
	}
}

// settle ends the faults, lets the jobs that never end compete for a while, stops them, and waits
// for the others.
func (w *world) settle() {
	time.Sleep(30 * time.Second)
	w.luck.calm.Store(true)
	w.endTroubles()
	time.Sleep(40 * time.Second)
	w.restoreQueue()
	time.Sleep(90 * time.Second)
	for _, j := range w.jobs {
		if j.endless() && !j.withdrawn() {
			w.stop(j)
		}
	}
	for range 60 {
		if time.Sleep(15 * time.Second); w.quiet() {
			return
		}
	}
}

// quiet reports whether nothing is placed, and the controller says that every job has ended.
func (w *world) quiet() bool {
	w.mutex.Lock()
	last := w.samples[len(w.samples)-1]
	w.mutex.Unlock()
	for _, job := range last.jobs {
		if !job.State.Ended() {
			return false
		}
	}
	return !slices.ContainsFunc(w.nomad.History(), func(m nomadtest.Member) bool { return m.Released.IsZero() })
}

func (w *world) checkNothingIsLeft() {
	paths, err := w.user.VariablePaths(w.Context(), api.DefaultNamespace, "")
	require.NoError(w, err)
	for _, path := range paths {
		if !strings.HasPrefix(path, "caravan/") || strings.HasPrefix(path, "caravan/jobs/") {
			variable, _, err := w.user.API().Variables().Read(path, nil)
			require.NoError(w, err)
			w.Errorf("the variable %s is left behind: %s", path, variable.Items)
		}
	}
	before := w.writes.Load()
	time.Sleep(2 * time.Minute)
	assert.Equal(w, before, w.writes.Load(), "an idle controller writes")
}

func (w *world) newConfig(withSpareQueue bool) *config.Config {
	cfg := config.Default()
	cfg.StartTimeout, cfg.DownloadTimeout, cfg.KeepRoom = startTimeout, 2*time.Minute, keepRoom
	cfg.MaxRestartDelay, cfg.Sched.MinRunTime = 10*time.Second, 2
	if w.features[preemptionSignal] {
		cfg.PreemptSignal, cfg.PreemptGrace = "SIGUSR2", 4*time.Second
	}
	if w.features[queues] {
		cfg.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, Quota: 5}}
		if withSpareQueue {
			cfg.Sched.Queues = append(cfg.Sched.Queues, sched.Queue{Name: spareQueue, Weight: 1, Quota: 3})
		}
	}
	return cfg
}

// lead runs one controller after another.
func (w *world) lead(ctx context.Context) {
	for ctx.Err() == nil {
		alive, kill := context.WithCancel(ctx)
		wire := &wire{
			dice: w.luck, nomad: w.nomad, kill: kill, deadly: w.features[failovers], overtaking: w.features[collection],
			slow: w.features[slowCalls], following: w.setFollowing, spoiled: w.noteSpoiled, writes: &w.writes, beforeRead: w.beforeRead,
		}
		hooks := &checkingHooks{t: w.T}
		hooks.checks.Store(w.checksCycles)
		c, err := loop.New(w.config.Load(), nomad.New(nomadtest.Client(wire)), w.log, hooks)
		if assert.NoError(w, err) {
			hooks.controller = c
			w.leader.Store(&term{c, wire, alive})
			c.Run(alive)
		}
		kill()
		w.setFollowing(false)
		time.Sleep(w.luck.upTo(3 * time.Second))
	}
}

// withLeader makes a request of the controller, which may be dead or too busy to answer.
func (w *world) withLeader(request func(context.Context, *term) error) error {
	ctx, cancel := context.WithTimeout(w.Context(), time.Second)
	defer cancel()
	if leader := w.leader.Load(); leader != nil {
		return request(ctx, leader)
	}
	return context.DeadlineExceeded
}

// checkingHooks holds each state that a controller publishes to one that is worked out from nothing.
type checkingHooks struct {
	t          *testing.T
	controller *loop.Controller
	checks     atomic.Bool
}

func (h *checkingHooks) Cycled(published *state.State, _ time.Duration) {
	if h.checks.Load() && !h.t.Failed() {
		h.controller.CheckAgainstScratch(h.t, published)
	}
}

func (*checkingHooks) Wrote(time.Duration)           {}
func (*checkingHooks) Started(string, time.Duration) {}
func (*checkingHooks) Stopped(record.Cause)          {}
