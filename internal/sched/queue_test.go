package sched

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func labConfig() Config {
	config := DefaultConfig()
	config.Queues = []Queue{
		{Name: "lab", Weight: 3, MaxPriority: 70, Namespaces: []string{"lab-*"}},
		{Name: "vision", Parent: "lab", Weight: 1, Quota: 1, DefaultFor: []string{"lab-1"}},
		{Name: "lab-2", Parent: "lab", Weight: 1, Quota: 2},
		{Name: "serving", Weight: 1, Namespaces: []string{"prod"}},
	}
	return config
}

func TestQueueFor(t *testing.T) {
	find := labConfig().QueueFinder()
	for _, c := range []struct {
		namespace, requested string
		priority             int
		want, problem        string
	}{
		{"lab-1", "", 70, "vision", ""},
		{"lab-2", "", 50, "lab-2", ""},
		{"lab-2", "vision", 50, "vision", ""},
		{"prod", "", 100, "serving", ""},
		{"lab-3", "", 50, "", `namespace "lab-3" has no default queue: set gang_queue to one of vision, lab-2`},
		{"guest", "", 50, "", "opens no queue to this namespace"},
		{"prod", "vision", 50, "", `namespace "prod" may not use queue "vision"`},
		{"lab-1", "lab", 50, "", `queue "lab" only holds other queues`},
		{"lab-1", "vison", 50, "", `the nearest is "vision"`},
		{"lab-1", "", 71, "", `priority 71 is above 70, the highest of queue "lab"`},
	} {
		for _, queueFor := range []QueueFinder{labConfig().QueueFor, find, find} {
			got, err := queueFor(c.namespace, c.requested, c.priority)
			assert.Equal(t, c.want, got)
			if c.problem != "" {
				assert.ErrorContains(t, err, c.problem)
			}
		}
	}
	got, err := DefaultConfig().QueueFor("any", "", 100)
	require.NoError(t, err)
	assert.Equal(t, DefaultQueue, got)
}

func holdingSnapshot() *Snapshot {
	running, waiting := testGang("running", testGroup("w", 1, 2000)), testGang("waiting", testGroup("w", 3, 500))
	running.Queue, running.Phase, running.Members = "vision", Active, []Member{{GPUs: []BookedShare{{GPU: 0, Milli: 1000}, {GPU: 1, Milli: 1000}}}}
	waiting.Queue = "lab-2"
	return &Snapshot{
		Nodes: testNodes(1, 4), Gangs: []*Gang{running, waiting},
		Others: []Other{{Queue: "lab-2", Member: Member{GPUs: []BookedShare{{GPU: 2, Milli: 250}}}}},
		Usage:  map[string]float64{"vision": 100, "serving": 300},
	}
}

func TestUsageDecaysTheSameInOneStepAsInMany(t *testing.T) {
	config, s := labConfig(), holdingSnapshot()
	once := config.AdvanceUsage(s, config.HalfLife)
	assert.InDelta(t, 150, once["serving"], 1e-9)
	assert.InDelta(t, 50+2*config.HalfLife/2/math.Ln2, once["vision"], 1e-6)
	for range 1000 {
		s.Usage = config.AdvanceUsage(s, config.HalfLife/1000)
	}
	assert.InDeltaMapValues(t, once, s.Usage, 1e-3)
}

func TestReport(t *testing.T) {
	reports := labConfig().Report(holdingSnapshot())
	assert.Equal(t, QueueReport{
		Name: "lab", Quota: 3, Weight: 3, MaxPriority: 70, Namespaces: []string{"lab-*"},
		Used: 2.25, Unheld: 0.25, Running: 1, Waiting: 1, Wanted: 1.5, Usage: 100, Share: 0.25, FairShare: 0.75,
	}, reports[0])
	assert.Equal(t, QueueReport{
		Name: "vision", Parent: "lab", Depth: 1, Quota: 1, Weight: 1, Namespaces: []string{},
		Used: 2, Borrowed: 1, Running: 1, Usage: 100, Share: 1, FairShare: 0.5,
	}, reports[1])
}
