package sched

import (
	"cmp"
	"math"
	"slices"
)

const (
	// One decision weighs at most baseEffort victims, and effortPerOccupant more for each gang that
	// runs. The gangs that it doesn't get to have their turn in a later one.
	baseEffort        = 20000
	effortPerOccupant = 2
	// shortList is how many of the likeliest victims are weighed before all are.
	shortList = 256
)

// victimFinder searches for whom a waiting gang should preempt. It leaves the cycle's state as it is.
type victimFinder struct {
	cycle *cycle
	// effortLeft is how many more victims may be weighed.
	effortLeft int
	// lowestPriority is that of any occupant that may be preempted.
	lowestPriority int
	// preemptible is nil until preemptibleOccupants is called.
	preemptible []*occupant
	// failed has the searches that have found nobody, each with its waiter.awaitsDownloadOf.
	failed map[preemptorKey]*Gang

	// These are buffers, which every search overwrites.
	storage    []victim
	lossByNode []float64
}

// preemptorKey is all that decides whether a gang can preempt.
type preemptorKey struct {
	demand   *demand
	queue    *queue
	priority int
	user     *queueUser
	pool     int
}

func newVictimFinder(c *cycle) *victimFinder {
	f := &victimFinder{
		cycle: c, effortLeft: baseEffort + effortPerOccupant*len(c.occupants.all), lowestPriority: math.MaxInt,
		failed: map[preemptorKey]*Gang{},
	}
	for _, o := range c.occupants.all {
		if !o.gang.Protected {
			f.lowestPriority = min(f.lowestPriority, o.gang.Priority)
		}
	}
	return f
}

// outranksAnybody reports whether a gang's priority or quota could let it preempt.
func (f *victimFinder) outranksAnybody(w *waiter) bool {
	return f.cycle.config.Preemption && (w.Priority > f.lowestPriority || w.withinQuota())
}

// find returns the victims that lose the least work, if the gang fits without them. They are valid
// until the next call. If there are none, it notes in the waiter whether time will change that.
func (f *victimFinder) find(w *waiter) []*victim {
	if w.queue.pools != nil {
		return f.findInPools(w)
	}
	return f.findInPool(w)
}

// findInPool is find for the quotas that waiter.pool names.
func (f *victimFinder) findInPool(w *waiter) []*victim {
	c := f.cycle
	if f.effortLeft <= 0 || !f.outranksAnybody(w) || w.NoPreempt || w.DefersPreemption {
		return nil
	}
	// Room of its own, or a delay, makes a gang unlike the others with its key.
	key, typical := preemptorKey{w.demand, w.queue, w.Priority, w.user, w.pool}, c.restarts.byGang[w.Gang] == nil && !w.delayed
	if downloading, failed := f.failed[key]; failed && typical || !c.empty.mayFit(w) {
		w.awaitsDownloadOf = downloading
		return nil
	}
	f.effortLeft -= len(c.occupants.all)/64 + len(c.free.nodes)/64
	if chosen := f.choose(w, f.restartCandidates(w)); len(chosen) > 0 || w.delayed {
		return chosen
	}
	candidates := f.candidates(w, shortList)
	chosen := f.choose(w, f.oldEnough(candidates))
	if len(chosen) == 0 && len(candidates) >= shortList {
		candidates = f.candidates(w, math.MaxInt)
		chosen = f.choose(w, f.oldEnough(candidates))
	}
	if len(chosen) > 0 {
		return chosen
	}
	w.awaitsMinRunTime = slices.ContainsFunc(candidates, f.tooYoung) && len(f.choose(w, candidates)) > 0
	if w.awaitsMinRunTime {
		for _, v := range candidates {
			c.wakeAt(f.preemptibleFrom(v))
		}
		return nil
	}
	w.awaitsDownloadOf = f.downloadInTheWay(w, candidates)
	if typical {
		f.failed[key] = w.awaitsDownloadOf
	}
	return nil
}

func (f *victimFinder) oldEnough(victims []*victim) []*victim {
	return slices.DeleteFunc(slices.Clone(victims), f.tooYoung)
}

func (f *victimFinder) tooYoung(v *victim) bool { return f.preemptibleFrom(v) > f.cycle.now }

// preemptibleFrom returns when Config.MinRunTime stops protecting a victim.
func (f *victimFinder) preemptibleFrom(v *victim) Seconds {
	if !v.occupant.hasWorkToLose() {
		return f.cycle.now
	}
	return v.occupant.gang.Started + f.cycle.config.MinRunTime
}

// downloadInTheWay returns a gang that a preemptor needs gone, and that can't be stopped because it
// downloads. It returns nil if the preemptor wouldn't fit even after the downloads.
func (f *victimFinder) downloadInTheWay(w *waiter, candidates []*victim) *Gang {
	var first *Gang
	var downloading []gangMember
	for _, v := range candidates {
		o := v.occupant
		if !v.whole || o.restart != nil || o.gang.downloads() == 0 || !v.quotasAllow(w) {
			continue
		}
		first = cmp.Or(first, o.gang)
		for i := range o.members {
			if o.members[i].Downloading {
				downloading = append(downloading, gangMember{o.gang, &o.members[i]})
			}
		}
	}
	if first == nil {
		return nil
	}
	soon := f.cycle.soon
	for _, d := range downloading {
		soon.release(d.member, d.gang.asTenant())
	}
	fits := f.cycle.fitsSoon(w) || len(f.choose(w, slices.Clone(candidates))) > 0
	for _, d := range downloading {
		soon.book(d.member, d.gang.asTenant())
	}
	if !fits {
		return nil
	}
	return first
}
