package loop_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
)

// sample is what a controller told its users at one moment. It is a claim to be judged, never evidence.
type sample struct {
	at   time.Time
	term *term
	// caughtUp says that the controller had been given every event.
	caughtUp bool
	// jobs has those that it knew of, by ID.
	jobs map[string]*report.Job
	gpus []report.GPU
}

// watch takes a sample about once a second.
func (w *world) watch(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(time.Second)
		_ = w.withLeader(func(ctx context.Context, t *term) error { // A controller that doesn't answer claims nothing.
			published, err := t.State(ctx)
			if err == nil && t.alive.Err() == nil {
				w.takeSample(t, published)
			}
			return err
		})
	}
}

func (w *world) takeSample(t *term, published *state.State) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s := sample{at: time.Now(), term: t, caughtUp: t.wire.caughtUp.Load(), jobs: map[string]*report.Job{}}
	s.gpus = query.GPUs(published, func(string) bool { return true })
	for _, j := range w.jobs {
		if job := query.Job(published, j.key()); job != nil && !j.unheld {
			s.jobs[j.id] = job
		}
	}
	w.samples = append(w.samples, s)
}

// setFollowing notes the start or the end of an outage.
func (w *world) setFollowing(following bool) {
	w.log.Info("CONTROLLER", "follows_events", following)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	out := len(w.outages) > 0 && w.outages[len(w.outages)-1].to.IsZero()
	if following && out {
		w.outages[len(w.outages)-1].to = time.Now()
	} else if !following && !out {
		w.outages = append(w.outages, &period{from: time.Now()})
	}
}

// spoiledWrite is a write that the wire lost or delayed, or whose answer it lost.
type spoiledWrite struct {
	at   time.Time
	path string
	// job is the ID of the job that it registers, if any.
	job string
}

func (w *world) noteSpoiled(r *http.Request) {
	var request struct{ Job struct{ ID string } }
	if r.URL.Path == "/v1/jobs" {
		body, err := r.GetBody()
		assert.NoError(w, err)
		assert.NoError(w, json.NewDecoder(body).Decode(&request))
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.spoiled = append(w.spoiled, spoiledWrite{time.Now(), r.URL.Path, request.Job.ID})
}

// loggedReason is what a controller logged of a job. For a job that it preempts, it names the other.
type loggedReason struct {
	at          time.Time
	job, reason string
}

// Accept implements hclog.SinkAdapter.
func (w *world) Accept(_ string, _ hclog.Level, _ string, args ...any) {
	job, reason := slices.Index(args, any("job")), slices.Index(args, any("reason"))
	if job < 0 || reason < 0 {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.logged = append(w.logged, loggedReason{time.Now(), args[job+1].(string), args[reason+1].(string)})
}
