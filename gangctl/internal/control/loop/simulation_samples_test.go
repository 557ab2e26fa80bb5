package loop_test

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/record"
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
	// owners has the owner of each member of a running attempt, by the ID of its allocation.
	owners map[string]string
	// progress has that of each job's last request, by ID.
	progress map[string]requestProgress
}

type requestProgress struct {
	request *request
	report.Progress
}

// sampleEverySecond takes a sample about once a second.
func (sim *simulation) sampleEverySecond(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(time.Second)
		sim.faults.about("sample").takeOwnMoment()
		_ = sim.withLeader(func(ctx context.Context, leader *term) error { // A controller that doesn't answer claims nothing.
			published, err := leader.State(ctx)
			if err == nil && leader.alive.Err() == nil {
				for _, job := range sim.takeSample(leader, published) {
					sim.log.Info("STATUS: "+string(job.State), "job", job.ID, "says", job.Reason)
				}
			}
			return err
		})
	}
}

// takeSample returns the reports whose state or reason is new.
func (sim *simulation) takeSample(leader *term, published *state.State) (changed []*report.Job) {
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	s := sample{at: time.Now(), term: leader, caughtUp: leader.connection.caughtUp.Load(), jobs: map[string]*report.Job{}}
	s.gpus = query.GPUs(published, func(string) bool { return true })
	s.owners = map[string]string{}
	for _, j := range published.Jobs {
		if sim.features[owners] && j.HasSpec() && j.Phase() == record.Running {
			for _, m := range j.Members() {
				if m.Alloc != nil {
					s.owners[m.Alloc.ID] = j.Owner().User
				}
			}
		}
	}
	s.progress = map[string]requestProgress{}
	for _, j := range sim.jobs {
		if len(j.requests) > 0 {
			s.progress[j.id] = requestProgress{j.lastRequest(), askAboutRequests(published, j)}
		}
		if job := query.Job(published, j.key()); job != nil && !j.plain {
			s.jobs[j.id] = job
			if last := sim.lastReport(j); last == nil || last.State != job.State || last.Reason != job.Reason {
				changed = append(changed, job)
			}
		}
	}
	sim.samples = append(sim.samples, s)
	return changed
}

// lastReport returns what the latest sample says of a job, or nil. The caller holds the mutex.
func (sim *simulation) lastReport(j *job) *report.Job {
	if len(sim.samples) == 0 {
		return nil
	}
	return sim.samples[len(sim.samples)-1].jobs[j.id]
}

// setFollowing notes the start or the end of an outage.
func (sim *simulation) setFollowing(following bool) {
	sim.log.Info("CONTROLLER", "follows_events", following)
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	out := len(sim.outages) > 0 && sim.outages[len(sim.outages)-1].to.IsZero()
	if following && out {
		sim.outages[len(sim.outages)-1].to = time.Now()
	} else if !following && !out {
		sim.outages = append(sim.outages, &period{from: time.Now()})
	}
}

// disruptedWrite is a write that the connection lost or delayed, or whose answer it lost.
type disruptedWrite struct {
	at   time.Time
	path string
	// job is the ID of the job that it registers, if any.
	job string
}

func (sim *simulation) noteDisruptedWrite(r *http.Request) {
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	sim.disruptedWrites = append(sim.disruptedWrites, disruptedWrite{time.Now(), r.URL.Path, registeredJob(r)})
}

// loggedReason is what a controller logged of a job. For a job that it preempts, it names the other.
type loggedReason struct {
	at          time.Time
	job, reason string
}

// Accept implements hclog.SinkAdapter.
func (sim *simulation) Accept(_ string, _ hclog.Level, _ string, args ...any) {
	job, reason := slices.Index(args, any("job")), slices.Index(args, any("reason"))
	if job < 0 || reason < 0 {
		return
	}
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	sim.logged = append(sim.logged, loggedReason{time.Now(), args[job+1].(string), args[reason+1].(string)})
}
