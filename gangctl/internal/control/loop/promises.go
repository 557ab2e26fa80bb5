package loop

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// A gang that others were stopped for is promised their room: it goes first until it runs.

// keepFreeRoomFor is how long that room is kept for a gang whose admission fails.
const keepFreeRoomFor = 30 * time.Second

// withPromise notes in a victim's record whom it is stopped for. That lasts for its grace, the longest
// kill_timeout that Nomad allows by default, and the start of the other job.
func withPromise(stop *life.Action, preemptor *jobspec.Job, now time.Time, startTimeout time.Duration) *life.Action {
	current := &stop.Save.Current
	current.Promise = promiseTo(preemptor, now.Add(max(0, current.StopAt.Sub(now))), startTimeout)
	return stop
}

func promiseTo(preemptor *jobspec.Job, graceEnds time.Time, startTimeout time.Duration) record.Promise {
	return record.Promise{JobIndex: preemptor.Index, CreateIndex: preemptor.CreateIndex, Until: graceEnds.Add(nomad.MaxKillTimeout + startTimeout)}
}

// recallPromises restores the promises that earlier controllers have made. It comes before the first cycle.
func (d *decider) recallPromises() {
	owed, owedIfChanged := map[uint64]bool{}, map[uint64]bool{}
	for _, j := range d.jobs.Jobs {
		if j.Record == nil {
			continue
		}
		for _, promise := range j.Record.Promises() {
			if time.Now().Before(promise.Until) {
				owed[promise.JobIndex], owedIfChanged[promise.CreateIndex] = true, true
			}
		}
	}
	for job := range d.jobs.mirror.Jobs() {
		// A held job that has never run is still owed its room, in whichever version.
		known := d.jobs.Jobs[job.Key]
		neverRan := job.Form == jobspec.Held && (known == nil || known.Record == nil || known.Record.Attempt == 0)
		if owed[job.Index] || neverRan && owedIfChanged[job.CreateIndex] {
			d.promised = append(d.promised, job.String())
		}
	}
}

func (d *decider) withdrawPromise(id string) {
	d.promised = slices.DeleteFunc(slices.Clone(d.promised), func(other string) bool { return other == id })
}

// wasPromised reports whether a gang had a promise before this cycle's decision.
func (d *decider) wasPromised(id string) bool { return slices.Contains(d.jobs.Snapshot.Promised, id) }

// renewPromises keeps each promise through admissions that fail or are rolled back. The scheduler ends it
// with the admission, and the victims would take their room back.
func (d *decider) renewPromises() {
	for _, id := range d.jobs.Snapshot.Promised {
		j := d.job(id)
		if j == nil || !j.HasSpec() {
			continue
		}
		promised := slices.Contains(d.promised, id)
		admitted := j.Admitting() || slices.ContainsFunc(d.jobs.Decision.Admissions, func(a sched.Admission) bool { return a.Gang == id })
		if j.Failure != nil && (admitted || !j.Vetting.FailingSince.IsZero()) {
			j = d.jobs.edit(j.Key)
			noteFailedAdmission(&j.Vetting, d.jobs.Now)
		}
		switch owed := stillOwed(j, promised, admitted); {
		case owed && !promised:
			d.promised = append(d.promised, id)
		case promised && !owed:
			d.withdrawPromise(id)
			d.wakeAt(d.jobs.Now)
		}
	}
}

// noteFailedAdmission is for a gang that can't be admitted to the room that was made for it. It gives the
// room up after keepFreeRoomFor.
func noteFailedAdmission(v *state.Vetting, now time.Time) {
	switch {
	case v.FailingSince.IsZero():
		v.FailingSince = now
	case now.Sub(v.FailingSince) > keepFreeRoomFor:
		v.FailingSince, v.PreemptedInVain = time.Time{}, true
	}
}

// stillOwed reports whether a gang that others were stopped for still goes first. promised and
// admitted are what the decision has for it.
func stillOwed(j *state.Job, promised, admitted bool) bool {
	switch phase := j.Phase(); {
	case j.Failure != nil && !j.Vetting.FailingSince.IsZero():
		return true
	case j.Failure != nil && j.Vetting.PreemptedInVain, !j.MayPreempt(), j.Vetting.Suspension() != "":
		return false
	case phase == record.Queued:
		return promised || admitted
	default:
		return phase == record.Starting || phase == record.Stopping && j.Record.Current.Cause == record.PlacementFailed
	}
}
