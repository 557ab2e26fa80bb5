package sched

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
)

// world plays the controller: it carries decisions out, and checks the promises after each.
type world struct {
	t             require.TestingT
	config        Config
	lazyScheduler *Scheduler
	Snapshot
	outcomes map[string]Outcome
	// ending has the Stopping gangs that won't wait again.
	ending map[string]bool
	// contested has the restarting gangs that need not get their room back: another gang may have
	// had the right to take it, or it has become unusable.
	contested map[string]bool
	// resumed counts the gangs that were seen to get their room back.
	resumed int
	// placed has, for each gang, the number of its latest admission.
	placed     map[string]uint64
	admissions uint64
	// moves counts the moves and the turns. placesMayBeLost says that more happens than decisions.
	moves           map[StopKind]int
	placesMayBeLost bool
}

// keepRoom is how long a gang that restarts keeps its room once it has exited.
const keepRoom = 120

func newWorld(t require.TestingT, config Config, nodes ...Node) *world {
	return &world{
		t: t, config: config, Snapshot: Snapshot{Nodes: nodes},
		outcomes: map[string]Outcome{}, ending: map[string]bool{}, contested: map[string]bool{}, placed: map[string]uint64{},
		moves: map[StopKind]int{},
	}
}

func testNode(index, gpus int, model string) Node {
	name := fmt.Sprint("n", index)
	n := Node{ID: name, Name: name, Pool: "default", CoreCPU: 1000, Domains: []string{name},
		Capacity: Resources{CPU: 64000, Memory: 64000, Disk: 64000, Cores: 64}}
	for i := range gpus {
		n.GPUs = append(n.GPUs, GPU{UUID: fmt.Sprint(name, "-", i), Model: model})
	}
	return n
}

func testNodes(count, gpus int) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = testNode(i, gpus, "A100")
	}
	return nodes
}

// testGroup asks for a fraction, whole GPUs or none.
func testGroup(name string, count, milli int) Group {
	g := Group{Name: name, Count: count, Resources: Resources{CPU: 1000, Memory: 1000}}
	if milli > 0 {
		g.Variants = []Variant{{Shares: slices.Repeat([]Share{{Milli: min(milli, 1000)}}, ceilDiv(milli, 1000))}}
	}
	return g
}

func testGang(id string, groups ...Group) *Gang {
	return &Gang{ID: id, Queue: DefaultQueue, Priority: 50, Groups: groups}
}

// scheduler returns the one that is made at the first call, so the config may change until then.
func (w *world) scheduler() *Scheduler {
	if w.lazyScheduler == nil {
		var err error
		w.lazyScheduler, err = New(w.config)
		require.NoError(w.t, err)
	}
	return w.lazyScheduler
}

func (w *world) submit(g *Gang) {
	g.Submitted = w.Now
	w.Gangs = append(w.Gangs, g)
	w.scheduler().Observe(g)
}

func (w *world) gang(id string) *Gang {
	at := slices.IndexFunc(w.Gangs, func(g *Gang) bool { return g.ID == id })
	if at < 0 {
		return nil
	}
	return w.Gangs[at]
}

// changeDemand replaces a gang by a copy whose groups may be changed, as Snapshot requires.
func (w *world) changeDemand(id string) *Gang {
	at := slices.Index(w.Gangs, w.gang(id))
	changed := *w.Gangs[at]
	changed.Groups = slices.Clone(changed.Groups)
	w.Gangs[at] = &changed
	return &changed
}

// withChangedNode returns new nodes, of which one may be changed, as Snapshot requires.
func withChangedNode(nodes []Node, node int) []Node {
	nodes = slices.Clone(nodes)
	nodes[node].GPUs = slices.Clone(nodes[node].GPUs)
	return nodes
}

func (w *world) advance(by Seconds) {
	w.Usage = w.config.AdvanceUsage(&w.Snapshot, by)
	w.Now += by
	for _, g := range w.Gangs {
		if g.Phase == Stopping && g.KeepUntil > 0 && g.MovingTo == nil {
			g.KeepUntil = w.Now + keepRoom
		}
	}
}

// restart stops a gang for a cause of its own, after which it waits out a delay.
func (w *world) restart(g *Gang, delay Seconds) {
	g.Former = slices.DeleteFunc(slices.Clone(g.Members), func(m Member) bool { return m.Leaving })
	g.FormerPlaced = w.placed[g.ID]
	g.Phase, g.Preparing, g.KeepUntil, g.NotBefore = Stopping, false, w.Now+keepRoom, w.Now+delay
}

