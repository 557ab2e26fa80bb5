package sched

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func drawBusyGang(t *rapid.T, w *world, id int, queues []string) *Gang {
	g := drawGang(t, fmt.Sprint("j", id), w.Nodes, 2, 3)
	g.Queue, g.Priority, g.Protected = pick(t, "queue", queues...), pick(t, "priority", 50, 10, 90), rarely(t, "protected")
	g.Endless, g.NoPreempt = rarely(t, "endless"), rarely(t, "may not preempt")
	g.Mobility = pick(t, "mobility", MovableByQueue, Movable)
	makeElastic(t, g)
	return g
}

// disturb makes an active gang restart, perhaps with other groups, or prepare, or run.
func disturb(t *rapid.T, w *world, g *Gang) {
	switch {
	case between(t, "restarts", 0, 2) == 1:
		w.restart(g, pick(t, "delay", 0, 50.0, 200))
		if rarely(t, "updated") {
			w.changeDemand(g.ID).Groups, w.contested[g.ID] = drawGang(t, g.ID, w.Nodes, 2, 3).Groups, true
		}
	case g.Preparing && rapid.Bool().Draw(t, "released"):
		w.release(g)
	}
}

// startPreparing makes an admitted gang prepare, with some of its members downloading.
func startPreparing(t *rapid.T, g *Gang) {
	g.Preparing = true
	for i := range g.Members {
		g.Members[i].Downloading = rapid.Bool().Draw(t, "downloads")
	}
}

// play runs a busy cluster, and calls visit before each decision. The world checks after each that
// no gang is partial, nothing is overbooked, limits hold, and all that wait have a reason.
func play(t *rapid.T, visit func(*world)) (stops, resumed int) {
	return playPrepared(t, func(*world) {}, visit)
}

// playPrepared is play with a world that prepare has changed before the first gang comes.
func playPrepared(t *rapid.T, prepare, visit func(*world)) (stops, resumed int) {
	w := drawWorld(t, 5, 4)
	w.config.Backfill = !rarely(t, "strict")
	queues := drawQueues(t, w)
	w.config.Queues[0].RoundLength = pick(t, "round", 0, 200.0)
	prepare(w)
	for step := range 30 {
		for i := range between(t, "arrivals", 0, 2) {
			g := drawBusyGang(t, w, 2*step+i, queues)
			g.Walltime = pick(t, "walltime", 0, 100.0, 400, 2000)
			w.submit(g)
		}
		for _, g := range slices.Clone(w.Gangs) {
			switch {
			case g.Phase == Active && rarely(t, "ends"):
				w.finish(g.ID, Succeeded)
			case g.Phase != Waiting && rapid.Bool().Draw(t, "exits"):
				w.exit(g)
			case g.Phase == Active:
				disturb(t, w, g)
			}
		}
		w.advance(pick(t, "elapsed", 70, 1.0, 300))
		visit(w)
		d := w.decide()
		stops += len(slices.DeleteFunc(d.Stops, func(s Stop) bool { return s.For == "" }))
		for _, a := range d.Admissions {
			if g := w.gang(a.Gang); g.Started == w.Now && rarely(t, "prepares") {
				startPreparing(t, g)
			}
		}
	}
	return stops, w.resumed
}

func TestPromisesHoldInABusyCluster(t *testing.T) {
	stops, resumed := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		s, r := play(t, func(*world) {})
		stops, resumed = stops+s, resumed+r
	})
	require.Greater(t, resumed, 30, "the test must reach restarts")
	require.Greater(t, stops, 30, "the test must reach preemption")
}

// A snapshot may show more on a node than it holds, or lose GPUs and nodes under its gangs.
func TestNothingIsAddedToANodeThatIsBookedPastCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(w *world) {
			if !rarely(t, "overbook") {
				return
			}
			s, node := w.Snapshot, between(t, "node", 0, len(w.Nodes)-1)
			excess := Member{Node: node, Resources: Resources{CPU: 20000, Memory: 9000}}
			s.Nodes = withChangedNode(s.Nodes, node)
			for gpu := range s.Nodes[node].GPUs {
				excess.GPUs = append(excess.GPUs, BookedShare{GPU: gpu, Milli: 1000}, BookedShare{GPU: gpu, Milli: 700})
				s.Nodes[node].GPUs[gpu].Unusable = rarely(t, "faulty")
			}
			s.Others = append(slices.Clip(s.Others), Other{Member: excess, Queue: "other"})
			d := w.scheduler().Decide(&s)
			w.checkWaits(d)
			for _, a := range d.Admissions {
				require.False(t, slices.ContainsFunc(a.Members, func(m Member) bool { return m.Node == node }))
			}
			require.NotNil(t, w.scheduler().Fragmentation(&s).Nodes)
		})
	})
}

