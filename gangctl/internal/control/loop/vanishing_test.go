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
				w := newWorld(t, seed)
				w.beforeRead = w.sometimesPurge
				defer w.start()()
				w.stir()
				w.luck.calm.Store(true)
				w.endTroubles()
				// A part that was being made during the first round is there for the second.
				for range 2 {
					w.purgeAll()
					time.Sleep(time.Minute)
				}
				w.checkNothingIsLeft()
			})
		})
	}
}

// sometimesPurge may purge the job that is about to be read, and put it back, with or without the hold.
func (w *world) sometimesPurge(r *http.Request) {
	path, ofJob := strings.CutPrefix(r.URL.Path, "/v1/job/")
	if !ofJob || !w.luck.oneIn(12) {
		return
	}
	jobs := w.user.API().Jobs()
	job, _, err := jobs.Info(strings.TrimSuffix(path, "/submission"), nil)
	if err != nil {
		return
	}
	_, _, err = jobs.Deregister(*job.ID, true, nil)
	assert.NoError(w, err)
	if w.luck.oneIn(3) {
		if w.luck.oneIn(2) {
			job.Constraints, job.Meta = nil, nil
		}
		_, _, err = jobs.Register(job, nil)
		assert.NoError(w, err)
	}
}

func (w *world) purgeAll() {
	jobs := w.user.API().Jobs()
	stubs, _, err := jobs.List(nil)
	require.NoError(w, err)
	for _, stub := range stubs {
		_, _, err := jobs.Deregister(stub.ID, true, nil)
		require.NoError(w, err)
	}
}
