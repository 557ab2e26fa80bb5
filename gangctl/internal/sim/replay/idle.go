package replay

import "caravan/internal/sched"

// sampleUse shows the scheduler the use of the running jobs that may be idle. Each is measured without a break.
func (r *run) sampleUse() {
	for _, j := range r.present {
		if j.mayBeIdle && j.gang.Phase == sched.Active {
			j.gang.Idleness.Use = []sched.UseHistory{sched.UseHistory{From: j.gang.Started}.With(r.snapshot.Now, *j.Use)}
		}
	}
}

// mayBeIdle reports whether a job's use is below what its queue asks for.
func mayBeIdle(j *job, config sched.Config) bool {
	policy := config.IdlePolicyOf(j.gang.Queue)
	return policy != nil && j.GPUs > 0 && j.Use != nil && *j.Use < policy.Below
}

func (r *run) warnOfIdleness(notices map[string]sched.IdleNotice) {
	for id, notice := range notices {
		if j := r.byID[id]; notice.WarningDue {
			j.gang.Idleness.Warned, j.gang.Idleness.WarnedOf = r.snapshot.Now, notice.Action
			j.IdleWarnings++
		}
	}
}

// requeueIdle treats the job's work as a preemption does, and puts it behind the jobs that wait.
func (r *run) requeueIdle(j *job) {
	r.sendBack(j)
	j.IdleRequeues++
	j.gang.Idleness = sched.Idleness{Requeues: j.IdleRequeues}
	j.gang.Submitted, j.gang.NoPreempt = r.snapshot.Now, true
}
