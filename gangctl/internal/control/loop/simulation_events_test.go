package loop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// actionKind is something that a user does with a job.
type actionKind string

const (
	// submitted is a new revision, and resubmitted is the same jobspec again.
	submitted   actionKind = "submitted"
	resubmitted actionKind = "repeated"
	// evaluated is the same jobspec through the proxy while the job waits or runs, and askedToRunAgain once it may have ended.
	evaluated       actionKind = "evaluated"
	askedToRunAgain actionKind = "asked to run again"
	// changedInPlace is a change that needs no restart, and updatedByGangctl is one by "gangctl update".
	changedInPlace   actionKind = "touched"
	updatedByGangctl actionKind = "adjusted"
	scaled           actionKind = "scaled"
	restarted        actionKind = "restarted"
	stopped          actionKind = "stopped"
	purged           actionKind = "purged"
)

// userAction is what a user did, and what the job was like afterwards.
type userAction struct {
	at       time.Time
	kind     actionKind
	revision int
	groups   []group
	priority int
	walltime time.Duration
}

// period is a stretch of time. It has no end while it lasts.
type period struct{ from, to time.Time }

func (p period) overlaps(from, to time.Time) bool {
	return !p.from.After(to) && (p.to.IsZero() || !p.to.Before(from))
}

// nodeTrouble is a drain, a crash or a disconnection.
type nodeTrouble struct {
	period
	kind     feature
	node     int
	deadline time.Time
}

func (j *job) key() jobspec.Key { return jobspec.Key{Namespace: api.DefaultNamespace, ID: j.id} }

// withdrawn reports whether the user has stopped or purged the job, and left it at that.
func (j *job) withdrawn() bool {
	last := j.actions[len(j.actions)-1].kind
	return last == stopped || last == purged
}

// userDid reports whether the user did an action of one of the kinds between from and to.
func (j *job) userDid(from, to time.Time, kinds ...actionKind) bool {
	return slices.ContainsFunc(j.actions, func(action userAction) bool {
		return slices.Contains(kinds, action.kind) && !action.at.Before(from) && !action.at.After(to)
	})
}

func (sim *simulation) recordAction(j *job, kind actionKind) *userAction {
	sim.log.Info("USER: "+string(kind), "job", j.id, "revision", j.revision)
	j.actions = append(j.actions, userAction{time.Now(), kind, j.revision, slices.Clone(j.groups), j.priority, j.walltime})
	return &j.actions[len(j.actions)-1]
}

// runUsersAndOperators submits jobs, and disturbs them and the cluster.
func (sim *simulation) runUsersAndOperators() {
	for step := range 64 {
		time.Sleep(sim.userDice.upTo(3 * time.Second))
		if step%4 == 0 {
			j := sim.newJob(len(sim.jobs))
			sim.mutex.Lock()
			sim.jobs = append(sim.jobs, j)
			sim.mutex.Unlock()
			sim.submit(j, submitted)
			continue
		}
		// The latest jobs are the likeliest to be under way.
		sim.disturbJob(oneOf(sim.userDice, sim.jobs[max(0, len(sim.jobs)-oneOf(sim.userDice, 2, 5, 20)):]...))
		sim.disturbCluster()
		sim.useProxy()
		sim.askController()
		sim.askAboutTasks()
		sim.reserveNowAndThen()
	}
}

func (sim *simulation) submit(j *job, kind actionKind) {
	options := sim.asAuthor(j)
	afterEnd := sim.isSaidToHaveEnded(j)
	sim.recordAction(j, kind)
	answer, _, err := sim.user.API().Jobs().Register(j.spec(), options)
	require.NoError(sim, err)
	sim.follow(j, answer.EvalCreateIndex, afterEnd)
}

// submitNewRevision submits a version whose commands differ, and which may lack a group.
func (sim *simulation) submitNewRevision(j *job) {
	j.revision++
	if sim.userDice.oneIn(2) && !j.inOrder && (j.successGroup == "" || j.successGroup == "a") {
		j.groups = j.groups[:1]
	}
	sim.submit(j, submitted)
}

// withdraw stops or purges a job.
func (sim *simulation) withdraw(j *job, kind actionKind) {
	sim.recordAction(j, kind)
	var answer api.JobDeregisterResponse
	_, err := sim.user.API().Raw().Delete(fmt.Sprintf("/v1/job/%s?purge=%t", url.PathEscape(j.id), kind == purged), &answer, nil)
	require.NoError(sim, err)
	sim.follow(j, answer.EvalCreateIndex, false)
}

func (sim *simulation) disturbJob(j *job) {
	array := j.independent && !j.service
	switch {
	case j.plain:
	case j.withdrawn():
		if sim.userDice.oneIn(2) {
			sim.submitNewRevision(j)
		}
	case sim.features[beginTimes] && sim.faults.about("changing the begin of "+j.id).oneIn(3):
		sim.changeBegin(j)
	case sim.sometimes(purges, 8):
		sim.purge(j)
	case sim.sometimes(stops, 14):
		sim.withdraw(j, stopped)
	case sim.sometimes(updates, 8):
		sim.submitNewRevision(j)
	case sim.sometimes(updatesInPlace, 6) && !array:
		j.inPlaceChanges++
		sim.submit(j, changedInPlace)
	case sim.sometimes(scaling, 8) && !array && j.groups[0].min == 0:
		sim.scale(j)
	case sim.sometimes(requestedRestarts, 5):
		sim.restart(j)
	case sim.sometimes(gangctlUpdates, 5):
		sim.gangctlUpdate(j)
	case sim.sometimes(resubmissions, 3) && (j.service || j.rerunsNever && !j.userDid(time.Time{}, time.Now(), scaled)) && !sim.hasCancelledTasks(j):
		sim.submit(j, resubmitted)
	}
}

