package sched

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/internal/rounds/maxmin"
)

func drawMovableGang(t *rapid.T, id int) *Gang {
	g := testGang(fmt.Sprint("j", id), testGroup("w", pick(t, "count", 1, 1, 1, 2), pick(t, "milli", 1000, 300, 500, 700, 1000, 2000, 4000)))
	g.Mobility, g.Endless = pick(t, "mobility", Movable, Movable, Movable, Unmovable), rarely(t, "endless")
	if rapid.Bool().Draw(t, "speeds") {
		g.Throughput = map[string]float64{"A100": 1, "H100": pick(t, "speed", 1, 2, 3, 0.5)}
	}
	return g
}

func drawTwoModels(t *rapid.T) *world {
	w := newWorld(t, DefaultConfig())
	for i := range between(t, "nodes", 2, 4) {
		w.Nodes = append(w.Nodes, testNode(i, 4, pick(t, "model", "A100", "H100")))
	}
	return w
}

// The world checks the new places. This adds that the gang for which others have moved then starts, and
// that the moves end by themselves, with no limit on them.
func TestMovesStartTheirGangAndThenSettle(t *testing.T) {
	forOthers, forSpeed := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		w := drawTwoModels(t)
		w.config.Moves.MaxPerGang, w.config.Backfill = 1000, !rarely(t, "strict")
		for step := range 32 {
			if step < 20 {
				w.submit(drawMovableGang(t, 2*step))
				w.submit(drawMovableGang(t, 2*step+1))
				for _, g := range slices.Clone(w.Gangs) {
					if g.Phase == Active && between(t, "ends", 0, 3) == 1 {
						w.finish(g.ID, Succeeded)
					}
				}
			}
			stops := w.decide().Stops
			if step >= 28 {
				require.Empty(t, stops)
			}
			w.exitAll()
			if len(stops) > 0 {
				w.decide()
				w.exitAll()
				w.decide()
			}
			for _, stop := range stops {
				if stop.For == "" {
					forSpeed++
					continue
				}
				forOthers++
				require.Equal(t, Active, w.gang(stop.For).Phase, "%s was moved in vain", stop.Gang)
			}
			w.exitAll()
			w.advance(100)
		}
	})
	require.Greater(t, min(forOthers, forSpeed), 30, "the test must reach both kinds of move")
}

const testRound = 360

// playRounds returns, for each gang and model, the share of some rounds that the gang has spent there.
func playRounds(w *world, count int) map[string]map[string]float64 {
	shares := map[string]map[string]float64{}
	for _, g := range w.Gangs {
		shares[g.ID] = map[string]float64{}
	}
	for range count {
		for len(w.decide().Stops) > 0 {
			w.exitAll()
		}
		for _, g := range w.Gangs {
			if g.Phase == Active {
				shares[g.ID][w.Nodes[g.Members[0].Node].GPUs[0].Model] += 1 / float64(count)
			}
		}
		w.advance(testRound)
	}
	return shares
}

func withRounds(w *world) *world {
	w.config.Queues = []Queue{{Name: DefaultQueue, Weight: 1, Movable: new(true), RoundLength: testRound}}
	return w
}

func TestTurnsSettleAtTheFairShares(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		models, gpus := []string{"A100", "H100"}, []float64{float64(between(t, "A100", 1, 3)), float64(between(t, "H100", 1, 3))}
		w := withRounds(newWorld(t, DefaultConfig(), testNode(0, int(gpus[0]), models[0]), testNode(1, int(gpus[1]), models[1])))
		var classes []maxmin.Class
		for i := range between(t, "gangs", 1, 7) {
			g := testGang(fmt.Sprint("j", i), testGroup("w", 1, 1000))
			g.Throughput = map[string]float64{"A100": 1, "H100": pick(t, "speed", 1, 1.5, 3, 6)}
			w.submit(g)
			classes = append(classes, maxmin.Class{Jobs: 1, GPUs: 1, Weight: 1, Speed: []float64{1, g.Throughput["H100"]}})
		}
		got := playRounds(w, 60)
		for i, fair := range maxmin.Shares(classes, gpus) {
			g := w.Gangs[i]
			work := func(a100, h100 float64) float64 { return (a100 + h100*g.Throughput["H100"]) / g.Throughput["H100"] }
			require.Greater(t, work(got[g.ID]["A100"], got[g.ID]["H100"]), work(fair[0], fair[1])-0.08, "%s has had %v, and is owed %v", g.ID, got[g.ID], fair)
		}
	})
}

func TestNoTurnEndsWhileAllHaveTheirFastestModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := withRounds(drawTwoModels(t))
		for i := range between(t, "gangs", 1, 4*len(w.Nodes)) {
			w.submit(testGang(fmt.Sprint("j", i), testGroup("w", 1, pick(t, "milli", 1000, 500))))
		}
		playRounds(w, 10)
		require.Zero(t, w.moves[Turn])
	})
}

func TestEveryGangGetsTurnsWhateverItsSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := withRounds(drawTwoModels(t))
		if rarely(t, "limited") {
			w.config.Queues[0].Limit = new(float64(between(t, "limit", 4, 8)))
		}
		for i := range between(t, "gangs", 2, 8) {
			g := drawMovableGang(t, i)
			g.Mobility, g.Endless, g.Groups[0].Count = Movable, false, 1
			w.submit(g)
		}
		playRounds(w, 5)
		for id, shares := range playRounds(w, 40) {
			require.NotEmpty(t, shares, "%s has had no turn", id)
		}
	})
}

func TestAReservationKeepsTheRoomThatMovesNeed(t *testing.T) {
	w := newWorld(t, DefaultConfig(), testNodes(2, 4)...)
	small := func(id int) {
		g := testGang(fmt.Sprint("s", id), testGroup("w", 1, 1000))
		g.Mobility = Movable
		w.submit(g)
	}
	for id := range 8 {
		small(id)
	}
	w.decide()
	w.submit(testGang("large", testGroup("w", 1, 4000)))
	w.advance(waitsBeforeKeepingGaps * w.config.ReservationWait)
	// Gangs end on one node and the other in turn, and a new one is ready to take each GPU.
	for ended := range 4 {
		at := slices.IndexFunc(w.Gangs, func(g *Gang) bool { return g.Phase == Active && g.Members[0].Node == ended%2 })
		w.finish(w.Gangs[at].ID, Succeeded)
		small(8 + ended)
		require.Empty(t, w.decide().Admissions)
	}
	w.exitAll()
	w.decide()
	require.Equal(t, Active, w.gang("large").Phase)
	require.Equal(t, 2, w.moves[Move])
}

func TestEvenShortTurnsUseUpAWalltime(t *testing.T) {
	moves := MoveConfig{RestartCost: 60}
	require.Equal(t, []Seconds{300, 20, 0}, []Seconds{moves.WalltimeUsed(Turn, 360), moves.WalltimeUsed(Turn, 40), moves.WalltimeUsed(Move, 40)})
}
