package query

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

func TestQueuesNameOnlyTheUsersOfNamespacesThatMayBeRead(t *testing.T) {
	s := &state.State{Config: config.Default(), Snapshot: &sched.Snapshot{}, Jobs: map[jobspec.Key]*state.Job{}}
	s.Config.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, QueuePolicy: sched.QueuePolicy{UserFairShare: true}}}
	for namespace, user := range map[string]string{"secret": "alice", "open": "bob"} {
		key := jobspec.Key{Namespace: namespace, ID: "job"}
		s.Jobs[key] = &state.Job{Key: key, Managed: true, Gang: life.Gang{Record: &record.Record{Owner: record.Owner{User: user}}}}
		s.Snapshot.Gangs = append(s.Snapshot.Gangs, &sched.Gang{ID: key.String(), Owner: user})
	}
	require.Equal(t, []sched.UserReport{{Name: "bob", Waiting: 1}, {Hidden: true, Waiting: 1}},
		QueuesFor(s, func(namespace string) bool { return namespace == "open" })[0].Users)
	require.Equal(t, []sched.UserReport{{Name: "alice", Waiting: 1}, {Name: "bob", Waiting: 1}},
		QueuesFor(s, func(string) bool { return true })[0].Users)
}