// release lets a gang's commands run.
func (w *world) release(g *Gang) {
	g.Preparing, g.Starting, g.Started = false, false, w.Now
	for i := range g.Members {
		g.Members[i].Downloading = false
	}
}

func (w *world) finish(id string, outcome Outcome) {
	w.outcomes[id] = outcome
	w.Gangs = slices.DeleteFunc(w.Gangs, func(g *Gang) bool { return g.ID == id })
}

// exit lets the members of a gang that were told to stop do so.
func (w *world) exit(g *Gang) {
	switch {
	case w.ending[g.ID]:
		w.finish(g.ID, Failed)
	case g.Phase == Stopping:
		g.Phase, g.Members = Waiting, nil
	default:
		g.Members = slices.DeleteFunc(g.Members, func(m Member) bool { return m.Leaving })
	}
}

func (w *world) exitAll() {
	for _, g := range slices.Clone(w.Gangs) {
		w.exit(g)
	}
}

func (w *world) decide() Decision {
	w.resolveDependencies()
	d := w.scheduler().Decide(&w.Snapshot)
	w.checkWaits(d)
	w.checkAdvanceReservations(d)
	w.checkKeptRoom(d)
	w.checkMovesEnd(d)
	w.Rounds = d.Rounds
	w.Promised, w.Reservations = d.Promised, d.Reservations
	for _, id := range d.Warnings {
		w.gang(id).Warned = true
	}
	w.warnOfIdleness(d)
	for _, stop := range d.Stops {
		w.stop(stop)
	}
	for _, a := range d.Admissions {
		g := w.gang(a.Gang)
		if g.Phase == Waiting {
			require.LessOrEqual(w.t, g.NotBefore, w.Now)
			g.Phase, g.Started, g.Former, g.KeepUntil = Active, w.Now, nil, 0
			g.MovingTo = nil
			delete(w.contested, g.ID)
		}
		wasDistinct := len(g.Members) > 0 && !doublesUp(g, g.Members)
		g.Members = append(g.Members, a.Members...)
		require.False(w.t, wasDistinct && doublesUp(g, g.Members), "%s has grown onto a GPU that it has", g.ID)
		w.admissions++
		w.placed[g.ID] = w.admissions
		w.checkGang(g)
	}
	w.checkNodes()
	w.checkNewPlaces()
	w.checkLimits()
	return d
}

func (w *world) resolveDependencies() {
	for _, g := range w.Gangs {
		for i, d := range g.After {
			outcome, ended := w.outcomes[d.Job]
			if !ended && w.gang(d.Job) == nil {
				outcome = Unknown
			}
			g.After[i].Outcome = outcome
		}
	}
}

func (w *world) stop(stop Stop) {
	g := w.gang(stop.Gang)
	if stop.Kind == Preempt || stop.Kind == Shrink {
		require.Equal(w.t, Active, g.Phase)
		require.False(w.t, g.Protected, "%s is protected", g.ID)
		require.True(w.t, g.Preparing || w.Now-g.Started >= w.config.MinRunTime, "%s is too young", g.ID)
		require.False(w.t, w.gang(stop.For).NoPreempt, "%s may not preempt", stop.For)
		require.Less(w.t, g.downloads(), len(g.Members), "stopping %s frees nothing", g.ID)
		require.Contains(w.t, w.Promised, stop.For, "victims must make a gang fit")
	}
	switch stop.Kind {
	case RequeueIdle, StopIdle:
		w.stopIdle(g, stop)
	case Cancel:
		w.finish(g.ID, Cancelled)
	case Vacate, Expel:
		g.Phase, g.Preparing, w.ending[g.ID] = Stopping, false, stop.Kind == Expel
	case Timeout, Preempt:
		require.False(w.t, g.Preparing && stop.Kind == Timeout, "the walltime of %s hasn't begun", g.ID)
		g.Phase, g.Preparing, w.ending[g.ID] = Stopping, false, stop.Kind == Timeout
		g.Former = slices.Clone(g.Members)
	case Move, Turn:
		w.move(g, stop)
	case Shrink:
		seen := make([]int, len(g.Groups))
		for i, m := range g.Members {
			require.GreaterOrEqual(w.t, stop.Keep[m.Group], g.Groups[m.Group].minMembers())
			if seen[m.Group]++; seen[m.Group] > stop.Keep[m.Group] {
				g.Members[i].Leaving = true
			}
		}
	}
}
