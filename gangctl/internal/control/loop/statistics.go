package loop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/accounting"
	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// saveInterval is the least time between two writes of the statistics.
const saveInterval = 5 * time.Second

// statistics keeps and saves what scheduling could do without: the GPU time that has been spent, the
// workload that the placement policy has learned, and the outcomes of jobs without the hold.
type statistics struct {
	*core
	decider *decider
	ledger  *accounting.Ledger
	// billed is the snapshot of what the ledger holds, or nil before the first.
	billed *sched.Snapshot
	// learnedUpTo is the Raft index of the last job that the policy has learned from.
	learnedUpTo uint64

	usageUnsaved, workloadUnsaved bool
	saving                        bool
	savedAt                       time.Time
	// loggedRefusals has the refusals to overwrite a newer format that have been logged.
	loggedRefusals map[string]bool
}

// load goes on without a statistic that can't be decoded.
func (s *statistics) load(ctx context.Context) error {
	usage, err := s.store.LoadUsage(ctx)
	if errors.As(err, new(*record.Unreadable)) {
		s.log.Error("the usage starts afresh, since what is stored can't be read", "error", err)
	} else if err != nil {
		return err
	}
	workload, err := s.store.LoadWorkload(ctx)
	if err != nil && !errors.As(err, new(*record.Unreadable)) {
		return err
	}
	s.ledger, s.learnedUpTo, s.loggedRefusals = accounting.NewLedger(usage), workload.Seen, map[string]bool{}
	if workload.Learned != nil {
		err = s.decider.scheduler.LoadWorkload(workload.Learned)
	}
	if err != nil {
		s.log.Error("the learned workload starts afresh, since what is stored can't be read", "error", err)
	}
	return nil
}

// account bills the time since the last cycle, notes what the changed jobs hold from now on, and gives
// the new snapshot its usage.
func (s *statistics) account() {
	t := s.jobs
	if s.billed == nil {
		// The usage is saved whenever holdings change, so the time without a controller was spent on these.
		s.noteHoldings()
		s.ledger.TakeChanged()
		s.billed = t.Snapshot
	}
	s.ledger.Bill(t.Now, t.Config.Sched, s.billed)
	s.noteHoldings()
	usage := s.ledger.Usage()
	s.billed, t.Snapshot.Usage, t.Usage = t.Snapshot, usage.Recent, usage.Totals
	s.usageUnsaved = s.ledger.TakeChanged() || s.usageUnsaved
}

func (s *statistics) noteHoldings() {
	for key := range s.jobs.changed {
		account, shares := holdingOf(&s.jobs.State, s.jobs.Jobs[key])
		s.ledger.Hold(key, account, shares)
	}
}

func holdingOf(s *state.State, j *state.Job) (account accounting.Account, shares []accounting.Share) {
	j.EachBookedShare(func(alloc *nomad.Alloc, share nomad.TaskShare) {
		shares = append(shares, accounting.Share{Key: gpuuse.KeyOf(alloc, share), Milli: share.Milli})
	})
	account.Namespace = j.Key.Namespace
	if j.Description != nil {
		account.Queue = j.Description.Gang.Queue
	}
	if account.Queue == "" && len(shares) > 0 {
		account.Queue = s.DefaultQueue(account.Namespace)
	}
	return account, shares
}

// learn shows the policy each gang that has been submitted since it last looked.
func (s *statistics) learn() {
	var arrived []*sched.Gang
	last := s.learnedUpTo
	for key := range s.jobs.changed {
		j, gang := s.jobs.Jobs[key], s.decider.builder.Gang(key)
		if gang == nil || gang.Phase != sched.Waiting || j.Job.Index <= s.learnedUpTo || j.Job.Spec.Kind != jobspec.Gang {
			continue
		}
		if r := j.AfterWork().Record; r == nil || r.Submitted.Equal(j.Job.Submitted) {
			arrived, last = append(arrived, gang), max(last, j.Job.Index)
		}
	}
	slices.SortFunc(arrived, func(a, b *sched.Gang) int { return cmp.Compare(a.ID, b.ID) })
	for _, gang := range arrived {
		s.decider.scheduler.Observe(gang)
		s.decider.schedulerChanged()
		s.learnedUpTo, s.workloadUnsaved = last, true
	}
}

