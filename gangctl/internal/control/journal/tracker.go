package journal

import (
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// firstEventsAge is how old the events may be that a cluster's first journal makes of the jobs that it finds.
const firstEventsAge = 10 * time.Minute

// tracker is what has been entered about all jobs.
type tracker struct {
	jobs map[jobspec.Key]*trackedJob
	// inherited is the cursor that the last leader stored.
	inherited cursor
	// begun is closed after the first cycle, which looks at every job.
	begun chan struct{}
	// endings has the outcomes of the jobs that have left Nomad, as of the last cycle.
	endings record.Endings
	// announceFrom is the time before which events are left out.
	announceFrom time.Time

	// seen covers the latest record and the latest allocation that have been looked at.
	seen cursor
	// reached is where the last cycle was. busySince has, for each job whose facts are uncertain, where the last
	// cycle was in which they were certain. entered is the lowest of all these: nothing before it is still to come.
	reached, entered cursor
	busySince        map[jobspec.Key]cursor
}

// endingOf returns how a run has ended that has left Nomad, or nil if that isn't remembered.
func (t *tracker) endingOf(namespace, job, run string) *record.Ending {
	if ending := t.endings.Find(jobspec.Key{Namespace: namespace, ID: job}); ending != nil && ending.Run == run {
		return ending
	}
	return nil
}

func (t *tracker) sawRecord(index uint64) { t.seen.Records = max(t.seen.Records, index) }

func (t *tracker) sawAlloc(index uint64) { t.seen.Allocs = max(t.seen.Allocs, index+1) }

func (t *tracker) hasBegun() bool {
	select {
	case <-t.begun:
		return true
	default:
		return false
	}
}

// advanceCursor comes after a cycle's look at the changed jobs, among which are all that aren't idle.
func (t *tracker) advanceCursor(changed []*state.Job, mirrorIndex uint64) {
	for _, j := range changed {
		if _, busy := t.busySince[j.Key]; j.Idle() {
			delete(t.busySince, j.Key)
		} else if !busy {
			t.busySince[j.Key] = t.reached
		}
	}
	t.reached = t.reached.max(cursor{Records: t.seen.Records, Allocs: mirrorIndex})
	t.entered = t.reached
	for _, since := range t.busySince {
		t.entered = t.entered.min(since)
	}
}
