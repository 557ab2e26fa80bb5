package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var testOwners = []string{"alice", "bob", ""}

func sometimes[T any](t *rapid.T, label string, values ...T) *T {
	if between(t, label, 0, 2) != 1 {
		return nil
	}
	return new(pick(t, label, values...))
}

// drawPolicies gives the queues of drawQueues theirs, and some nodes GPUs of both models.
func drawPolicies(t *rapid.T, w *world) {
	for i := range w.Nodes {
		if gpus := w.Nodes[i].GPUs; len(gpus) > 1 && rarely(t, "mixed node") {
			gpus[0].Model, gpus[1].Model = "A100", "H100"
		}
	}
	for i := range w.config.Queues {
		q := &w.config.Queues[i]
		q.CPULimit, q.MemoryLimit = sometimes[int64](t, "cpu limit", 6000, 12000), sometimes[int64](t, "memory limit", 4000, 9000)
		q.EachUser = UserLimits{sometimes(t, "user's GPUs", 2, 1.5, 4), sometimes(t, "user's jobs", 1, 2), sometimes(t, "user's waiting jobs", 2, 4)}
		q.UserFairShare = rapid.Bool().Draw(t, "fair to users")
		if rarely(t, "own limits") {
			q.Users = map[string]UserLimits{"bob": {GPUs: new(3.0)}}
		}
		for _, name := range []string{"h100", "A100"} {
			m := ModelShare{Name: name, Limit: sometimes(t, "model limit", 2, 2.5, 4)}
			if q.Name != "b" && (q.Limit == nil || *q.Limit >= 1) && between(t, "model quota", 0, 3) == 1 {
				m.Quota = 1
			}
			if m.Limit != nil || m.Quota > 0 {
				q.Models = append(q.Models, m)
			}
		}
	}
}

// playWithPolicies is play with owners, and with a policy for each queue.
func playWithPolicies(t *rapid.T, visit func(*world)) {
	playPrepared(t, func(w *world) { drawPolicies(t, w) }, func(w *world) {
		for _, g := range w.Gangs {
			g.Owner = testOwners[int(g.ID[len(g.ID)-1])%len(testOwners)]
		}
		visit(w)
	})
}

// limitsReached holds what the gangs have to every limit of the policies, and names those that are used up. It
// uses nothing of the scheduler's bookkeeping, and relies on names as checkLimits does.
func (w *world) limitsReached() (reached []string) {
	check := func(kind, whose string, held, limit float64) {
		require.LessOrEqual(w.t, held, limit, "the limit on %s of %s", kind, whose)
		if held == limit {
			reached = append(reached, kind)
		}
	}
	for _, q := range w.config.Queues {
		held := w.heldIn(q.Name)
		if q.CPULimit != nil {
			check("CPU", q.Name, held["CPU"], float64(*q.CPULimit))
		}
		if q.MemoryLimit != nil {
			check("memory", q.Name, held["memory"], float64(*q.MemoryLimit))
		}
		for _, m := range q.Models {
			if m.Limit != nil {
				check("a model", q.Name, held[strings.ToUpper(m.Name)], 1000**m.Limit)
			}
		}
		for _, owner := range testOwners {
			if limit := cmp.Or(q.Users[owner].GPUs, q.EachUser.GPUs); limit != nil {
				check("a user's GPUs", owner, held["milli of "+owner], 1000**limit)
			}
			if limit := q.EachUser.Running; limit != nil {
				check("a user's jobs", owner, held["jobs of "+owner], float64(*limit))
			}
		}
	}
	return reached
}

func (w *world) heldIn(queue string) map[string]float64 {
	held := map[string]float64{}
	for _, g := range w.Gangs {
		if !strings.HasPrefix(g.Queue, queue) || len(g.Members) == 0 {
			continue
		}
		held["jobs of "+g.Owner]++
		for _, m := range g.Members {
			held["CPU"] += float64(m.Resources.CPU + m.Resources.Cores*w.Nodes[m.Node].CoreCPU)
			held["memory"] += float64(m.Resources.Memory)
			for _, share := range m.GPUs {
				held["milli of "+g.Owner] += float64(share.Milli)
				held[w.Nodes[m.Node].GPUs[share.GPU].Model] += float64(share.Milli)
			}
		}
	}
	return held
}