func requireSameDecision(t require.TestingT, want, got Decision) {
	require.Equal(t, want.Waits(), got.Waits())
	want.waits, got.waits = nil, nil
	require.Equal(t, want, got)
}

func TestDecideIsAFunctionOfTheSnapshot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(w *world) {
			if !rarely(t, "compare") {
				return
			}
			before, err := json.Marshal(w.Snapshot)
			require.NoError(t, err)
			want := w.scheduler().Decide(&w.Snapshot)
			after, err := json.Marshal(w.Snapshot)
			require.NoError(t, err)
			require.Equal(t, before, after)

			// A copy shares no filters, so that no two gangs share what is learned about them.
			var copied Snapshot
			require.NoError(t, json.Unmarshal(before, &copied))
			slices.Reverse(copied.Gangs)
			requireSameDecision(t, want, w.scheduler().Decide(&copied))
		})
	})
}

func TestBackfillNeverDelaysAReservation(t *testing.T) {
	passed := 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, 4, 4)
		if rapid.Bool().Draw(t, "limited") {
			w.config.Queues = []Queue{{Name: DefaultQueue, Weight: 1, Limit: new(float64(between(t, "limit", 2, 8)))}}
		}
		if rarely(t, "two queues") {
			w.config.Queues = []Queue{{Name: DefaultQueue, Weight: 1}, {Name: "second", Weight: 2}}
		}
		due := map[string]Seconds{}
		for step := range 40 {
			g := drawGang(t, fmt.Sprint("j", step), w.Nodes, 2, 4)
			g.Throughput, g.Walltime = nil, pick(t, "walltime", 50, 20.0, 100, 300, 0)
			g.Queue = pick(t, "queue", w.config.LeafQueues()...)
			makeElastic(t, g)
			w.submit(g)
			d := w.decide()
			if len(d.Stops) > 0 {
				w.exitAll()
				d = w.decide()
			}
			if len(d.Reservations) > 0 && d.Waits()[d.Reservations[0].Gang].Position == 1 && d.Reservations[0].At > 0 {
				r := d.Reservations[0]
				if at, ok := due[r.Gang]; !ok || r.At < at {
					due[r.Gang] = r.At
				}
				passed += len(d.Admissions)
			}
			for id, at := range due {
				if g := w.gang(id); g != nil && g.Phase == Waiting {
					require.Less(t, w.Now, at, "%s was to start by then", id)
				}
			}
			w.advance(10)
		}
	})
	require.Greater(t, passed, 30, "the test must reach backfill")
}

// requireStopsEnd submits some gangs that never finish, and requires that in the end nobody is stopped any more.
// It returns the number of stops until then.
func requireStopsEnd(t *rapid.T, w *world, draw func(step int) *Gang) (evictions int) {
	for step := range 70 {
		if step < 15 {
			w.submit(draw(step))
		}
		stops := w.decide().Stops
		evictions += len(stops)
		if step >= 55 {
			require.Empty(t, stops)
		}
		w.exitAll()
		w.advance(100)
	}
	return evictions
}

func TestASteadyLoadStopsEvicting(t *testing.T) {
	evictions := 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, 4, 4)
		w.config.MinRunTime = pick(t, "least run time", 0, 60.0)
		queues := drawQueues(t, w)
		evictions += requireStopsEnd(t, w, func(step int) *Gang { return drawBusyGang(t, w, step, queues) })
	})
	require.Greater(t, evictions, 30, "the test must reach preemption")
}

// Without walltimes a gang that is first in line starts within the reservation wait, and one
// longest run for each GPU of a member.
func TestALargeGangStartsWithinTheBound(t *testing.T) {
	const longest, tick = 200, 20
	rapid.Check(t, func(t *rapid.T) {
		nodes, each := between(t, "nodes", 1, 3), pick(t, "GPUs of a member", 1, 2, 4)
		w := newWorld(t, DefaultConfig(), testNodes(nodes, 4)...)
		w.config.ReservationWait = 100
		large := testGang("large", testGroup("w", between(t, "members", 1, nodes*4/each), each*1000))
		runs := map[string]Seconds{}
		for step := 0; large.Phase == Waiting; step++ {
			if step == 1 {
				w.submit(large)
			}
			for len(w.Gangs) < 4*nodes+2 && (step > 0 || len(w.Gangs) < 4*nodes) {
				id := fmt.Sprint("s", len(runs))
				runs[id] = Seconds(tick * between(t, "run", 1, longest/tick))
				w.submit(testGang(id, testGroup("w", 1, 1000)))
			}
			w.decide()
			require.LessOrEqual(t, w.Now-large.Submitted, w.config.ReservationWait+Seconds(each*longest))
			w.advance(tick)
			for _, g := range slices.Clone(w.Gangs) {
				if g != large && g.Phase == Active && w.Now >= g.Started+runs[g.ID] {
					w.finish(g.ID, Succeeded)
				}
			}
		}
	})
}
