package loop_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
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
// their writes are lost or delayed. Afterwards each promise is checked against what the model's commands
// really did. A seed nearly always gives the same run: see faults.about and takeOwnMoment.
func TestSimulation(t *testing.T) {
	for _, family := range []struct {
		name  string
		first uint64
		count int
	}{
		{"seed", 0, *seeds},
		{"users", firstSeedWithUsers, *seeds / 4},
		{"policy", firstSeedWithPolicy, *seeds / 3},
		{"tasks", firstSeedWithTasks, *seeds / 6},
		{"slurm", firstSeedWithSlurm, *seeds / 6},
		{"sweeps", firstSeedWithSweeps, *seeds / 6},
	} {
		for seed := range uint64(family.count) {
			t.Run(fmt.Sprint(family.name, "=", seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { simulate(t, family.first+seed) })
			})
		}
	}
}

// In these seeds a service is submitted anew before any controller has seen the replicas of its last version.
func TestSimulationOfReplicasWithoutAnOwner(t *testing.T) {
	for _, seed := range []uint64{firstSeedWithPolicy + 21, firstSeedWithSweeps + 34} {
		synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
	}
}

// In the first of these seeds a job that has ended is submitted again and purged before any event of that has come. In the
// second an array is stopped as its first member starts, and is submitted anew at once.
func TestSimulationOfRunsThatEndAtOnce(t *testing.T) {
	for _, seed := range []uint64{116, firstSeedWithUsers + 23} {
		synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
	}
}

// simulation is the run of one seed: the model of Nomad, its users and operators, and the controllers.
type simulation struct {
	*testing.T
	features features
	faults   *faults
	// userDice decides what users and operators do.
	userDice *dice
	// gpuDice decides the features and options about the use of GPUs, so that those don't shift the other rolls.
	gpuDice *dice
	// proxyDice does the same for what users do through the proxy.
	proxyDice *dice
	// ownerDice does the same for who submits jobs, and for what users ask of the controller.
	ownerDice *dice
	// identified has the secrets of the tokens that a controller has been told of.
	identified []string
	nomad      *nomadtest.Nomad
	user       *nomad.Client
	journal    *simulatedJournal
	log        hclog.Logger
	leader     atomic.Pointer[term]
	config     atomic.Pointer[config.Config]
	writes     atomic.Int64
	moves      moveLog
	// checksCycles compares every cycle with one computed from scratch, which doubles the time that a seed takes.
	checksCycles bool
	// exclusiveGPU is the one in exclusive compute mode, or "".
	exclusiveGPU string
	// beforeRead, if set, sees each of the controllers' reads before Nomad does.
	beforeRead func(*http.Request)

	// jobs, troubles and queueRemovals are what users and operators have done.
	jobs          []*job
	troubles      []*nodeTrouble
	queueRemovals []*period
	reservations  []*reservationRequest
	taskRequests  []*taskRequest

	// mutex guards the rest, the appending to jobs, and their requests.
	mutex sync.Mutex
	// outages are when no controller followed Nomad's events.
	outages         []*period
	disruptedWrites []disruptedWrite
	samples         []sample
	logged          []loggedReason
	taskRuns        []taskRun
}

// term is one controller, from its start until it is killed.
type term struct {
	*loop.Controller
	connection *faultyConnection
	// alive ends with the controller.
	alive context.Context
}