func TestNoLimitIsEverPassed(t *testing.T) {
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		playWithPolicies(t, func(w *world) {
			for _, kind := range w.limitsReached() {
				reached[kind]++
			}
		})
	})
	require.Len(t, reached, 5, "the test must reach every kind of limit: %v", reached)
}

func TestRollbackRestoresTheCounters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		playWithPolicies(t, func(w *world) {
			if !rarely(t, "roll back") {
				return
			}
			tx, list := withoutCache(w.scheduler()).prepare(&w.Snapshot)
			before := dumpState(tx, list.ready)
			tx.try(func() bool {
				for _, waiting := range list.ready {
					takeTurn(tx, waiting)
				}
				grow(tx)
				return false
			})
			require.Equal(t, before, dumpState(tx, list.ready))

			reversed := w.Snapshot
			reversed.Gangs = slices.Clone(reversed.Gangs)
			slices.Reverse(reversed.Gangs)
			requireSameDecision(t, w.scheduler().Decide(&w.Snapshot), w.scheduler().Decide(&reversed))
		})
	})
}

func TestQuotasOfModelsStopEvicting(t *testing.T) {
	evictions := 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, 4, 4)
		queues := drawQueues(t, w)
		drawPolicies(t, w)
		w.config.Queues[0].Limit, w.config.Queues[0].Models = nil, []ModelShare{{Name: "H100", Quota: 2}}
		evictions += requireStopsEnd(t, w, func(step int) *Gang {
			g := drawBusyGang(t, w, step, queues)
			g.Owner = pick(t, "owner", testOwners...)
			return g
		})
	})
	require.Greater(t, evictions, 30, "the test must reach preemption")
}

// Two users never run out of jobs, and one of them submits first, and four times as many.
func TestUsersWithEndlessDemandGetEqualTime(t *testing.T) {
	for _, sizes := range [][2]int{{1, 1}, {1, 4}, {8, 1}} {
		w := newWorld(t, DefaultConfig(), testNodes(2, 4)...)
		w.config.HalfLife, w.config.ReservationWait = 3600, 0
		w.config.Queues = []Queue{{Name: DefaultQueue, Weight: 1, QueuePolicy: QueuePolicy{UserFairShare: true}}}
		spent, submitted := map[string]float64{}, 0
		for range 600 {
			for i, owner := range testOwners[:2] {
				for len(slices.DeleteFunc(slices.Clone(w.Gangs), func(g *Gang) bool { return g.Owner != owner })) < []int{32, 8}[i] {
					submitted++
					g := testGang(fmt.Sprint("j", submitted), testGroup("w", sizes[i], 1000))
					g.Owner = owner
					w.submit(g)
				}
			}
			w.decide()
			w.advance(60)
			for _, g := range slices.Clone(w.Gangs) {
				spent[g.Owner] += float64(len(g.Members))
				if g.Phase == Active && w.Now-g.Started >= 180 {
					w.finish(g.ID, Succeeded)
				}
			}
		}
		require.InEpsilon(t, spent["alice"], spent["bob"], 0.1, "with gangs of %v GPUs", sizes)
	}
}

// Counting must never rule out what can be planned, and where it is called exact it must agree with the plan.
func TestCountingByModelAgreesWithPlanning(t *testing.T) {
	ruledOut := 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, 5, 4)
		queues := drawQueues(t, w)
		drawPolicies(t, w)
		for i := range 10 {
			w.submit(drawBusyGang(t, w, i, queues))
		}
		tx, list := w.scheduler().prepare(&w.Snapshot)
		for _, waiting := range list.ready {
			req, planned := planRequest{demand: waiting.demand, budget: waiting.budget()}, false
			for _, alt := range req.demand.alternatives {
				p := tx.free.newDraft(req.demand, alt, req.budget)
				planned = planned || req.budget.covers(alt) && p.placeGang()
				p.truncate(0)
			}
			counted := tx.free.mayFit(req.demand, req.budget)
			if planned || tx.free.fitsByCount(req) {
				require.Equal(t, planned, counted)
			}
			if !counted && tx.free.mayFit(req.demand, req.budget.onAnyModel()) {
				ruledOut++
			}
			takeTurn(tx, waiting)
		}
	})
	require.Positive(t, ruledOut, "the test must reach the limits on models")
}
