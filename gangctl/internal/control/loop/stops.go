package loop

import (
	"fmt"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/sched"
)

// stops carries out the scheduler's stops and warnings.
type stops struct {
	*core
	decider *decider
}

// carryOut starts the allowed ones of the decision's stops, and all of its warnings.
func (s stops) carryOut(allowed []sched.Stop) {
	for _, stop := range s.moveReplicas(allowed) {
		j := s.decider.idleJob(stop.Gang)
		if j == nil {
			continue
		}
		j = s.jobs.edit(j.Key)
		j.Now = s.jobs.Now
		action, err := s.actionFor(j, stop)
		if err != nil {
			s.failNow(j, err)
			continue
		}
		s.startAction(j.Key, action)
	}
	s.warnOfIdleness()
	for _, id := range s.jobs.Decision.Warnings {
		if j := s.decider.idleJob(id); j != nil && j.Phase() == record.Running {
			if action := j.WarnOfWalltime(); action != nil {
				s.startAction(j.Key, action)
			}
		}
	}
}

func (s stops) actionFor(j *state.Job, stop sched.Stop) (*life.Action, error) {
	switch stop.Kind {
	case sched.Cancel:
		return j.EndBy(record.EndedByDependency, record.Cancelled, stop.Reason), nil
	case sched.Timeout:
		return j.EndBy(record.EndedByWalltime, record.Failed, timeoutReason(j, stop)), nil
	case sched.RequeueIdle, sched.StopIdle:
		return s.stopIdle(j, stop), nil
	case sched.Vacate:
		return j.Stop(record.Requeued, stop.Reason), nil
	case sched.Expel:
		if j.Phase() == record.Starting {
			// Nomad may still be placing it, and a run that has ended would not know those members for its own.
			return j.Stop(record.Requeued, stop.Reason), nil
		}
		if j.IsDerived() && j.Spec().Service() {
			// Its service would make it anew, as a run that knows nothing of its sticky disk.
			return j.RequeueWithoutGrace(stop.Reason), nil
		}
		return j.EndBy(record.EndedByReservation, record.Cancelled, stop.Reason), nil
	case sched.Move, sched.Turn:
		return s.move(j, stop), nil
	case sched.Preempt, sched.Shrink:
		preemptor := s.decider.job(stop.For)
		if preemptor == nil {
			return nil, fmt.Errorf("the scheduler would stop the job for %q, which doesn't wait", stop.For)
		}
		return withPromise(s.makeRoom(j, stop), preemptor.Job, j.Now, j.Timing.StartTimeout), nil
	}
	return nil, fmt.Errorf("the scheduler asks for a stop of the unknown kind %d", stop.Kind)
}

// makeRoom preempts a gang, or shrinks it. One that isn't running yet can't shrink, and is preempted whole.
func (s stops) makeRoom(j *state.Job, stop sched.Stop) *life.Action {
	if stop.Kind == sched.Preempt || j.Phase() != record.Running {
		return j.Stop(record.Preempted, stop.Reason)
	}
	s.log.Info("job is shrinking", "namespace", j.Key.Namespace, "job", j.Key.ID, "reason", stop.Reason)
	s.hooks.Stopped(record.Preempted)
	return j.Shrink(stop.Keep, stop.Reason)
}

// withPromiseIfAny returns the action for a stop, with a promise to the gang that the stop is for, if there is one.
func (s stops) withPromiseIfAny(j *state.Job, stop sched.Stop, action *life.Action) *life.Action {
	if waiter := s.decider.job(stop.For); waiter != nil {
		return withPromise(action, waiter.Job, j.Now, j.Timing.StartTimeout)
	}
	return action
}
