package loop_test

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// This file has the writes that the proxy makes for a user, where they differ from those of the nomad command.

// proxyDelay is the longest time between the proxy's read of a job and its write. The job may end in between.
const proxyDelay = 1500 * time.Millisecond

// shortRunTime is how long a user waits for a job's end.
const shortRunTime = 6 * time.Second

func (sim *simulation) useProxy() {
	d := sim.proxyDice
	j := oneOf(d, sim.jobs[max(0, len(sim.jobs)-oneOf(d, 1, 3, 6)):]...)
	array := j.independent && !j.service
	switch {
	case j.plain:
	case sim.features[promptReruns] && sim.soonEnds(j) && d.oneIn(2):
		sim.submitAtTheEnd(j)
	case d.oneIn(3) && sim.features[unchangedJobspecs]:
		sim.submitUnchanged(j)
	case !d.oneIn(6) || !sim.features[checkedWrites] || array || j.withdrawn():
	case j.inPlaceChanges > 0 && !j.rerunsNever:
		sim.registerChecked(j, changedInPlace, func() { j.inPlaceChanges-- })
	case j.groups[0].min == 0:
		sim.registerChecked(j, scaled, func() { j.groups[0].count = 1 + j.groups[0].count%3 })
	}
}

// submitUnchanged is "nomad job run" of the same jobspec. A job that waits or runs gets only an evaluation,
// and one that has ended is registered again.
func (sim *simulation) submitUnchanged(j *job) {
	stored, ended := sim.storedJob(j), sim.isSaidToHaveEnded(j)
	if !ended && goesOn(stored) {
		time.Sleep(sim.proxyDice.upTo(proxyDelay))
		if sim.evaluate(j) {
			return
		}
	}
	switch {
	case j.withdrawn() && (j.rerunsNever || !ended):
		// A controller that has missed the stop goes on with the same run, so nobody could say which run is meant.
	case !j.rerunsNever:
		sim.runAgain(j)
	case !ended && !j.userDid(time.Time{}, time.Now(), scaled):
		sim.submit(j, resubmitted)
	}
}

// runAgain submits a job that may have ended. The user may think better of it at once, while the last run's outcome is
// all that the controller has on record.
func (sim *simulation) runAgain(j *job) {
	// The proxy first stops a held job that the controller is about to stop.
	if stored := sim.storedJob(j); stored != nil && !*stored.Stop && sim.isSaidToHaveEnded(j) && slices.ContainsFunc(stored.Constraints, isHold) {
		stored.Stop = new(true)
		_, _, err := sim.user.API().Jobs().EnforceRegister(stored, *stored.JobModifyIndex, sim.asAuthor(j))
		require.NoError(sim, err)
	}
	sim.submit(j, askedToRunAgain)
	if sim.proxyDice.oneIn(2) && sim.features[retractions] {
		sim.withdraw(j, purged)
	}
}

// soonEnds reports whether a job is a gang whose commands have started, and are short.
func (sim *simulation) soonEnds(j *job) bool {
	return !j.endless() && !j.independent && !j.withdrawn() && j.maxRunTime <= shortRunTime &&
		slices.ContainsFunc(sim.nomad.History(), func(m nomadtest.Member) bool { return m.Env[envJob] == j.id && commandRuns(m, time.Now()) })
}

// submitAtTheEnd submits the same jobspec just as Nomad finds the job dead, and before the controller has recorded that.
// The proxy has read the job either a moment before, or a moment after.
func (sim *simulation) submitAtTheEnd(j *job) {
	for began := time.Now(); goesOn(sim.storedJob(j)); {
		if time.Since(began) > shortRunTime {
			return
		}
		time.Sleep(time.Until(time.Now().Truncate(nomadtest.Tick).Add(nomadtest.Tick + time.Millisecond)))
	}
	if j.rerunsNever || sim.proxyDice.oneIn(3) {
		sim.evaluate(j)
	} else {
		sim.runAgain(j)
	}
}

// evaluate reports whether Nomad still had the job.
func (sim *simulation) evaluate(j *job) bool {
	var answer api.JobRegisterResponse
	_, err := sim.user.API().Raw().Write("/v1/job/"+url.PathEscape(j.id)+"/evaluate", api.JobEvaluateRequest{JobID: j.id}, &answer, nil)
	if nomad.HTTPStatus(err) == http.StatusNotFound {
		return false
	}
	require.NoError(sim, err)
	sim.recordAction(j, evaluated)
	sim.follow(j, answer.EvalCreateIndex, false)
	return true
}

// registerChecked is a scale or a revert. It registers the held form with a change, unless the stored job has changed
// since it was read.
func (sim *simulation) registerChecked(j *job, kind actionKind, change func()) {
	stored := sim.storedJob(j)
	if !goesOn(stored) {
		return
	}
	time.Sleep(sim.proxyDice.upTo(proxyDelay))
	count, inPlaceChanges := j.groups[0].count, j.inPlaceChanges
	change()
	answer, _, err := sim.user.API().Jobs().EnforceRegister(j.spec(), *stored.JobModifyIndex, sim.asAuthor(j))
	if err != nil {
		require.ErrorContains(sim, err, api.RegisterEnforceIndexErrPrefix)
		j.groups[0].count, j.inPlaceChanges = count, inPlaceChanges
		return
	}
	sim.recordAction(j, kind)
	sim.follow(j, answer.EvalCreateIndex, false)
}

// storedJob returns nil if Nomad has no such job.
func (sim *simulation) storedJob(j *job) *api.Job {
	stored, _, err := sim.user.API().Jobs().Info(j.id, nil)
	if nomad.HTTPStatus(err) != http.StatusNotFound {
		require.NoError(sim, err)
	}
	return stored
}

func isHold(c *api.Constraint) bool { return c.LTarget == jobspec.HoldAttribute }

func goesOn(stored *api.Job) bool { return stored != nil && !*stored.Stop && *stored.Status != "dead" }

// isSaidToHaveEnded reports whether a controller has seen the user's last request, and says that the run has ended.
func (sim *simulation) isSaidToHaveEnded(j *job) bool {
	leader := sim.leader.Load()
	if len(j.requests) == 0 || leader == nil {
		return false
	}
	// The user doesn't wait for a controller that is catching up.
	ctx, cancel := context.WithTimeout(sim.Context(), 0)
	defer cancel()
	published, err := leader.State(ctx)
	if err != nil {
		return false
	}
	p := query.Progress(published, j.key(), j.lastRequest().index)
	return p.Seen && (p.State == report.Succeeded || p.State == report.Failed || p.State == report.Cancelled)
}
