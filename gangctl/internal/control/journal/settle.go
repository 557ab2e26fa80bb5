package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// This file compares the database with the cluster, which mends what no entry can: a job that was purged while no
// controller led, entries that were dropped, and a database that is new, restored, or not the one of every leader. It
// writes to the database directly, since all of it can be worked out again.

const (
	// settleInterval is the time between two comparisons, and so the most that goes unbilled of a member whose end is lost.
	settleInterval = 5 * time.Minute
	// SampleInterval is the longest time that is meant to pass between two calls of Journal.Sample.
	SampleInterval = 30 * time.Second
	// entriesPerWrite is how many runs, or attempts, a comparison writes at a time.
	entriesPerWrite = 200

	// ReasonUnknown is that of a run or an attempt whose true end never reached the history.
	ReasonUnknown = "its end is unknown: a controller with another database led then, or this one was restored from a backup, or the journal's backlog was full"
)

func (j *Journal) keepSettling(ctx context.Context) {
	lister, canList := j.database.writer.(history.GapFinder)
	if !canList {
		return
	}
	select {
	case <-j.tracker.begun:
	case <-ctx.Done():
	}
	o := j.history
	for mended, wait := 0, time.Duration(0); ctx.Err() == nil; {
		// What the backlog has yet to tell the database isn't unknown.
		added, dropped := o.lastAdded(), 0
		if !o.until(ctx, time.Minute, func() bool {
			dropped = o.dropped
			return o.listed && o.sent >= added && o.backlog() == int(o.added-o.sent)
		}) {
			continue
		}
		if err := j.settle(ctx, lister, dropped > mended); err != nil {
			if wait == 0 && ctx.Err() == nil {
				j.log.Warn("could not compare the history with the running jobs, and will keep trying", "error", err)
			}
			wait = backoff.Longer(wait, time.Second, time.Minute)
			backoff.Sleep(ctx, wait)
			continue
		}
		mended, wait = dropped, 0
		o.until(ctx, settleInterval, func() bool { return o.dropped > mended })
	}
}

// settle writes what is unfinished as it is now. Of the ended jobs that Nomad still has, it writes those that the
// database lacks, or all.
func (j *Journal) settle(ctx context.Context, lister history.GapFinder, all bool) error {
	listing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	unfinished, err := lister.Unfinished(listing)
	if err != nil {
		return err
	}
	missing, err := lister.Missing(listing, j.endedRuns())
	if err != nil {
		return err
	}
	j.mutex.Lock()
	now := time.Now()
	batch := j.endVanished(unfinished, now)
	j.addTracked(&batch, unfinished, func(run string) bool { _, lacks := missing[run]; return all || lacks }, now)
	j.mutex.Unlock()
	for runs := range slices.Chunk(batch.Runs, entriesPerWrite) {
		if err := j.database.write(ctx, history.Batch{Runs: runs}); err != nil {
			return err
		}
	}
	for attempts := range slices.Chunk(batch.Attempts, entriesPerWrite) {
		if err := j.database.write(ctx, history.Batch{Attempts: attempts}); err != nil {
			return err
		}
	}
	return nil
}

// endedRuns returns the ends of the runs that Nomad still has, by their IDs.
func (j *Journal) endedRuns() map[string]time.Time {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	ends := map[string]time.Time{}
	for _, t := range j.tracker.jobs {
		if run := t.run; run != nil && run.entered && run.entry.State != stateRunning {
			ends[run.entry.ID] = run.entry.Ended
		}
	}
	return ends
}

