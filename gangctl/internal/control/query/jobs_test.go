package query

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

func TestAJobThatAReadFindsGoneAwaitsItsEvent(t *testing.T) {
	key := jobspec.Key{Namespace: "default", ID: "purged"}
	for since, seen := range map[time.Duration]bool{0: false, time.Minute: true} {
		s := &state.State{Jobs: map[jobspec.Key]*state.Job{key: {Key: key, Departure: state.Departure{At: time.Now().Add(-since)}}}}
		require.Equal(t, seen, Progress(s, key, 0).Seen)
	}
}

func TestAJobThatIsCollectedDuringItsAdmissionIsNotSaidToBeGone(t *testing.T) {
	key := jobspec.Key{Namespace: "default", ID: "short"}
	for _, j := range []*state.Job{{Work: &state.Work{Admits: true}}, {Failure: &state.Failure{SaveInDoubt: true}}} {
		j.Key, j.Managed = key, true
		s := &state.State{Jobs: map[jobspec.Key]*state.Job{key: j}}
		require.Equal(t, report.Running, Progress(s, key, 0).State)
		j.Work, j.Failure = nil, nil
		require.Nil(t, Job(s, key))
	}
}
