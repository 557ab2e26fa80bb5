// Package replay runs the controller's scheduler on a trace with arrivals and departures. Starting
// and stopping a gang take no time.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
	"caravan/internal/reserve"
	"caravan/internal/sched"
)

// NoWalltimes is the Options.WalltimeFactor that takes every job's walltime away.
const NoWalltimes = -1

// Options describe one run.
type Options struct {
	Nodes []trace.Node
	// Jobs are in the order of arrival.
	Jobs []trace.Job
	// Config names the policy. If it has no queues, those of the jobs are ignored.
	Config sched.Config
	// Mix is the expected workload. If it is nil the policy learns from the arrivals.
	Mix *placement.Workload
	// WalltimeFactor above 0 sets each job's walltime to that multiple of its duration. With 0 the
	// jobs keep their own.
	WalltimeFactor float64
	// LoseWork makes a preempted job start over. Otherwise it goes on from where it was.
	LoseWork bool
	// PreemptionCost is the seconds that a preempted job loses when it starts again. A move or a turn
	// costs Config.Moves.RestartCost.
	PreemptionCost float64
	// Reservations has the advance reservations, with their times as trace.Moment gives them.
	Reservations []reserve.Reservation
	// Until, unless 0, ends the run at that time of the trace.
	Until float64
	// Progress, unless nil, is called with the fraction of the run that is done.
	Progress func(done float64)
}

// job is a job of the trace with its state in this run.
type job struct {
	*trace.Job
	*Outcome
	gang sched.Gang
	// mayBeIdle says that it uses less than its queue asks for.
	mayBeIdle bool
	// secondsLeft is the work that remained at the latest start, on the job's fastest model. queuedAt is
	// when the latest wait began, and endsAt when the job will finish if it is running.
	secondsLeft, queuedAt, endsAt float64
	// restartLeft is the time from its latest or next start until it works, and speed how fast it then does.
	restartLeft, speed float64
	// walltimeUsed is what it had used of its own walltime before its moves.
	walltimeUsed float64
	// mayMoveByItself is whether the job may be moved while no other waits.
	mayMoveByItself bool
}

type run struct {
	Options
	scheduler *sched.Scheduler
	snapshot  sched.Snapshot
	meter     *meter
	// future has the jobs that have yet to arrive. present has the job of each gang of the snapshot, in its order.
	future, present []*job
	byID            map[string]*job
	// wakeAt is when the scheduler must decide again even if no job arrives or ends.
	wakeAt float64
	// decideAgain is whether carrying out the last decision has made another necessary.
	decideAgain bool
	reserved    reservations
}

// Run replays the jobs until all have ended or can never start.
func Run(ctx context.Context, options Options) (Result, error) {
	r, outcomes, err := prepare(options)
	if err != nil {
		return Result{}, err
	}
	total := float64(len(r.future))
	for now := r.nextEvent(); !math.IsInf(now, 1) && !r.onlyWeeksPass(now); now = r.nextEvent() {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		if r.Until > 0 && now > r.Until {
			r.advance(r.Until)
			break
		}
		r.advance(now)
		r.endFinishedJobs()
		r.enqueueArrivals()
		r.decide()
		if r.Progress != nil {
			r.Progress(1 - float64(len(r.future)+len(r.present))/total)
		}
	}
	for _, j := range r.present {
		if j.gang.Phase == sched.Active {
			r.releaseGPUs(j)
		}
	}
	return summarise(options, outcomes, r.meter), nil
}

