package loop_test

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// This file has the options that sbatch needs: begin times, paused starts, jobs that never requeue, and further
// dependencies. Only the seeds from firstSeedWithSlurm on have them. They also have the features of users and of policy.

const firstSeedWithSlurm = 1 << 23

const (
	beginTimes       feature = "begin"
	pausedStarts     feature = "paused-start"
	noRequeues       feature = "no-requeue"
	moreDependencies feature = "more-dependencies"

	afterStartKey     = "gang_after_start"
	afterNoSuccessKey = "gang_after_unsuccessful"
	afterSuccessKey   = "gang_after_success"
)

// slurmTraits are a job's options of this file.
type slurmTraits struct {
	// earlierBegin is the earliest time to which a user may have brought begin forward, or zero.
	begin, earlierBegin     time.Time
	startsPaused, noRequeue bool
	// postponed has the times for which updates of the begin time have kept the job waiting.
	postponed []period
	// afterDelay is that of gang_after_start. afterTask, if set, is the index of the one task that the job waits for.
	afterDelay time.Duration
	afterTask  string
	// orAfter, if set, is a job whose success is enough too.
	orAfter *job
}

func (sim *simulation) pickSlurmFeatures(seed uint64, without []string) {
	for _, f := range []feature{beginTimes, pausedStarts, noRequeues, moreDependencies} {
		if seed >= firstSeedWithSlurm && !sim.faults.about("feature "+string(f)).oneIn(4) && !slices.Contains(without, string(f)) {
			sim.features[f] = true
		}
	}
}

func (sim *simulation) pickSlurmOptions(j *job) {
	d := sim.faults.about("Slurm's options of " + j.id)
	if d.oneIn(4) && sim.features[beginTimes] {
		j.begin = time.Now().Add(d.upTo(time.Minute) - 10*time.Second).Truncate(time.Second)
	}
	if d.oneIn(5) && sim.features[pausedStarts] {
		j.startsPaused, j.wantsPause = true, true
	}
	if d.oneIn(2) && sim.features[noRequeues] && !j.service {
		j.noRequeue, j.maxRestarts, j.neverRetry = true, 0, false
	}
	ending := slices.DeleteFunc(slices.Clone(sim.jobs), (*job).endless)
	if !sim.features[moreDependencies] || j.after != nil || j.singleton || len(ending) == 0 || !d.oneIn(2) {
		return
	}
	j.after, j.afterKey = oneOf(d, ending[max(0, len(ending)-3):]...), oneOf(d, afterStartKey, afterStartKey, afterNoSuccessKey, afterSuccessKey)
	// Most jobs start so soon that nobody has to wait for it.
	for _, late := range ending {
		if j.afterKey == afterStartKey && (late.wantsPause || late.begin.After(time.Now())) {
			j.after = late
		}
	}
	if j.afterKey == afterStartKey && d.oneIn(3) {
		j.afterDelay = time.Minute
	}
	if j.after.independent && d.oneIn(2) {
		j.afterTask = strconv.Itoa(append(slices.Clone(j.after.indexes), 0)[0])
	}
	if j.afterKey != afterSuccessKey && d.oneIn(3) {
		j.orAfter = oneOf(d, ending...)
	}
}

// changeBegin is "scontrol update" with StartTime. One that fails may have been stored all the same.
func (sim *simulation) changeBegin(j *job) {
	begin := time.Now().Add(sim.faults.about("the begin of " + j.id).upTo(30 * time.Second))
	if begin.Before(j.begin) {
		j.earlierBegin = slices.MinFunc([]time.Time{begin, cmp.Or(j.earlierBegin, begin)}, time.Time.Compare)
	}
	// It may replace the last change.
	if last := len(j.postponed) - 1; last >= 0 && j.postponed[last].to.After(time.Now()) {
		j.postponed[last].to = time.Now()
	}
	err := sim.withLeader(func(ctx context.Context, leader *term) error {
		return leader.Update(ctx, j.key(), report.Update{Begin: &begin}, "")
	})
	if err == nil {
		j.postponed = append(j.postponed, period{time.Now(), begin})
	}
}

// wasPostponed reports whether a changed begin time held at a moment. A new jobspec or a new run ends it.
func (j *job) wasPostponed(at time.Time) bool {
	return slices.ContainsFunc(j.postponed, func(p period) bool {
		return at.After(p.from) && at.Before(p.to) && !j.userDid(p.from.Add(-time.Minute), at, resubmitted, askedToRunAgain, changedInPlace, scaled, stopped, purged) &&
			!j.userDid(p.from, at, submitted)
	})
}

func (j *job) addSlurmOptions(meta map[string]string) {
	if !j.begin.IsZero() {
		meta[jobspec.BeginKey] = j.begin.Format(time.RFC3339)
	}
	if j.startsPaused {
		meta[jobspec.PausedKey] = "true"
	}
	if j.noRequeue {
		meta[jobspec.RequeueKey] = "false"
	}
	if j.afterTask != "" {
		meta[j.afterKey] += "[" + j.afterTask + "]"
	}
	if j.afterDelay > 0 {
		meta[j.afterKey] += "+1"
	}
	if j.orAfter != nil {
		meta[afterSuccessKey], meta[jobspec.AfterModeKey] = j.orAfter.id, "any"
	}
}

