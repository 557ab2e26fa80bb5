package replay

import (
	"slices"

	"caravan/internal/sched"
)

func (r *run) enqueue(j *job) {
	j.gang.Phase, j.queuedAt = sched.Waiting, r.snapshot.Now
	j.gang.Walltime = r.walltime(j)
}

func (r *run) start(j *job, members []sched.Member) {
	now := r.snapshot.Now
	if j.State == NeverStarted {
		j.State, j.Start = Unfinished, now
	}
	j.Wait += now - j.queuedAt
	j.gang.Phase, j.gang.Started, j.gang.Members = sched.Active, now, members
	j.gang.MovingTo, j.gang.KeepUntil = nil, 0
	j.speed = r.speedOn(j, members)
	j.endsAt = now + (j.restartLeft + j.secondsLeft/j.speed)
	j.gang.NoPreempt = false
	if j.mayMoveByItself || j.mayBeIdle {
		// The decision that admits it doesn't say when it may move, or will have been idle for too long.
		r.decideAgain = true
	}
	if j.timesOut() {
		r.wakeAt = min(r.wakeAt, now+j.gang.Walltime)
	}
	r.meter.book(now, members)
	r.noteProgress(j)
}

func (r *run) releaseGPUs(j *job) {
	held := r.snapshot.Now - j.gang.Started
	j.GPUSeconds += gpus(j.Demand()) * held
	j.RestartGPUSeconds += gpus(j.Demand()) * min(held, j.restartLeft)
	r.meter.release(r.snapshot.Now, j.gang.Members)
	j.gang.Members = nil
}

func (r *run) end(j *job, state State) {
	r.releaseGPUs(j)
	j.State, j.End = state, r.snapshot.Now
	j.gang.Phase = sched.Stopping
}

// stop never meets a Shrink or a Cancel, since a trace has neither elastic gangs nor dependencies.
func (r *run) stop(j *job, stop sched.Stop) {
	switch stop.Kind {
	case sched.Timeout:
		r.end(j, TimedOut)
	case sched.Move, sched.Turn:
		r.move(j, stop)
	case sched.Vacate:
		r.sendBack(j)
		j.Vacated++
	case sched.Expel:
		r.end(j, Expelled)
	case sched.RequeueIdle:
		r.requeueIdle(j)
	case sched.StopIdle:
		r.end(j, StoppedIdle)
	default:
		r.preempt(j)
	}
}

func (r *run) preempt(j *job) {
	r.sendBack(j)
	j.Preemptions++
}

// sendBack ends a job's attempt, and has it wait again.
func (r *run) sendBack(j *job) {
	r.interrupt(j, r.PreemptionCost)
	j.walltimeUsed = 0
	if r.LoseWork {
		j.secondsLeft = j.Duration
	}
	r.enqueue(j)
}

// interrupt takes a job off its GPUs. It keeps its work, and pays some seconds when it starts again.
func (r *run) interrupt(j *job, restartCost float64) {
	r.releaseGPUs(j)
	j.secondsLeft = min(j.secondsLeft, (j.endsAt-r.snapshot.Now)*j.speed)
	j.restartLeft = restartCost
}

func (r *run) dropEnded() {
	r.snapshot.Gangs = slices.DeleteFunc(r.snapshot.Gangs, func(g *sched.Gang) bool { return g.Phase == sched.Stopping })
	r.present = slices.DeleteFunc(r.present, func(j *job) bool { return j.gang.Phase == sched.Stopping })
}