func prepare(options Options) (*run, []Outcome, error) {
	if len(options.Jobs) == 0 || trace.Capacity(options.Nodes) == 0 {
		return nil, nil, errors.New("a replay needs jobs, and a cluster with GPUs")
	}
	config := options.Config
	if err := checkRounds(config); err != nil {
		return nil, nil, err
	}
	placer, err := placement.New(placement.Config{Policy: config.Policy, Seed: uint64(config.Seed), Workload: options.Mix, Fixed: options.Mix != nil, Prior: true})
	if err != nil {
		return nil, nil, err
	}
	r := &run{Options: options, byID: map[string]*job{}, wakeAt: math.Inf(1)}
	r.snapshot = sched.Snapshot{Now: options.Jobs[0].Arrival, Nodes: schedNodes(options.Nodes, config.Levels)}
	if r.scheduler, err = sched.NewWithPlacer(config, placer); err != nil {
		return nil, nil, err
	}
	if r.meter, err = newMeter(options.Nodes, options.Jobs); err != nil {
		return nil, nil, err
	}
	outcomes, gangs, fits := make([]Outcome, len(options.Jobs)), newTranslator(options), FitsEmptyCluster(options.Nodes)
	for i := range options.Jobs {
		j := &job{Job: &options.Jobs[i], Outcome: &outcomes[i], secondsLeft: options.Jobs[i].Duration}
		if j.gang, err = gangs.translate(i, j.Job); err != nil {
			return nil, nil, fmt.Errorf("job %q: %w", j.Name, err)
		}
		j.Submitted, j.mayMoveByItself = j.Arrival, len(j.Throughput) > 0 && config.MayMove(&j.gang)
		j.mayBeIdle = mayBeIdle(j, config)
		if fits(j.Job) && !r.refused(j) {
			r.future = append(r.future, j)
		}
	}
	return r, outcomes, r.bookReservations()
}

func (r *run) nextEvent() float64 {
	next := r.wakeAt
	if len(r.future) > 0 {
		next = min(next, r.future[0].Arrival)
	}
	for _, j := range r.present {
		if j.gang.Phase == sched.Active {
			next = min(next, j.endsAt)
		}
	}
	return next
}

func (r *run) advance(now float64) {
	if len(r.Config.Queues) > 0 {
		r.snapshot.Usage = r.Config.AdvanceUsage(&r.snapshot, now-r.snapshot.Now)
	}
	r.snapshot.Now = now
}

func (r *run) endFinishedJobs() {
	for _, j := range r.present {
		if j.gang.Phase == sched.Active && j.endsAt <= r.snapshot.Now {
			r.end(j, Finished)
		}
	}
	r.dropEnded()
}

func (r *run) enqueueArrivals() {
	for len(r.future) > 0 && r.future[0].Arrival <= r.snapshot.Now {
		j := r.future[0]
		r.future = r.future[1:]
		r.present = append(r.present, j)
		r.byID[j.gang.ID] = j
		r.snapshot.Gangs = append(r.snapshot.Gangs, &j.gang)
		r.enqueue(j)
		r.scheduler.Observe(&j.gang)
		r.noteProgress(j)
	}
}

// decide asks the scheduler again after each decision that stops a job, since a stop frees its room at once.
func (r *run) decide() {
	r.wakeAt = math.Inf(1)
	for r.showReservations() || slices.ContainsFunc(r.present, (*job).needsScheduler) {
		r.sampleUse()
		decision := r.scheduler.Decide(&r.snapshot)
		r.warnOfIdleness(decision.Idle)
		r.snapshot.Promised, r.snapshot.Reservations = decision.Promised, decision.Reservations
		r.snapshot.Rounds, r.decideAgain = decision.Rounds, len(decision.Stops) > 0
		r.wakeAt = cmp.Or(decision.Wake, math.Inf(1))
		for _, admission := range decision.Admissions {
			r.start(r.byID[admission.Gang], admission.Members)
		}
		for _, stop := range decision.Stops {
			r.stop(r.byID[stop.Gang], stop)
		}
		if !r.decideAgain {
			return
		}
		r.dropEnded()
		r.wakeAt = math.Inf(1)
	}
}

// needsScheduler is false for a job that runs, and will end by itself where it is.
func (j *job) needsScheduler() bool {
	return j.gang.Phase == sched.Waiting || j.mayMoveByItself || j.mayBeIdle || j.timesOut()
}

// timesOut reports whether a running job's walltime ends before its work does.
func (j *job) timesOut() bool {
	return j.gang.Walltime > 0 && j.gang.Started+j.gang.Walltime < j.endsAt
}