func simulate(t *testing.T, seed uint64) {
	sim := newSimulation(t, seed)
	defer sim.start()()
	sim.runUsersAndOperators()
	sim.runToEnd()
	sim.nomad.Collect()
	time.Sleep(time.Minute)
	if sim.features[failovers] {
		// The last word is that of a controller which has seen none of it happen.
		sim.leader.Load().connection.kill()
		time.Sleep(3 * maxLag)
	}
	sim.audit().checkPromises()
	sim.audit().checkJournal()
	sim.checkNothingIsLeft()
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	sim := &simulation{T: t, userDice: newDice(seed, 2), faults: &faults{seed: seed}, nomad: nomadtest.New(seed, nodes, gpusPerNode)}
	sim.features = pickFeatures(seed, sim.userDice, strings.Split(*without, ","))
	sim.checksCycles = *checkAllCycles || seed%3 == 0
	sim.gpuDice, sim.proxyDice = newDice(seed, 4), newDice(seed, 5)
	sim.features.pickHalfOf(sim.gpuDice, strings.Split(*without, ","), distinctGPUs, frameworks, sharedIPC, exclusiveMode)
	sim.features.pickHalfOf(sim.proxyDice, strings.Split(*without, ","), unchangedJobspecs, checkedWrites, promptReruns, retractions)
	sim.pickUserFeatures(seed, strings.Split(*without, ","))
	sim.pickPolicyFeatures(seed, strings.Split(*without, ","))
	sim.pickSlurmFeatures(seed, strings.Split(*without, ","))
	sim.pickTaskFeatures(seed, strings.Split(*without, ","))
	if sim.features[exclusiveMode] {
		sim.exclusiveGPU = sim.nomad.MakeExclusive(sim.gpuDice.intN(nodes), sim.gpuDice.intN(gpusPerNode))
	}
	sim.setUpModels()
	sim.nomad.Program, sim.nomad.Preparation, sim.nomad.Refuse = sim.program, sim.preparation, refuseForbidden
	sim.nomad.StartDelay = sim.startDelay
	sim.journal = newSimulatedJournal(sim.faults)
	sim.user = nomad.New(nomadtest.Client(sim.nomad))
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: sim.logAfterFindings(), TimeFormat: timeFormat})
	log.RegisterSink(sim)
	sim.log = log
	sim.log.Info("simulating", "features", sim.features)
	sim.config.Store(sim.newConfig(true))
	sim.setFollowing(false)
	return sim
}

// logAfterFindings returns where the log goes. It is long, so it is printed last, with the timeline of every job.
func (sim *simulation) logAfterFindings() io.Writer {
	log := &bytes.Buffer{}
	sim.Cleanup(func() {
		if !sim.Failed() && !testing.Verbose() {
			return
		}
		a := sim.audit()
		for _, j := range a.jobs {
			fmt.Fprintf(log, "timeline of %s:%s\n", j.id, a.timeline(j))
		}
		_, err := log.WriteTo(sim.Output())
		assert.NoError(sim, err)
	})
	return log
}

// start runs Nomad and the controllers, until stop is called.
func (sim *simulation) start() (stop func()) {
	ctx, cancel := context.WithCancel(sim.Context())
	go sim.nomad.Run(ctx)
	go sim.runControllers(ctx)
	go sim.sampleEverySecond(ctx)
	go sim.collectOften(ctx)
	go sim.measureGPUs(ctx)
	return func() {
		cancel()
		time.Sleep(time.Minute)
	}
}

// runToEnd ends the faults, lets the jobs that never end compete for a while, stops them, and waits
// for the others.
func (sim *simulation) runToEnd() {
	time.Sleep(30 * time.Second)
	sim.faults.off.Store(true)
	sim.endTroubles()
	time.Sleep(40 * time.Second)
	sim.restoreQueue()
	sim.resumeAll()
	time.Sleep(90 * time.Second)
	for _, j := range sim.jobs {
		if j.endless() && !j.withdrawn() {
			sim.withdraw(j, stopped)
		}
	}
	for range 60 {
		time.Sleep(15 * time.Second)
		if sim.allJobsEnded() {
			return
		}
	}
}

// allJobsEnded reports whether nothing is placed, and the controller says that every job has ended.
func (sim *simulation) allJobsEnded() bool {
	sim.mutex.Lock()
	last := sim.samples[len(sim.samples)-1]
	sim.mutex.Unlock()
	for _, job := range last.jobs {
		if !job.State.Ended() {
			return false
		}
	}
	return !slices.ContainsFunc(sim.nomad.History(), func(m nomadtest.Member) bool { return m.Released.IsZero() })
}

