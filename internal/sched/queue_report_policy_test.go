package sched

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyJobsWithAPositionCountAsAUsersWaitingJobs(t *testing.T) {
	config := Config{Queues: []Queue{{Name: DefaultQueue, Weight: 1, QueuePolicy: QueuePolicy{EachUser: UserLimits{Waiting: new(1)}}}}}
	snapshot := &Snapshot{Gangs: []*Gang{{ID: "first", Owner: "alice"}, {ID: "outside", Owner: "alice"}}}
	last := Decision{waits: func() map[string]Wait { return map[string]Wait{"first": {Position: 1}, "outside": {}} }}
	require.Equal(t, 1, config.ReportAfter(snapshot, last)[0].Users[0].Waiting)
}
