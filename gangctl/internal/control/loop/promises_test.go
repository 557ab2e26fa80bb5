package loop

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

func TestAPreemptorIsOwedItsRoomUntilItRuns(t *testing.T) {
	in := func(phase record.Phase, cause record.Cause) *state.Job {
		r := &record.Record{Phase: phase, Current: record.Attempt{Cause: cause}}
		return &state.Job{Gang: life.Gang{Job: &jobspec.Job{Index: 2, Spec: &jobspec.Spec{}}, Record: r}}
	}
	assert.True(t, stillOwed(in(record.Queued, ""), false, true), "its admission waits for another's placement")
	assert.True(t, stillOwed(in(record.Starting, ""), false, false))
	assert.True(t, stillOwed(in(record.Stopping, record.PlacementFailed), false, false))
	assert.False(t, stillOwed(in(record.Stopping, record.PreparationFailed), false, false))
	assert.False(t, stillOwed(in(record.Running, ""), false, false))
	assert.False(t, stillOwed(in(record.Queued, ""), false, false), "it no longer fits")

	refused := in(record.Queued, "")
	refused.Vetting.Verdict = &state.Verdict{Suspension: "no volume"}
	assert.False(t, stillOwed(refused, false, true))

	failing, now := in(record.Queued, ""), time.Now()
	failing.Failure = &state.Failure{Err: errors.New("no leader")}
	noteFailedAdmission(&failing.Vetting, now)
	assert.True(t, stillOwed(failing, false, false))
	noteFailedAdmission(&failing.Vetting, now.Add(2*keepFreeRoomFor))
	assert.False(t, stillOwed(failing, true, false))
	assert.True(t, failing.Vetting.PreemptedInVain, "nobody else may be stopped for it")
}

func TestANewControllerRecallsWhomAVictimIsSavingFor(t *testing.T) {
	urgent := &jobspec.Job{Key: jobspec.Key{Namespace: "default", ID: "urgent"}, CreateIndex: 7, Index: 7}
	victim := &record.Record{Current: record.Attempt{StopAt: time.Now().Add(time.Hour)}}
	withPromise(&life.Action{Save: victim}, urgent, time.Now(), time.Minute)
	assert.True(t, victim.Current.Promise.Until.After(victim.Current.StopAt))

	recalled := func() []string {
		next := newFleet(t, 0)
		next.jobs.edit(jobspec.Key{ID: "victim"}).Record = victim
		next.jobs.mirror.ApplyRead(nomad.JobRead{Key: urgent.Key, Found: urgent})
		next.decider.recallPromises()
		return next.decider.promised
	}
	assert.Equal(t, []string{urgent.String()}, recalled())
	urgent.Index++
	assert.Empty(t, recalled(), "it has been admitted since")
	urgent.Form = jobspec.Held
	assert.Equal(t, []string{urgent.String()}, recalled(), "its user has changed it")
}

func TestAStopOfAnUnknownKindIsAnErrorAndStopsNothing(t *testing.T) {
	f := newFleet(t, 8)
	f.fill()
	published := f.think()
	running := published.Snapshot.Gangs[0]
	require.Equal(t, sched.Active, running.Phase)

	f.stops.carryOut([]sched.Stop{{Gang: running.ID, Kind: 99, For: running.ID}})
	j := f.decider.job(running.ID)
	assert.Nil(t, j.Work)
	assert.ErrorContains(t, j.Failure.Err, "unknown kind 99")
}