// purge mostly submits the job again at once. Otherwise a job that depends on it may never learn of it.
func (sim *simulation) purge(j *job) {
	sim.withdraw(j, purged)
	if !sim.userDice.oneIn(4) {
		time.Sleep(sim.userDice.upTo(time.Second))
		sim.submitNewRevision(j)
	}
}

func (sim *simulation) scale(j *job) {
	count := 1 + (j.groups[0].count+sim.userDice.intN(2))%3
	// Nomad may have collected the job.
	if answer, _, err := sim.user.API().Jobs().Scale(j.id, "a", &count, "", false, nil, nil); nomad.HTTPStatus(err) != http.StatusNotFound {
		require.NoError(sim, err)
		j.groups[0].count = count
		sim.recordAction(j, scaled)
		sim.follow(j, answer.JobModifyIndex, false)
	}
}

// restart asks Nomad to restart one of the job's commands, if one runs.
func (sim *simulation) restart(j *job) {
	for _, m := range slices.Backward(sim.nomad.History()) {
		if m.Env[envJob] == j.id && m.Released.IsZero() && sim.user.API().Allocations().Restart(&api.Allocation{ID: m.Alloc}, "", nil) == nil {
			sim.recordAction(j, restarted)
			return
		}
	}
}

// gangctlUpdate is "gangctl update". One that fails may have been stored all the same.
func (sim *simulation) gangctlUpdate(j *job) {
	update := oneOf(sim.userDice, report.Update{Priority: new(oneOf(sim.userDice, 30, 90))}, report.Update{Walltime: new(45 * time.Second)})
	if j.service && update.Walltime != nil {
		return
	}
	action := sim.recordAction(j, updatedByGangctl)
	if update.Priority != nil {
		action.priority = *update.Priority
	} else {
		action.walltime = *update.Walltime
	}
	err := sim.withLeader(func(ctx context.Context, leader *term) error { return leader.Update(ctx, j.key(), update, "") })
	if errors.As(err, new(loop.Refusal)) {
		j.actions = j.actions[:len(j.actions)-1]
	}
}

func (sim *simulation) disturbCluster() {
	node, length := sim.userDice.intN(nodes), 3*time.Second+sim.userDice.upTo(30*time.Second)
	for _, trouble := range sim.troubles {
		if trouble.to.IsZero() && time.Since(trouble.from) > length {
			sim.endTrouble(trouble)
		}
	}
	trouble := &nodeTrouble{period: period{from: time.Now()}, node: node, deadline: time.Now().Add(length)}
	switch {
	case sim.sometimes(queues, 20):
		sim.removeQueue()
	case sim.sometimes(queues, 30):
		sim.restoreQueue()
	case slices.ContainsFunc(sim.troubles, func(other *nodeTrouble) bool { return other.node == node && other.to.IsZero() }):
	case sim.sometimes(drains, 14):
		trouble.kind = drains
		sim.nomad.Drain(node, length)
	case sim.sometimes(crashedNodes, 20):
		trouble.kind = crashedNodes
		sim.nomad.Crash(node)
	case sim.sometimes(disconnections, 16):
		trouble.kind = disconnections
		sim.nomad.Disconnect(node)
	}
	if trouble.kind != "" {
		sim.log.Info("NODE: "+string(trouble.kind), "node", nomadtest.NodeID(node))
		sim.troubles = append(sim.troubles, trouble)
	}
}

func (sim *simulation) endTrouble(trouble *nodeTrouble) {
	sim.log.Info("NODE: back", "node", nomadtest.NodeID(trouble.node))
	trouble.to = time.Now()
	if trouble.kind == drains {
		sim.nomad.EndDrain(trouble.node)
	} else {
		sim.nomad.Reconnect(trouble.node)
	}
}

func (sim *simulation) endTroubles() {
	for _, trouble := range sim.troubles {
		if trouble.to.IsZero() {
			sim.endTrouble(trouble)
		}
	}
}

func (sim *simulation) queueIsRemoved() bool {
	return len(sim.queueRemovals) > 0 && sim.queueRemovals[len(sim.queueRemovals)-1].to.IsZero()
}

func (sim *simulation) removeQueue() {
	if !sim.queueIsRemoved() {
		sim.queueRemovals = append(sim.queueRemovals, &period{from: time.Now()})
		sim.reload(false)
	}
}

func (sim *simulation) restoreQueue() {
	if sim.queueIsRemoved() {
		sim.reload(true)
		sim.queueRemovals[len(sim.queueRemovals)-1].to = time.Now()
	}
}

// reload changes the config, and waits until a controller has it.
func (sim *simulation) reload(withSpareQueue bool) {
	sim.log.Info("OPERATOR: reloaded", "with_spare_queue", withSpareQueue)
	sim.config.Store(sim.newConfig(withSpareQueue))
	for {
		err := sim.withLeader(func(ctx context.Context, leader *term) error { return leader.Reconfigure(ctx, sim.config.Load()) })
		if !errors.Is(err, context.DeadlineExceeded) {
			require.NoError(sim, err)
			return
		}
	}
}

// collectOften runs Nomad's garbage collection at any moment, and in some simulations all the time.
func (sim *simulation) collectOften(ctx context.Context) {
	d := sim.faults.about("collection")
	interval := oneOf(d, time.Second, time.Second, 15*time.Second)
	for sim.features[collection] && ctx.Err() == nil {
		time.Sleep(d.upTo(interval))
		sim.nomad.Collect()
	}
}