func (sim *simulation) checkNothingIsLeft() {
	paths, err := sim.user.VariablePaths(sim.Context(), api.DefaultNamespace, "")
	require.NoError(sim, err)
	for _, path := range paths {
		if !strings.HasPrefix(path, "caravan/") || strings.HasPrefix(path, "caravan/jobs/") && !sim.isRecordOfWaiter(path) {
			variable, _, err := sim.user.API().Variables().Read(path, nil)
			require.NoError(sim, err)
			sim.Errorf("the variable %s is left behind: %s", path, variable.Items)
		}
	}
	before := sim.writes.Load()
	time.Sleep(2 * time.Minute)
	assert.Equal(sim, before, sim.writes.Load(), "an idle controller writes")
}

func (sim *simulation) newConfig(withSpareQueue bool) *config.Config {
	cfg := config.Default()
	cfg.StartTimeout, cfg.DownloadTimeout, cfg.KeepRoom = startTimeout, 2*time.Minute, keepRoom
	cfg.MaxRestartDelay, cfg.Sched.MinRunTime = 10*time.Second, 2
	if sim.features[preemptionSignal] {
		cfg.PreemptSignal, cfg.PreemptGrace = "SIGUSR2", 4*time.Second
	}
	if sim.features[queues] {
		cfg.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, Quota: 5}}
		if withSpareQueue {
			cfg.Sched.Queues = append(cfg.Sched.Queues, sched.Queue{Name: spareQueue, Weight: 1, Quota: 3})
		}
	}
	sim.configureIdleGPUs(cfg)
	sim.configureMoves(cfg)
	sim.configureLimits(cfg)
	return cfg
}

// runControllers runs one controller after another.
func (sim *simulation) runControllers(ctx context.Context) {
	for ctx.Err() == nil {
		alive, kill := context.WithCancel(ctx)
		connection := &faultyConnection{
			faults: sim.faults, nomad: sim.nomad, kill: kill, causesFailovers: sim.features[failovers], collectsInMidWrite: sim.features[collection],
			slow: sim.features[slowCalls], onFollowing: sim.setFollowing, onDisruptedWrite: sim.noteDisruptedWrite, writes: &sim.writes, beforeRead: sim.beforeRead,
		}
		hooks := &checkingHooks{t: sim.T, onCycle: sim.afterCycle}
		hooks.checks.Store(sim.checksCycles)
		c, err := loop.New(sim.config.Load(), sim.controllerClient(connection), sim.log, hooks)
		if assert.NoError(sim, err) {
			hooks.controller = c
			sim.keepJournal(c, connection)
			sim.leader.Store(&term{c, connection, alive})
			c.Run(alive)
		}
		kill()
		sim.setFollowing(false)
		// How long the dead controller's goroutines took to return must not shift all that follows.
		time.Sleep(time.Until(time.Now().Truncate(nomadtest.Tick).Add(nomadtest.Tick)))
		time.Sleep(sim.faults.about("failover").upTo(3 * time.Second))
	}
}

// afterCycle lets a cycle take some time, so that the next finds several events and results at once.
func (sim *simulation) afterCycle(published *state.State) {
	sim.answerNewRequests(published)
	sim.noteMoves(published)
	d := sim.faults.about("cycle")
	time.Sleep(1 + d.upTo(oneOf(d, time.Microsecond, 200*time.Microsecond, 5*time.Millisecond)))
}

// withLeader makes a request of the controller, which may be dead or too busy to answer.
func (sim *simulation) withLeader(request func(context.Context, *term) error) error {
	ctx, cancel := context.WithTimeout(sim.Context(), time.Second)
	defer cancel()
	if leader := sim.leader.Load(); leader != nil {
		return request(ctx, leader)
	}
	return context.DeadlineExceeded
}

// checkingHooks compares each state that a controller publishes with one computed from scratch.
type checkingHooks struct {
	t          *testing.T
	controller *loop.Controller
	checks     atomic.Bool
	// onCycle, if set, is given each state too.
	onCycle func(*state.State)
}

func (h *checkingHooks) Cycled(published *state.State, _ time.Duration) {
	if h.checks.Load() && !h.t.Failed() {
		h.controller.CheckAgainstScratch(h.t, published)
	}
	if h.onCycle != nil {
		h.onCycle(published)
	}
}

func (*checkingHooks) Wrote(time.Duration)           {}
func (*checkingHooks) Started(string, time.Duration) {}
func (*checkingHooks) Stopped(record.Cause)          {}
