package loop_test

import (
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/sched"
)

// This file has the limits on users, fair share between them, and the queues' default walltime.

const (
	userLimits      feature = "user-limits"
	userFairShare   feature = "user-fair-share"
	defaultWalltime feature = "default-walltime"
)

const (
	// mostGPUsOfUser is what the largest gang needs.
	mostGPUsOfUser, mostJobsOfUser = 7, 3
	queueWalltime                  = 30 * time.Second
)

// configureLimits puts a queue above all others, whose policy holds for them.
func (sim *simulation) configureLimits(cfg *config.Config) {
	if !sim.features[userLimits] && !sim.features[userFairShare] && !sim.features[defaultWalltime] {
		return
	}
	all := sched.Queue{Name: "all", Weight: 1}
	all.UserFairShare, all.DefaultWalltime = sim.features[userFairShare], sim.defaultWalltime().Seconds()
	if sim.features[userLimits] {
		all.EachUser = sched.UserLimits{GPUs: new(float64(mostGPUsOfUser)), Running: new(mostJobsOfUser), Waiting: new(4)}
	}
	if len(cfg.Sched.Queues) == 0 {
		cfg.Sched.Queues = []sched.Queue{{Name: sched.DefaultQueue, Weight: 1}}
	}
	for i := range cfg.Sched.Queues {
		if q := &cfg.Sched.Queues[i]; q.Parent == "" {
			q.Parent = all.Name
		}
	}
	cfg.Sched.Queues = slices.Insert(cfg.Sched.Queues, 0, all)
}

func (sim *simulation) defaultWalltime() time.Duration {
	if sim.features[defaultWalltime] {
		return queueWalltime
	}
	return 0
}

// pickLimitOptions leaves some batch jobs to be ended by their queue's walltime. checkNotLost then fails without it.
func (sim *simulation) pickLimitOptions(j *job) {
	if j.walltime == 0 {
		j.queueWalltime = sim.defaultWalltime()
	}
	if j.queueWalltime > 0 && sim.faults.about("endless "+j.id).oneIn(4) {
		j.neverExits = true
	}
}

// checkUserLimits: no command starts that takes its owner past a limit, counting what the other commands have.
func (a *audit) checkUserLimits(att *attempt) {
	if !a.features[userLimits] {
		return
	}
	for _, m := range att.members {
		if len(m.Commands) == 0 {
			continue
		}
		at, milli, jobs := m.Commands[0].Started, 0, map[string]bool{}
		for _, other := range a.members {
			counts := other.Token != "" && holdsGPUs(other, at) && commandRuns(other, at) && !a.hadNoQueue(other, m.Placed.Add(-maxLag), at)
			if counts && a.ownerOfMember(other) == a.ownerOfMember(m) {
				milli += other.Shares[0].Milli
				jobs[other.Job] = true
			}
		}
		if milli > 1000*mostGPUsOfUser || len(jobs) > mostJobsOfUser {
			a.reportBrokenPromise(8, att.job, "started a command at %s, with which its owner had %d milli in the jobs %v", at, milli, jobs)
			return
		}
	}
}

// hadNoQueue reports whether a reload had removed a member's queue at some time, and so taken it out from under all limits.
func (a *audit) hadNoQueue(m nomadtest.Member, from, to time.Time) bool {
	return a.traitsOf(m).queue == spareQueue && slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) })
}

// ownerOfMember returns the user who submitted a member's revision, or "" where jobs have no owners.
func (a *audit) ownerOfMember(m nomadtest.Member) string {
	if !a.features[owners] {
		return ""
	}
	revision, _ := strconv.Atoi(m.Env[envRevision]) // The simulation has set it.
	return ownerOf(a.jobs[slices.IndexFunc(a.jobs, func(j *job) bool { return j.id == m.Env[envJob] })].authors[revision])
}
