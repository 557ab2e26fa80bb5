package replay

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

func TestAReplayKeepsToAQueuesPolicy(t *testing.T) {
	config := sched.DefaultConfig()
	config.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, QueuePolicy: sched.QueuePolicy{
		DefaultWalltime: 100, MaxWalltime: 500, EachUser: sched.UserLimits{Running: new(1)},
	}}}
	job := func(user string, duration, walltime float64) trace.Job {
		return trace.Job{Name: user, User: user, Members: 1, GPUs: 1, Milli: 1000, Duration: duration, Walltime: walltime}
	}
	result, err := Run(t.Context(), Options{
		Config: config, Nodes: []trace.Node{{Name: "n", CPU: 1, Memory: 1, GPUs: []string{"T4", "T4", "T4", "T4"}}},
		Jobs: []trace.Job{job("alice", 300, 0), job("alice", 300, 400), job("bob", 50, 0), job("carol", 50, 600)},
	})
	require.NoError(t, err)
	var got [][3]float64
	for _, o := range result.Outcomes {
		got = append(got, [3]float64{float64(o.State), o.Start, o.End})
	}
	require.Equal(t, [][3]float64{{float64(TimedOut), 0, 100}, {float64(Finished), 100, 400}, {float64(Finished), 0, 50}, {float64(NeverStarted), 0, 0}}, got)
}
