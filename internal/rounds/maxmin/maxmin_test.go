package maxmin

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
)

func randomCase(rng *rand.Rand, jobs, models, mostGPUs int) ([]Class, []float64) {
	gpus := make([]float64, models)
	for j := range gpus {
		gpus[j] = float64(1 + rng.IntN(mostGPUs))
	}
	classes := make([]Class, jobs)
	for i := range classes {
		c := Class{Jobs: 1, GPUs: 1 << rng.IntN(3), Weight: []float64{1, 1, 0.5, 5}[rng.IntN(4)]}
		sure := rng.IntN(models)
		for j := range models {
			speed := math.Pow(10, 2*rng.Float64())
			switch kind := rng.IntN(8); {
			case kind == 0 && j != sure:
				speed = 0
			case kind == 1:
				speed = 10 // Ties make the program degenerate.
			}
			c.Speed = append(c.Speed, speed)
		}
		classes[i] = c
	}
	return classes, gpus
}

// worth is the objective's coefficient, written from the paper and not shared with the solver.
func worth(c Class, gpus []float64, model int) float64 {
	var all, fair float64
	for _, n := range gpus {
		all += n
	}
	for j, n := range gpus {
		fair += c.Speed[j] * n / all
	}
	return float64(c.GPUs) * c.Speed[model] / fair / c.Weight
}

// simplexOptimum solves the whole program, in standard form, with gonum.
func simplexOptimum(classes []Class, gpus []float64) (float64, error) {
	n, k := len(classes), len(gpus)
	rows, t := 2*n+k, n*k
	a, b, cost := mat.NewDense(rows, t+1+rows, nil), make([]float64, rows), make([]float64, t+1+rows)
	cost[t] = -1
	for i, c := range classes {
		a.Set(i, t, 1)
		b[i], b[n+i] = 1e-9*float64(i+1), 1 // Not quite 0, on which gonum can cycle.
		for j := range k {
			a.Set(i, i*k+j, -worth(c, gpus, j))
			a.Set(n+i, i*k+j, 1)
			a.Set(2*n+j, i*k+j, float64(c.Jobs*c.GPUs))
		}
	}
	copy(b[2*n:], gpus)
	slacks := make([]int, rows)
	for r := range rows {
		slacks[r] = t + 1 + r
		a.Set(r, slacks[r], 1)
	}
	least, _, err := lp.Simplex(cost, a, b, 1e-10, slacks)
	return -least, err
}

// lowestLevel also checks that the shares are feasible.
func lowestLevel(t testing.TB, classes []Class, gpus []float64, shares [][]float64) float64 {
	t.Helper()
	lowest, booked := math.Inf(1), make([]float64, len(gpus))
	for i, c := range classes {
		var time, level float64
		for j, x := range shares[i] {
			require.GreaterOrEqual(t, x, 0.0)
			require.False(t, x > 0 && c.Speed[j] == 0, "time on a model that the job can't use")
			time, level = time+x, level+x*worth(c, gpus, j)
			booked[j] += x * float64(c.Jobs*c.GPUs)
		}
		require.LessOrEqual(t, time, 1+1e-6)
		lowest = min(lowest, level)
	}
	for j, n := range gpus {
		require.LessOrEqual(t, booked[j], n*(1+2e-6))
	}
	return lowest
}

func TestMatchesAnIndependentSimplex(t *testing.T) {
	worst := 0.0
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		classes, gpus := randomCase(rng, 1+rng.IntN(10), 1+rng.IntN(5), 1+rng.IntN(12))
		classes[0].Jobs += rng.IntN(3)
		want, err := simplexOptimum(classes, gpus)
		require.NoError(t, err, "seed %d", seed)
		got := lowestLevel(t, classes, gpus, Shares(classes, gpus))
		require.InEpsilon(t, want, got, 1e-5, "seed %d", seed)
		worst = max(worst, math.Abs(got/want-1))
	}
	t.Logf("largest relative difference: %.1e", worst)
}

func TestNoGPUIdlesWhileAJobWithSpareTimeCouldUseIt(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 1))
		classes, gpus := randomCase(rng, 1+rng.IntN(30), 1+rng.IntN(4), 30)
		lowestLevel(t, classes, gpus, BlindShares(classes, gpus))
		for _, c := range classes {
			for j := range c.Speed {
				c.Speed[j] *= 1 + rng.Float64() // Among equally fast models, a settled job may be in the way.
			}
		}
		shares := Shares(classes, gpus)
		lowestLevel(t, classes, gpus, shares)
		for j, idle := range gpus {
			wanted := false
			for i, c := range classes {
				idle -= shares[i][j] * float64(c.GPUs)
				wanted = wanted || floats.Sum(shares[i]) < 0.99 && c.Speed[j] > 0
			}
			require.False(t, wanted && idle > 0.01, "seed %d: %g GPUs of model %d idle", seed, idle, j)
		}
	}
}

func TestKnownShares(t *testing.T) {
	job := func(gpus int, weight float64, speed ...float64) Class { return Class{1, gpus, weight, speed} }
	for name, c := range map[string]struct {
		solver  func([]Class, []float64) [][]float64
		classes []Class
		gpus    []float64
		want    [][]float64
	}{
		"with room, each job gets its fastest model": {Shares,
			[]Class{job(1, 1, 10, 1), job(1, 1, 1, 1.1), job(2, 1, 3, 2)}, []float64{4, 4},
			[][]float64{{1, 0}, {0, 1}, {1, 0}}},
		"weights divide one GPU": {Shares,
			[]Class{job(1, 3, 5), job(1, 1, 7)}, []float64{1}, [][]float64{{0.75}, {0.25}}},
		"what a small job can't use is split by GPU time": {Shares,
			[]Class{job(1, 1, 1), job(4, 1, 1), job(8, 1, 1)}, []float64{7}, [][]float64{{1}, {0.75}, {0.375}}},
		"blind time is split as the GPUs are": {BlindShares,
			[]Class{job(1, 1, 10, 1), job(2, 1, 1, 9)}, []float64{6, 2}, [][]float64{{0.75, 0.25}, {0.75, 0.25}}},
		"blind still avoids a model of throughput 0": {BlindShares,
			[]Class{job(1, 1, 10, 0), job(1, 1, 1, 9)}, []float64{4, 4}, [][]float64{{1, 0}, {0.5, 0.5}}},
	} {
		t.Run(name, func(t *testing.T) {
			for i, got := range c.solver(c.classes, c.gpus) {
				require.InDeltaSlice(t, c.want[i], got, 1e-4, "job %d", i)
			}
		})
	}
}

// No two jobs are alike, which is the slowest case. The baseline is gonum's simplex on the whole program.
func BenchmarkShares(b *testing.B) {
	for _, size := range [][2]int{{64, 36}, {2048, 36}, {2048, 1024}, {2048, 4096}} {
		classes, _ := randomCase(rand.New(rand.NewPCG(1, 2)), size[0], 3, 1)
		gpus := []float64{float64(size[1]), float64(size[1]), float64(size[1])}
		name := fmt.Sprintf("jobs=%d/gpus=3x%d", size[0], size[1])
		b.Run(name, func(b *testing.B) {
			var shares [][]float64
			for b.Loop() {
				shares = Shares(classes, gpus)
			}
			require.Positive(b, lowestLevel(b, classes, gpus, shares))
		})
		if size[0] > 64 {
			continue
		}
		b.Run(name+"/simplex", func(b *testing.B) {
			for b.Loop() {
				_, err := simplexOptimum(classes, gpus)
				require.NoError(b, err)
			}
		})
	}
}
