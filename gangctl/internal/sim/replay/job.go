package replay

import (
	"slices"

	"caravan/internal/sched"
)

func (r *run) enqueue(j *job) {
	j.gang.Phase, j.queuedAt = sched.Waiting, r.snapshot.Now
	switch {
	case r.WalltimeFactor > 0:
		// A job of no duration still needs a walltime, and 0 would be none.
		j.gang.Walltime = max(r.WalltimeFactor*j.secondsLeft, 1e-3)
	case r.WalltimeFactor == 0:
		j.gang.Walltime = j.Walltime
	}
}

func (r *run) start(j *job, members []sched.Member) {
	now := r.snapshot.Now
	if j.State == NeverStarted {
		j.State, j.Start = Unfinished, now
	}
	j.Wait += now - j.queuedAt
	j.gang.Phase, j.gang.Started, j.gang.Members = sched.Active, now, members
	j.endsAt = now + j.secondsLeft
	if j.needsScheduler() {
		r.wakeAt = min(r.wakeAt, now+j.gang.Walltime)
	}
	r.meter.book(now, members)
}

func (r *run) releaseGPUs(j *job) {
	j.GPUSeconds += gpus(j.Demand()) * (r.snapshot.Now - j.gang.Started)
	r.meter.release(r.snapshot.Now, j.gang.Members)
	j.gang.Members = nil
}

func (r *run) end(j *job, state State) {
	r.releaseGPUs(j)
	j.State, j.End = state, r.snapshot.Now
	j.gang.Phase = sched.Stopping
}

// stop handles a timeout or a preemption. No other kind occurs, since a trace has neither elastic gangs nor dependencies.
func (r *run) stop(j *job, kind sched.StopKind) {
	if kind == sched.Timeout {
		r.end(j, TimedOut)
		return
	}
	r.releaseGPUs(j)
	j.Preemptions++
	if !r.LoseWork {
		j.secondsLeft = j.endsAt - r.snapshot.Now
	}
	r.enqueue(j)
}

func (r *run) dropEnded() {
	r.snapshot.Gangs = slices.DeleteFunc(r.snapshot.Gangs, func(g *sched.Gang) bool { return g.Phase == sched.Stopping })
	r.present = slices.DeleteFunc(r.present, func(j *job) bool { return j.gang.Phase == sched.Stopping })
}
