package loop_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file plays the device plugins, which count each task's use of its GPU, and checks what the queues do about it.

const (
	idleGPUs feature = "idle-gpus"

	idleAfter, idleGrace = 6 * time.Second, 3 * time.Second
	// idleDice is the stream of this feature's dice.
	idleDice = 0x1d1e
)

// habit is how a job's members use their GPUs.
type habit int

const (
	allIdle habit = iota
	allBusy
	// inBursts is busy for one second in every four.
	inBursts
	// With these two the other members are idle.
	firstBusy
	firstUnmeasured
)

// idleDiceAbout returns the same dice for a subject at any time.
func (sim *simulation) idleDiceAbout(subject string) *dice {
	hash := fnv.New64a()
	fmt.Fprint(hash, sim.faults.seed, " ", subject)
	return newDice(hash.Sum64(), idleDice)
}

func (sim *simulation) idlePolicy() *sched.IdlePolicy {
	d := sim.idleDiceAbout("policy")
	return &sched.IdlePolicy{
		Below: 5, After: idleAfter.Seconds(), Grace: idleGrace.Seconds(), MaxRequeues: 1 + d.intN(2),
		Action: oneOf(d, sched.IdleRequeue, sched.IdleRequeue, sched.IdleStop), OnlyWhileOthersWait: d.oneIn(2), Services: d.oneIn(3),
	}
}

// configureIdleGPUs gives every queue the seed's idle policy.
func (sim *simulation) configureIdleGPUs(cfg *config.Config) {
	if !sim.features[idleGPUs] {
		return
	}
	if len(cfg.Sched.Queues) == 0 {
		cfg.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1}}
	}
	for i := range cfg.Sched.Queues {
		cfg.Sched.Queues[i].Idle = sim.idlePolicy()
	}
}

func (sim *simulation) habitOf(m nomadtest.Member) habit {
	h := oneOf(sim.idleDiceAbout("job "+m.Env[envJob]), allIdle, allIdle, allIdle, allBusy, inBursts, firstBusy, firstUnmeasured)
	if h >= firstBusy && (m.Number > 0 || m.Group != "a") {
		return allIdle
	}
	return h
}

// pluginHangs reports whether a node's stats stay the same for the whole run.
func (sim *simulation) pluginHangs(node string) bool {
	return sim.idleDiceAbout("plugin " + node).oneIn(6)
}

// measureGPUs counts the use of every GPU, and has the leader read the totals once a second, as the agent does.
func (sim *simulation) measureGPUs(ctx context.Context) {
	var tracker gpuuse.Tracker
	var trackedFor *term
	totals := map[string]gpuuse.Reading{}
	for second := 0; sim.features[idleGPUs] && ctx.Err() == nil; second++ {
		time.Sleep(time.Second)
		sim.faults.about("measure").takeOwnMoment()
		readings := sim.countUse(totals, second)
		_ = sim.withLeader(func(ctx context.Context, leader *term) error { // A controller that doesn't answer gets no samples.
			published, err := leader.State(ctx)
			if err != nil {
				return err
			}
			if leader != trackedFor {
				tracker, trackedFor = gpuuse.Tracker{}, leader
			}
			held, _ := query.BookedShares(published)
			return leader.SetGPUUse(ctx, tracker.Update(time.Now(), held, readings), time.Second)
		})
	}
}

// countUse adds a second to the totals of the GPUs that are held, and returns those of the nodes that answer.
func (sim *simulation) countUse(totals map[string]gpuuse.Reading, second int) map[string]gpuuse.Reading {
	readings := map[string]gpuuse.Reading{}
	for _, m := range sim.nomad.History() {
		if !holdsGPUs(m, time.Now()) {
			continue
		}
		gpu, task := m.Shares[0].GPU, names.TaskKey(m.Alloc, "t")
		r := gpuuse.Reading{Series: "first", Measured: float64(second), Busy: map[string]float64{}, OnlyListed: true}
		maps.Copy(r.Busy, totals[gpu].Busy)
		switch h := sim.habitOf(m); {
		case h == firstUnmeasured:
		case commandRuns(m, time.Now()) && (h == allBusy || h == firstBusy || h == inBursts && second%4 == 0):
			r.Busy[task]++
		default:
			r.Busy[task] += 0
		}
		if sim.pluginHangs(m.Node) {
			r.Measured = 0
		}
		totals[gpu] = r
		if silent := sim.idleDiceAbout(fmt.Sprint("answer ", m.Node, second/2)).oneIn(10); !silent {
			readings[gpu] = r
		}
	}
	return readings
}

