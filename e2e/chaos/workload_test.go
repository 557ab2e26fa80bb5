//go:build chaos

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"caravan/e2e/chaos/audit"
	"caravan/e2e/harness"
)

// backlog is how many gangs are kept waiting.
const backlog = 20

func (r *trial) submitAll(t *testing.T, _ *harness.Cluster) {
	random := rand.New(rand.NewPCG(*seed, 0))
	var submitted []spec
	for i := range *gangCount {
		r.awaitStarts(t, i-backlog)
		jobs := []spec{withFeatures(random, plainGang(random, fmt.Sprint(i)), submitted[max(0, len(submitted)-2*backlog):])}
		if i%4 == 0 {
			jobs = append(jobs, randomOrdinary(random, fmt.Sprint(i)))
		}
		for _, job := range jobs {
			r.submit(t, job)
		}
		submitted = append(submitted, jobs...)
	}
}

// awaitStarts waits until so many gangs have started, or have ended without a start.
func (r *trial) awaitStarts(t *testing.T, gangs int) {
	r.await(t, fmt.Sprint(gangs, " gangs to have started"), func(e audit.Evidence) bool {
		started := map[string]bool{}
		for _, run := range e.Runs {
			if isGang(run.Job) {
				started[audit.Submitted(run.Job)] = true
			}
		}
		for id := range e.Reports {
			if hasEnded(e, id) {
				started[id] = true
			}
		}
		return len(started) >= gangs
	})
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func plainGang(random *rand.Rand, name string) spec {
	of := func(count, milli int) group { return group{count: count, milli: milli} }
	return newGang(name, 1+random.IntN(4), pick(random, [][]group{
		{of(1, 300)}, {of(1, 1000)}, {of(2, 250)}, {of(2, 500)}, {of(2, 1000)}, {of(3, 300)}, {of(3, 1000)}, {of(5, 1000)},
		{of(1, 200), of(2, 1000)}, {of(2, 400), of(2, 600)},
	}...)...)
}

// withFeatures gives a gang each feature by a chance of its own, so that they meet in all
// combinations. It may come to depend on one of the earlier jobs.
func withFeatures(random *rand.Rand, s spec, earlier []spec) spec {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s.priority, s.checkpoints, s.prepares, s.stopsWithZero = pick(random, 40, 50, 50, 60), oneIn(3), oneIn(6), oneIn(3)
	if s.independent = s.members() > 1 && oneIn(6); !s.independent {
		s.firstDecides = len(s.groups) > 1 && oneIn(2)
		if last := &s.groups[len(s.groups)-1]; last.count > 1 && oneIn(3) {
			last.min, s.grows = last.count/2, oneIn(2)
		}
	}
	if oneIn(6) {
		s.crashes = pick(random, "once", "always")
	}
	if s.crashes == "always" {
		s.want = audit.Failed
	}
	if len(earlier) == 0 || !oneIn(5) {
		return s
	}
	// A fault may fail a job without the hold, so nothing can be foretold of its outcome.
	first := pick(random, earlier...)
	if s.after.Job = first.id; first.held {
		s.after.On = pick(random, audit.Succeeded, audit.Succeeded, audit.Failed, "")
	}
	if s.after.On != "" && s.after.On != first.want {
		s.want = audit.Cancelled
	}
	return s
}

func randomOrdinary(random *rand.Rand, name string) spec {
	return spec{
		id: "ordinary-" + name, groups: []group{{count: 1, milli: 250 << random.IntN(3)}}, seconds: 1 + random.IntN(4), revision: 1, priority: 50,
	}
}

// startServices submits a gang service and an independent one, which run through all the faults.
func (r *trial) startServices(t *testing.T) {
	for name, independent := range map[string]bool{"service": false, "replicas": true} {
		service := newGang(name, forever, group{count: 3, milli: 400})
		service.service, service.independent, service.prepares, service.stopsWithZero = true, independent, !independent, true
		service.priority, service.want = 60, audit.Cancelled
		r.services[independent] = &service
		r.submit(t, service)
	}
}

func (r *trial) stopServices(t *testing.T) {
	for _, service := range r.services {
		r.awaitWorking(t, *service, service.members())
		r.stop(t, service.id, false)
	}
}

// awaitWorking waits until so many commands of a job's revision run, in allocations that are to stay.
func (r *trial) awaitWorking(t *testing.T, s spec, members int) {
	r.await(t, fmt.Sprintf("%d members of %s to work at revision %d", members, s.id, s.revision), func(e audit.Evidence) bool {
		return len(slices.DeleteFunc(e.Runs, func(run audit.Run) bool {
			return audit.Submitted(run.Job) != s.id || run.Revision != s.revision || run.End != "" || e.Allocs[run.Alloc].Left != 0
		})) == members
	})
}

func (r *trial) awaitStart(t *testing.T, s spec) {
	r.await(t, s.id+" to start", func(e audit.Evidence) bool {
		return slices.ContainsFunc(e.Runs, func(run audit.Run) bool { return audit.Submitted(run.Job) == s.id })
	})
}

func (r *trial) awaitEnd(t *testing.T, s spec) {
	r.await(t, s.id+" to end", func(e audit.Evidence) bool { return hasEnded(e, s.id) })
}

func hasEnded(e audit.Evidence, id string) bool {
	reports := e.Reports[id]
	return len(reports) > 0 && reports[len(reports)-1].State.Ended()
}