// checkSlurmOptions runs the checks of this file.
func (a *audit) checkSlurmOptions(j *job) {
	for _, att := range a.attemptsOf(j) {
		switch at := att.placedAt(); {
		case j.wasPostponed(at):
			a.reportBrokenPromise(8, j, "was placed at %s, before the begin time of an update", at)
		case at.Before(cmp.Or(j.earlierBegin, j.begin)):
			a.reportBrokenPromise(8, j, "was placed at %s, before its begin at %s", at, j.begin)
		case j.startsPaused && !j.userDid(time.Time{}, at, resumed) && !a.askedAboutTasks(j, resumed, at):
			a.reportBrokenPromise(8, j, "was placed at %s, and nobody had resumed it", at)
		}
		if !j.hasTasks {
			a.checkNoRequeue(att)
		}
	}
	a.checkStaysResumed(j)
}

// checkStaysResumed: gang_paused pauses a run only once.
func (a *audit) checkStaysResumed(j *job) {
	if !j.startsPaused || len(j.resumedAt) == 0 {
		return
	}
	for _, s := range a.samples {
		untouched := !slices.ContainsFunc(j.actions[1:], func(action userAction) bool { return action.kind != resumed && action.at.Before(s.at) })
		if job := s.jobs[j.id]; job != nil && job.Paused && untouched && s.at.After(j.resumedAt[0]) {
			a.reportBrokenPromise(8, j, "was resumed at %s, and is paused again at %s", j.resumedAt[0], s.at)
			return
		}
	}
}

// checkNoRequeue: the commands of a job with gang_requeue = "false" and no restarts run again only if its user submits it again.
func (a *audit) checkNoRequeue(att *attempt) {
	j := att.job
	if !j.noRequeue || att.startedAt().IsZero() {
		return
	}
	for _, later := range a.laterAttempts(att) {
		if again := later.startedAt(); !again.IsZero() &&
			!j.userDid(att.placedAt().Add(-maxLag), again, changedInPlace, scaled) && !j.mayRunAgain(att.placedAt(), again) {
			a.reportBrokenPromise(4, j, "is never to be requeued, started at %s and ran again at %s", att.startedAt(), again)
			return
		}
	}
}

// mayHaveEndedInPlaceOfRequeue reports whether an attempt with gang_requeue = "false" was cut short once it may have run.
func (att *attempt) mayHaveEndedInPlaceOfRequeue() bool {
	lost := func(m nomadtest.Member) bool {
		return !m.OutOfTouch.IsZero() || !m.Deleted.IsZero() && m.Reported.IsZero()
	}
	return att.job.noRequeue && (att.anyMember(lost) || !att.startedAt().IsZero() && att.workDoneAt(true).IsZero())
}

// slurmDependencyIsMet reports whether a dependency of this file may have been met at a time. The two facts are
// about the whole of the job that it names.
func (a *audit) slurmDependencyIsMet(j *job, at time.Time, failed, cancelled bool) bool {
	if other := j.orAfter; other != nil && other.anyRevision(func(r int) bool { return a.workDone(other, r, at) }) {
		return true
	}
	if j.after.hasTasks {
		return a.dependencyOnTasksIsMet(j, at)
	}
	awaited := slices.DeleteFunc(a.attemptsOf(j.after), func(att *attempt) bool { return j.afterTask != "" && att.independentRank != j.afterTask })
	switch j.afterKey {
	case afterNoSuccessKey:
		return failed || cancelled
	case afterSuccessKey:
		return j.afterTask != "" && slices.ContainsFunc(awaited, func(att *attempt) bool { return happenedBy(att.workDoneAt(false), at) })
	case afterStartKey:
		// The controller counts a start from when it opens the gate, or sees the only member placed.
		begun, since := map[string]bool{}, at.Add(-j.afterDelay).Add(time.Second)
		for _, att := range awaited {
			if happenedBy(att.placedAt(), since) {
				begun[att.independentRank] = true
			}
		}
		wanted := 1
		if j.after.independent && j.afterTask == "" {
			wanted = j.after.groups[0].count
		}
		return len(begun) >= wanted || a.wasSaidToHaveEnded(j.after, at) && (failed || cancelled)
	}
	return false
}

// wasSaidToHaveEnded reports whether a controller had said so of a job by shortly after a time. It says nothing of plain jobs.
func (a *audit) wasSaidToHaveEnded(j *job, at time.Time) bool {
	return j.plain || j.independent || j.userDid(time.Time{}, at, stopped, purged) || slices.ContainsFunc(a.samples, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && job.State.Ended() && job.State != report.Invalid && s.at.Before(at.Add(maxLag))
	})
}