// wasIdle reports whether an attempt had really been idle, and measured, for long enough to be stopped at a time.
func (a *audit) wasIdle(att *attempt, at time.Time) bool {
	if !a.features[idleGPUs] || att.job.plain || att.job.service && !a.idlePolicy().Services {
		return false
	}
	// Each end of a sample is up to a second off.
	since := at.Add(-idleAfter - idleGrace + 2*time.Second)
	return happenedBy(att.placedAt(), at.Add(-idleAfter-idleGrace)) && happenedBy(att.startedAt(), at) && !att.anyMember(func(m nomadtest.Member) bool {
		gone := happenedBy(lastCommand(m).Ended, since) || happenedBy(m.Dismissed, since) || m.Placed.After(at.Add(-maxLag)) && addedByGrowth(m)
		return !gone && (a.habitOf(m) != allIdle || a.pluginHangs(m.Node))
	})
}

// mayHaveEndedAsIdle reports whether the queue may have ended the run with an attempt, which is the so-manyth of its job.
func (a *audit) mayHaveEndedAsIdle(att *attempt) bool {
	policy := a.idlePolicy()
	if !a.features[idleGPUs] || policy.Action == sched.IdleRequeue && slices.Index(a.attemptsOf(att.job), att) < policy.MaxRequeues {
		return false
	}
	return att.anyMember(func(m nomadtest.Member) bool {
		end := earliest(m.Dismissed, m.Released.Add(maxLag))
		return a.wasIdle(att, end) || a.wasIdle(att, m.Dismissed)
	})
}

// checkIdleGPUs: a job is called idle only if it is, one that is idle is soon called so, and none is requeued for it
// more often than its queue allows. checkInterruptions and checkOutcome hold the stops to wasIdle.
func (a *audit) checkIdleGPUs(j *job) {
	if !a.features[idleGPUs] || j.independent {
		return
	}
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job == nil {
			continue
		}
		requeues := len(slices.DeleteFunc(slices.Clone(job.Attempts), func(att report.Attempt) bool { return !strings.HasPrefix(att.Reason, "requeued as idle") }))
		if requeues > a.idlePolicy().MaxRequeues && len(j.actions) == 1 {
			a.reportBrokenPromise(7, j, "has been requeued as idle %d times at %s", requeues, s.at)
			return
		}
		if !job.IdleSince.IsZero() && a.anyShownMember(job, func(m nomadtest.Member) bool {
			return commandRuns(m, s.at) && commandRuns(m, s.at.Add(-idleAfter)) && (a.habitOf(m) != allIdle || a.pluginHangs(m.Node))
		}) {
			a.reportBrokenPromise(5, j, "is called idle at %s, though a member is busy or has no samples", s.at)
			return
		}
	}
	if s := a.trueForLongerThan(idleAfter+2*maxLag, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && job.State == report.Running && job.IdleSince.IsZero() && job.Reason == "" && len(job.Warnings) == 0 && !j.grows &&
			!a.anyShownMember(job, func(m nomadtest.Member) bool {
				return a.habitOf(m) != allIdle || a.pluginHangs(m.Node) || !commandRuns(m, s.at) || !holdsGPUs(m, s.at)
			})
	}); s != nil {
		a.reportBrokenPromise(5, j, "has long been idle at %s, and its owner isn't told", s.at)
	}
}

func (a *audit) anyShownMember(job *report.Job, wanted func(nomadtest.Member) bool) bool {
	return slices.ContainsFunc(job.Members, func(shown report.Member) bool {
		return slices.ContainsFunc(a.members, func(m nomadtest.Member) bool { return m.Alloc == shown.AllocID && wanted(m) })
	})
}
