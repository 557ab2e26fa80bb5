package maxmin

import "slices"

// BlindShares is Shares for a scheduler that knows only where a job can run, not how fast.
// Having no reason to prefer a model, it splits each job's time over them as their GPUs are
// split, as nearly as the jobs that can't run everywhere allow.
func BlindShares(classes []Class, gpus []float64) [][]float64 {
	blind := slices.Clone(classes)
	for i, c := range classes {
		blind[i].Speed = make([]float64, len(gpus))
		for j, speed := range c.Speed {
			if speed > 0 {
				blind[i].Speed[j] = 1
			}
		}
	}
	shares := Shares(blind, gpus)
	if even, ok := splitEvenly(blind, gpus, shares); ok {
		return even
	}
	return shares
}

// splitEvenly keeps each job's total time and splits it anew, by iterative proportional fitting:
// a model that comes out overbooked attracts less time in the next try.
func splitEvenly(blind []Class, gpus []float64, shares [][]float64) ([][]float64, bool) {
	const tries = 200
	even := make([][]float64, len(blind))
	for i := range even {
		even[i] = make([]float64, len(gpus))
	}
	attraction := slices.Clone(gpus)
	for range tries {
		booked := make([]float64, len(gpus))
		for i, c := range blind {
			var time, total float64
			for j, can := range c.Speed {
				time += shares[i][j]
				total += can * attraction[j]
			}
			for j, can := range c.Speed {
				even[i][j] = time * can * attraction[j] / total
				booked[j] += even[i][j] * float64(c.Jobs*c.GPUs)
			}
		}
		fits := true
		for j, n := range gpus {
			if booked[j] > n*(1+tolerance) {
				attraction[j], fits = attraction[j]*n/booked[j], false
			}
		}
		if fits {
			return even, true
		}
	}
	return nil, false
}
