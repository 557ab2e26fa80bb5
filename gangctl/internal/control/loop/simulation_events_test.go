package loop_test

import (
	"context"
	"errors"
	"net/http"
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

// verb is something that a user does with a job.
type verb string

const (
	// submitted is a new revision, and repeated the same jobspec again.
	submitted verb = "submitted"
	repeated  verb = "repeated"
	// touched is a change that needs no restart, and adjusted one by "gangctl update".
	touched   verb = "touched"
	adjusted  verb = "adjusted"
	scaled    verb = "scaled"
	restarted verb = "restarted"
	stopped   verb = "stopped"
	purged    verb = "purged"
)

// act is what a user did, and what the job was like afterwards.
type act struct {
	at       time.Time
	verb     verb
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
	last := j.acts[len(j.acts)-1].verb
	return last == stopped || last == purged
}

// did reports whether the user did one of some things within a time.
func (j *job) did(from, to time.Time, verbs ...verb) bool {
	return slices.ContainsFunc(j.acts, func(a act) bool { return slices.Contains(verbs, a.verb) && !a.at.Before(from) && !a.at.After(to) })
}

func (w *world) note(j *job, v verb) *act {
	w.log.Info("USER: "+string(v), "job", j.id, "revision", j.revision)
	j.acts = append(j.acts, act{time.Now(), v, j.revision, slices.Clone(j.groups), j.priority, j.walltime})
	return &j.acts[len(j.acts)-1]
}

// stir submits jobs, and disturbs them and the cluster.
func (w *world) stir() {
	for step := range 64 {
		time.Sleep(w.choices.upTo(3 * time.Second))
		if step%4 == 0 {
			j := w.newJob(len(w.jobs))
			w.mutex.Lock()
			w.jobs = append(w.jobs, j)
			w.mutex.Unlock()
			w.submit(j, submitted)
			continue
		}
		// The latest jobs are the likeliest to be under way.
		w.disturbJob(oneOf(w.choices, w.jobs[max(0, len(w.jobs)-oneOf(w.choices, 2, 5, 20)):]...))
		w.disturbCluster()
	}
}

func (w *world) submit(j *job, v verb) {
	w.note(j, v)
	_, _, err := w.user.API().Jobs().Register(j.spec(), nil)
	require.NoError(w, err)
}

// revise submits a version whose commands differ, and which may lack a group.
func (w *world) revise(j *job) {
	j.revision++
	if w.choices.oneIn(2) && !j.inOrder && (j.success == "" || j.success == "a") {
		j.groups = j.groups[:1]
	}
	w.submit(j, submitted)
}

func (w *world) stop(j *job) {
	w.note(j, stopped)
	require.NoError(w, w.user.Stop(w.Context(), j.key(), false))
}

func (w *world) disturbJob(j *job) {
	array := j.independent && !j.service
	switch {
	case j.unheld:
	case j.withdrawn():
		if w.choices.oneIn(2) {
			w.revise(j)
		}
	case w.sometimes(purges, 8):
		w.purge(j)
	case w.sometimes(stops, 14):
		w.stop(j)
	case w.sometimes(updates, 8):
		w.revise(j)
	case w.sometimes(updatesInPlace, 6) && !array:
		j.touches++
		w.submit(j, touched)
	case w.sometimes(scaling, 8) && !array && j.groups[0].min == 0:
		w.scale(j)
	case w.sometimes(requestedRestarts, 5):
		w.restart(j)
	case w.sometimes(gangctlUpdates, 5):
		w.adjust(j)
	case w.sometimes(resubmissions, 3) && (j.service || j.rerunsNever && !j.did(time.Time{}, time.Now(), scaled)):
		w.submit(j, repeated)
	}
}

// purge mostly submits the job again at once. Otherwise a job that depends on it may never learn of it.
func (w *world) purge(j *job) {
	w.note(j, purged)
	require.NoError(w, w.user.Stop(w.Context(), j.key(), true))
	if !w.choices.oneIn(4) {
		time.Sleep(w.choices.upTo(time.Second))
		w.revise(j)
	}
}

func (w *world) scale(j *job) {
	count := 1 + (j.groups[0].count+w.choices.intN(2))%3
	// Nomad may have collected the job.
	if _, _, err := w.user.API().Jobs().Scale(j.id, "a", &count, "", false, nil, nil); nomad.HTTPStatus(err) != http.StatusNotFound {
		require.NoError(w, err)
		j.groups[0].count = count
		w.note(j, scaled)
	}
}

// restart asks Nomad to restart one of the job's commands, if one runs.
func (w *world) restart(j *job) {
	for _, m := range slices.Backward(w.nomad.History()) {
		if m.Env[envJob] == j.id && m.Released.IsZero() && w.user.API().Allocations().Restart(&api.Allocation{ID: m.Alloc}, "", nil) == nil {
			w.note(j, restarted)
			return
		}
	}
}

// adjust is "gangctl update". One that fails may have been stored all the same.
func (w *world) adjust(j *job) {
	update := oneOf(w.choices, report.Update{Priority: new(oneOf(w.choices, 30, 90))}, report.Update{Walltime: new(45 * time.Second)})
	if j.service && update.Walltime != nil {
		return
	}
	a := w.note(j, adjusted)
	if update.Priority != nil {
		a.priority = *update.Priority
	} else {
		a.walltime = *update.Walltime
	}
	err := w.withLeader(func(ctx context.Context, t *term) error { return t.Update(ctx, j.key(), update) })
	if errors.As(err, new(loop.Refusal)) {
		j.acts = j.acts[:len(j.acts)-1]
	}
}

func (w *world) disturbCluster() {
	node, length := w.choices.intN(nodes), 3*time.Second+w.choices.upTo(30*time.Second)
	for _, t := range w.troubles {
		if t.to.IsZero() && time.Since(t.from) > length {
			w.endTrouble(t)
		}
	}
	trouble := &nodeTrouble{period: period{from: time.Now()}, node: node, deadline: time.Now().Add(length)}
	switch {
	case w.sometimes(queues, 20):
		w.removeQueue()
	case w.sometimes(queues, 30):
		w.restoreQueue()
	case slices.ContainsFunc(w.troubles, func(t *nodeTrouble) bool { return t.node == node && t.to.IsZero() }):
	case w.sometimes(drains, 14):
		trouble.kind = drains
		w.nomad.Drain(node, length)
	case w.sometimes(crashedNodes, 20):
		trouble.kind = crashedNodes
		w.nomad.Crash(node)
	case w.sometimes(disconnections, 16):
		trouble.kind = disconnections
		w.nomad.Disconnect(node)
	}
	if trouble.kind != "" {
		w.log.Info("NODE: "+string(trouble.kind), "node", nomadtest.NodeID(node))
		w.troubles = append(w.troubles, trouble)
	}
}

func (w *world) endTrouble(t *nodeTrouble) {
	w.log.Info("NODE: back", "node", nomadtest.NodeID(t.node))
	t.to = time.Now()
	if t.kind == drains {
		w.nomad.EndDrain(t.node)
	} else {
		w.nomad.Reconnect(t.node)
	}
}

func (w *world) endTroubles() {
	for _, t := range w.troubles {
		if t.to.IsZero() {
			w.endTrouble(t)
		}
	}
}

func (w *world) queueIsRemoved() bool {
	return len(w.queueRemovals) > 0 && w.queueRemovals[len(w.queueRemovals)-1].to.IsZero()
}

func (w *world) removeQueue() {
	if !w.queueIsRemoved() {
		w.queueRemovals = append(w.queueRemovals, &period{from: time.Now()})
		w.reload(false)
	}
}

func (w *world) restoreQueue() {
	if w.queueIsRemoved() {
		w.reload(true)
		w.queueRemovals[len(w.queueRemovals)-1].to = time.Now()
	}
}

// reload changes the config, and waits until a controller has it.
func (w *world) reload(withSpareQueue bool) {
	w.log.Info("OPERATOR: reloaded", "with_spare_queue", withSpareQueue)
	w.config.Store(w.newConfig(withSpareQueue))
	for {
		err := w.withLeader(func(ctx context.Context, t *term) error { return t.Reconfigure(ctx, w.config.Load()) })
		if !errors.Is(err, context.DeadlineExceeded) {
			require.NoError(w, err)
			return
		}
	}
}

// collectOften runs Nomad's garbage collection at any moment, and in some simulations all the time.
func (w *world) collectOften(ctx context.Context) {
	interval := oneOf(w.luck, time.Second, time.Second, 15*time.Second)
	for w.features[collection] && ctx.Err() == nil {
		time.Sleep(w.luck.upTo(interval))
		w.nomad.Collect()
	}
}
