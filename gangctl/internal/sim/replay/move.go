package replay

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

// WithMovableShare returns the jobs with a share of them movable, and the others not. With one seed,
// those of a smaller share are among those of a larger one.
func WithMovableShare(jobs []trace.Job, share float64, seed uint64) []trace.Job {
	const stream = 7
	jobs = slices.Clone(jobs)
	for rank, i := range trace.Random(seed, stream).Perm(len(jobs)) {
		jobs[i].Mobility = sched.Unmovable
		if float64(rank) < math.Round(share*float64(len(jobs))) {
			jobs[i].Mobility = sched.Movable
		}
	}
	return jobs
}

// move stops a job for a move or at the end of its turn. It keeps its work, and its walltime goes on.
func (r *run) move(j *job, stop sched.Stop) {
	now := r.snapshot.Now
	j.walltimeUsed += r.Config.Moves.WalltimeUsed(stop.Kind, now-j.gang.Started)
	r.interrupt(j, r.Config.Moves.RestartCost)
	if stop.Kind == sched.Move {
		j.Moves++
		j.gang.Moves++
	} else {
		j.Turns++
	}
	// The job starts again before the time moves on.
	j.gang.MovingTo, j.gang.KeepUntil = stop.To, now+1
	r.enqueue(j)
}

// speedOn returns how fast a job runs on some members' GPUs, where 1 is on its fastest model.
func (r *run) speedOn(j *job, members []sched.Member) float64 {
	if len(j.Throughput) == 0 {
		return 1
	}
	fastest := j.fastest()
	speed := fastest
	for _, m := range members {
		for _, share := range m.GPUs {
			speed = min(speed, j.Throughput[r.Nodes[m.Node].GPUs[share.GPU]])
		}
	}
	return speed / fastest
}

func (j *job) fastest() float64 { return slices.Max(slices.Collect(maps.Values(j.Throughput))) }

// longestRun returns how long the job may still run, which is on its slowest model.
func (j *job) longestRun() float64 {
	slowdown := 1.0
	for _, speed := range j.Throughput {
		if speed > 0 {
			slowdown = max(slowdown, j.fastest()/speed)
		}
	}
	return j.restartLeft + j.secondsLeft*slowdown
}

// checkRounds refuses rounds in which no job would get anything done, so that the run would never end.
func checkRounds(config sched.Config) error {
	for _, q := range config.Queues {
		if q.RoundLength > 0 && q.RoundLength <= config.Moves.RestartCost {
			return fmt.Errorf("the rounds of queue %q last %g s, which must be more than the restart cost of %g s", q.Name, q.RoundLength, config.Moves.RestartCost)
		}
	}
	return nil
}
