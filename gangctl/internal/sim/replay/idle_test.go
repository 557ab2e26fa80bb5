package replay

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/sched"
)

// withIdleJob has one GPU. A job that uses 1% has it from 0, and a busy one arrives at 1000.
func withIdleJob(policy sched.IdlePolicy) Options {
	options := on(1, 1, gang(1, 1, 0, 10000), gang(1, 1, 1000, 50))
	options.Jobs[0].Use, options.Jobs[1].Use = new(1.0), new(90.0)
	policy.Below, policy.After, policy.Grace, policy.MaxRequeues = 5, 100, 20, 1
	options.Config.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, Idle: &policy}}
	return options
}

func TestIdlePolicies(t *testing.T) {
	type figures struct {
		state              State
		end, otherStarts   float64
		warnings, requeues int
	}
	for name, c := range map[string]struct {
		policy sched.IdlePolicy
		want   figures
	}{
		"warn":                    {sched.IdlePolicy{Action: sched.IdleWarn}, figures{Finished, 10000, 10000, 1, 0}},
		"stop":                    {sched.IdlePolicy{Action: sched.IdleStop}, figures{StoppedIdle, 120, 1000, 1, 0}},
		"requeue, and then stop":  {sched.IdlePolicy{Action: sched.IdleRequeue}, figures{StoppedIdle, 240, 1000, 2, 1}},
		"stop for another job":    {sched.IdlePolicy{Action: sched.IdleStop, OnlyWhileOthersWait: true}, figures{StoppedIdle, 1000, 1000, 1, 0}},
		"requeue for another job": {sched.IdlePolicy{Action: sched.IdleRequeue, OnlyWhileOthersWait: true}, figures{Finished, 10050, 1000, 2, 1}},
	} {
		r := mustRun(t, withIdleJob(c.policy))
		require.Equal(t, c.want, figures{r.Outcomes[0].State, r.Outcomes[0].End, r.Outcomes[1].Start, r.IdleWarnings, r.IdleRequeues}, name)
		require.Zero(t, r.Preemptions, name)
	}
}

func TestAJobOfUnknownUseIsNeverIdle(t *testing.T) {
	options := withIdleJob(sched.IdlePolicy{Action: sched.IdleStop})
	options.Jobs[0].Use = nil
	r := mustRun(t, options)
	require.Equal(t, [2]int{0, 0}, [2]int{r.IdleWarnings, r.StoppedIdle})
	require.Equal(t, Finished, r.Outcomes[0].State)
}
