package loop_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A read in the middle of a cycle may find a job gone, or another in its place, while its record still
// says that it runs. TestSimulation's users seldom hit that moment, so here the reads themselves do.
// The controller must live through it, and clear up.
func TestJobsThatVanishInMidCycle(t *testing.T) {
	for seed := range uint64(*seeds / 2) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				sim := newSimulation(t, seed)
				sim.beforeRead = sim.sometimesPurge
				defer sim.start()()
				sim.runUsersAndOperators()
				sim.faults.off.Store(true)
				sim.endTroubles()
				// A derived job that was being made during the first round is there for the second.
				for range 2 {
					sim.purgeAll()
					time.Sleep(time.Minute)
				}
				sim.checkNothingIsLeft()
			})
		})
	}
}

// sometimesPurge may purge the job that is about to be read, and put it back, with or without the hold.
func (sim *simulation) sometimesPurge(r *http.Request) {
	path, ofJob := strings.CutPrefix(r.URL.Path, "/v1/job/")
	d := sim.faults.about("purge " + path)
	if !ofJob || !d.oneIn(12) {
		return
	}
	jobs := sim.user.API().Jobs()
	job, _, err := jobs.Info(strings.TrimSuffix(path, "/submission"), nil)
	if err != nil {
		return
	}
	_, _, err = jobs.Deregister(*job.ID, true, nil)
	assert.NoError(sim, err)
	if d.oneIn(3) {
		if d.oneIn(2) {
			job.Constraints, job.Meta = nil, nil
		}
		_, _, err = jobs.Register(job, nil)
		assert.NoError(sim, err)
	}
}

func (sim *simulation) purgeAll() {
	jobs := sim.user.API().Jobs()
	stubs, _, err := jobs.List(nil)
	require.NoError(sim, err)
	for _, stub := range stubs {
		_, _, err := jobs.Deregister(stub.ID, true, nil)
		require.NoError(sim, err)
	}
}