// endVanished returns an end for all that the database takes to go on, and that is gone. Each keeps its revision,
// so that the true end replaces it if that still comes.
func (j *Journal) endVanished(unfinished history.Batch, now time.Time) (ends history.Batch) {
	tracked := func(namespace, id string) *trackedJob {
		return cmp.Or(j.tracker.jobs[jobspec.Key{Namespace: namespace, ID: id}], &trackedJob{})
	}
	runEnds := map[string]time.Time{}
	for _, attempt := range unfinished.Attempts {
		t, stored := tracked(attempt.Namespace, attempt.Job), attempt.Members
		attempt.Members = nil
		lastSeen, goesOn := attempt.Started, t.attempt != nil && t.attempt.entry.Run == attempt.Run && t.attempt.entry.ID == attempt.ID
		if goesOn {
			t.attempt.entered = true
		}
		ending := j.tracker.endingOf(attempt.Namespace, attempt.Job, attempt.Run)
		if ending != nil && (ending.Attempt != attempt.Number || attempt.Number == 0) {
			ending = nil // It is that of a later attempt.
		}
		var adopted *trackedAttempt
		for _, m := range stored {
			lastSeen = latest(lastSeen, m.Booked, m.Seen)
			allocID := m.Allocation()
			if tracked := t.members[allocID]; tracked == nil || tracked.entry.AllocID != m.AllocID {
				i := slices.IndexFunc(t.allocs, func(a *nomad.Alloc) bool { return a.ID == allocID })
				// An allocation that is followed under another ID has gone on to a later task.
				if i < 0 || tracked != nil {
					attempt.Members = append(attempt.Members, vanished(m, ending))
					continue
				}
				// It is of an attempt that the record has moved past, and is followed from now on.
				adopted = cmp.Or(adopted, &trackedAttempt{entry: attempt, entered: true})
				member := t.addMember(allocID, adopted)
				member.alloc, member.role.rank = t.allocs[i], m.Rank
				if allocID != m.AllocID {
					member.part = laterPart{m.AllocID, m.Booked}
				}
				member.entry = member.part.of(memberOf(member.alloc, nil, member.role, m, now))
			}
			t.members[allocID].inherit(m, j.began)
		}
		runEnds[attempt.Run] = latest(runEnds[attempt.Run], lastSeen)
		endless := attempt.Ended.IsZero() && !goesOn
		if endless {
			attempt.Ended, attempt.Cause, attempt.Reason = cmp.Or(lastSeen, now.UTC()), causeUnknown, ReasonUnknown
			if ending != nil {
				attempt = concluded(attempt, &record.Record{}, &record.Record{Phase: record.Done, Outcome: ending.Outcome, Reason: ending.Reason})
				attempt.Ended = latest(lastSeen, ending.Ended)
			}
		}
		if adopted != nil {
			adopted.entry = attempt
			adopted.entry.Members = nil
		}
		if endless || len(attempt.Members) > 0 {
			ends.Attempts = append(ends.Attempts, attempt)
		}
	}
	for _, run := range unfinished.Runs {
		if t := tracked(run.Namespace, run.Job); !t.unreadable && (t.run == nil || t.run.entry.ID != run.ID) {
			run.State, run.Reason, run.Ended = string(record.Cancelled), ReasonUnknown, cmp.Or(runEnds[run.ID], now.UTC())
			if ending := j.tracker.endingOf(run.Namespace, run.Job, run.ID); ending != nil {
				run.State, run.Reason, run.ExitCode, run.Restarts = string(ending.Outcome), ending.Reason, ending.ExitCode, ending.Restarts
				// An ending has whole seconds.
				run.Ended = latest(ending.Ended, run.Submitted, run.Started, runEnds[run.ID])
			}
			ends.Runs = append(ends.Runs, run)
		}
	}
	return ends
}

// vanished returns the end of a member that Nomad no longer has. ending is that of its attempt, or nil. A job that
// was purged counts as cancelled only when a controller next leads, so that time says nothing of its members.
func vanished(m history.Member, ending *record.Ending) history.Member {
	if ending == nil || ending.Outcome == record.Cancelled {
		return releasedAt(m, latest(m.Booked, m.Seen))
	}
	m = releasedAt(m, latest(m.Booked, m.Seen, ending.Ended))
	if ending.Outcome == record.Succeeded {
		m.Status = api.AllocClientStatusComplete
	}
	return m
}

// inherit adds, once, the samples that earlier leaders took of a member to its mean.
func (m *trackedMember) inherit(stored history.Member, termBegan time.Time) {
	if !m.ownMean && stored.Utilisation != nil {
		count := max(1, float64(termBegan.Sub(stored.Booked)/SampleInterval))
		m.busy = mean{m.busy.sum + count**stored.Utilisation, m.busy.count + count}
	}
	m.ownMean = true
}

// addTracked adds the entries of the jobs that are unfinished, here or in the database, and of the runs that are wanted whole.
func (j *Journal) addTracked(batch *history.Batch, unfinished history.Batch, whole func(run string) bool, now time.Time) {
	running, unsettled := map[string]bool{}, map[string]bool{}
	for _, run := range unfinished.Runs {
		running[run.ID] = true
	}
	for _, attempt := range unfinished.Attempts {
		unsettled[attempt.Run] = true
	}
	for _, t := range j.tracker.jobs {
		if run := t.run; run != nil && run.entered && (whole(run.entry.ID) || running[run.entry.ID] || run.entry.State == stateRunning) {
			entry := run.entry
			if run.spec != nil && len(run.spec.Raw) <= maxJobspecBytes && (whole(entry.ID) || !running[entry.ID]) {
				entry.Jobspec = run.spec.Raw
			}
			batch.Runs = append(batch.Runs, entry)
		}
		members := map[*trackedAttempt][]history.Member{}
		if t.attempt != nil && t.attempt.entered {
			members[t.attempt] = nil
		}
		for _, m := range t.members {
			if !m.entry.Booked.IsZero() {
				members[m.attempt] = append(members[m.attempt], m.current(now))
			}
		}
		for a, list := range members {
			holds := slices.ContainsFunc(list, func(m history.Member) bool { return m.Released.IsZero() })
			if whole(a.entry.Run) || holds || unsettled[a.entry.Run] || running[a.entry.Run] {
				entry := a.entry
				entry.Members = list
				batch.Attempts = append(batch.Attempts, entry)
			}
		}
	}
}
