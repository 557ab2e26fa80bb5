package loop

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

func TestAPreemptorIsOwedItsRoomUntilItRuns(t *testing.T) {
	in := func(phase record.Phase, cause record.Cause) *gang {
		r := &record.Record{Phase: phase, Current: record.Attempt{Cause: cause}}
		return &gang{Gang: life.Gang{Job: &jobspec.Job{Index: 2, Spec: &jobspec.Spec{}}, Record: r}}
	}
	assert.True(t, in(record.Queued, "").stillOwed(false, true), "its admission waits for another's placement")
	assert.True(t, in(record.Starting, "").stillOwed(false, false))
	assert.True(t, in(record.Stopping, record.PlacementFailed).stillOwed(false, false))
	assert.False(t, in(record.Stopping, record.PreparationFailed).stillOwed(false, false))
	assert.False(t, in(record.Running, "").stillOwed(false, false))
	assert.False(t, in(record.Queued, "").stillOwed(false, false), "it no longer fits")

	refused := in(record.Queued, "")
	refused.notes().suspend("no volume")
	assert.False(t, refused.stillOwed(false, true))

	failing := in(record.Queued, "")
	failing.trouble = errors.New("no leader")
	assert.True(t, failing.stillOwed(false, true))
	failing.refusal.owedSince = time.Now().Add(-2 * owedFor)
	assert.False(t, failing.stillOwed(true, false))
	assert.True(t, failing.refusal.inVain, "nobody else may be stopped for it")
}

func TestANewControllerRecallsWhomAVictimIsSavingFor(t *testing.T) {
	urgent := &jobspec.Job{Key: jobspec.Key{Namespace: "default", ID: "urgent"}, Index: 7}
	victim := &record.Record{Current: record.Attempt{StopAt: time.Now().Add(time.Hour)}}
	old := &Controller{config: config.Default()}
	old.withPromise(&life.Action{Save: victim}, &gang{Gang: life.Gang{Job: urgent}})
	assert.True(t, victim.Current.Promise.Until.After(victim.Current.StopAt))

	recalled := func() []string {
		next := &Controller{mirror: nomad.NewMirror(), gangs: map[jobspec.Key]*gang{{ID: "victim"}: {Gang: life.Gang{Record: victim}}}}
		next.mirror.Entries[urgent.Key] = &nomad.Entry{Job: urgent}
		next.recallPromises()
		return next.decision.Promised
	}
	assert.Equal(t, []string{urgent.String()}, recalled())
	urgent.Index++
	assert.Empty(t, recalled(), "it has been admitted since")
}

func TestAPlanMayFailOnlyForWhatTheVictimsHold(t *testing.T) {
	const pin, claimed = "${node.unique.id} set_contains_any a,b", "CSI volume data has exhausted its available writer claims"
	// Of five nodes, the pins allow two.
	failure := func(filter string) *api.AllocationMetric {
		m := &api.AllocationMetric{NodesEvaluated: 5, NodesFiltered: 3, ConstraintFiltered: map[string]int{pin: 3}}
		if filter != "" {
			m.NodesFiltered, m.ConstraintFiltered[filter] = 4, 1
		}
		return m
	}
	room, volume := &freed{}, &freed{volumes: []string{"data"}}
	assert.True(t, room.explains(failure(""), 2))
	assert.True(t, room.explains(failure("distinct_hosts"), 2))
	assert.False(t, room.explains(failure("missing drivers"), 2))
	assert.False(t, room.explains(failure(claimed), 2))
	assert.True(t, volume.explains(failure(claimed), 2))
	assert.False(t, volume.explains(failure("missing CSI Volume data"), 2))
	assert.False(t, room.explains(&api.AllocationMetric{QuotaExhausted: []string{"memory"}}, 2))
}