// saveIfDue starts a write of all that has changed, unless the last one was too recent.
func (s *statistics) saveIfDue() {
	if s.saving || !s.usageUnsaved && !s.workloadUnsaved && len(s.jobs.UnsavedOutcomes) == 0 {
		return
	}
	if !s.isDue(s.savedAt.Add(saveInterval)) {
		return
	}
	s.saving, s.savedAt = true, s.jobs.Now
	save := s.takeUnsaved()
	s.workers.start(func(ctx context.Context) func() {
		save.write(ctx, s.store, s.endings)
		return func() {
			s.saving = false
			s.warnOf(s.finish(save), "could not save the usage, the learned workload or the outcomes of jobs without the hold")
		}
	})
}

// saveNow is for the end of a term, when the loop no longer runs and a write of its may have been cut off.
func (s *statistics) saveNow(ctx context.Context) error {
	if s.billed == nil {
		return nil
	}
	s.usageUnsaved, s.workloadUnsaved = s.usageUnsaved || s.saving || len(s.ledger.BookedMilli()) > 0, s.workloadUnsaved || s.saving
	save := s.takeUnsaved()
	save.write(ctx, s.store, s.endings)
	return s.finish(save)
}

// statisticsSave is one write of the statistics. What is nil or empty needs none.
type statisticsSave struct {
	usage    *record.Usage
	workload *record.Workload
	outcomes map[jobspec.Key]record.Outcome

	errUsage, errWorkload, errOutcomes error
	// copies has the paths at which damaged variables were kept before they were replaced, or "".
	copies [2]string
}

func (s *statistics) takeUnsaved() *statisticsSave {
	save := &statisticsSave{outcomes: maps.Clone(s.jobs.UnsavedOutcomes)}
	if s.usageUnsaved {
		save.usage = new(s.ledger.Usage())
	}
	if s.workloadUnsaved {
		save.workload = &record.Workload{Seen: s.learnedUpTo}
		save.workload.Learned, save.errWorkload = s.decider.scheduler.SaveWorkload()
	}
	s.usageUnsaved, s.workloadUnsaved = false, false
	return save
}

func (save *statisticsSave) write(ctx context.Context, store *record.Store, endings *record.EndingStore) {
	if save.usage != nil {
		save.copies[0], save.errUsage = store.SaveUsage(ctx, *save.usage)
	}
	if save.workload != nil && save.errWorkload == nil {
		save.copies[1], save.errWorkload = store.SaveWorkload(ctx, *save.workload)
	}
	save.errOutcomes = endings.AddPlain(ctx, save.outcomes, time.Now())
}

// finish notes what is still unsaved, and returns the errors after which another try may succeed.
func (s *statistics) finish(save *statisticsSave) error {
	for _, path := range save.copies {
		if path != "" {
			s.log.Warn("a damaged variable is replaced, and a copy of it is kept", "copy", path)
		}
	}
	errUsage, errWorkload := s.ignoreNewerFormat(save.errUsage), s.ignoreNewerFormat(save.errWorkload)
	s.usageUnsaved, s.workloadUnsaved = s.usageUnsaved || errUsage != nil, s.workloadUnsaved || errWorkload != nil
	if save.errOutcomes == nil {
		maps.DeleteFunc(s.jobs.UnsavedOutcomes, func(key jobspec.Key, outcome record.Outcome) bool { return save.outcomes[key] == outcome })
	}
	return errors.Join(errUsage, errWorkload, save.errOutcomes)
}

// ignoreNewerFormat returns nil for the refusal to overwrite what a later release has stored, and logs that once.
func (s *statistics) ignoreNewerFormat(err error) error {
	if !errors.Is(err, record.ErrNewer) {
		return err
	}
	if !s.loggedRefusals[err.Error()] {
		s.loggedRefusals[err.Error()] = true
		s.log.Warn("a statistic is kept in memory only, and a newer controller's is left as it is", "error", err)
	}
	return nil
}
