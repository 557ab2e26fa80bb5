package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const (
	// One decision weighs at most baseEffort victims, and effortPerHolder more for each gang that
	// runs. The gangs that it doesn't get to have their turn in a later one.
	baseEffort      = 20000
	effortPerHolder = 2
	// shortList is how many of the likeliest victims are weighed before all are.
	shortList = 256
)

// preemptor is all that decides whether a gang can preempt.
type preemptor struct {
	ask      *ask
	queue    *queue
	priority int
}

// preempt returns the victims that lose the least work, if the gang fits without them.
func (c *cycle) preempt(e *entry) []*victim {
	if !c.config.Preemption || e.NoPreempt || e.DefersPreemption || c.effort <= 0 || e.Priority <= c.lowestPriority && !e.entitled() {
		return nil
	}
	// Room of its own, or a delay, makes a gang unlike others that ask for the same.
	key, like := preemptor{e.ask, e.queue, e.Priority}, c.keptFor[e.Gang] == nil && !e.delayed
	if awaited, thwarted := c.thwarted[key]; thwarted && like || c.plainlyHopeless(e) {
		e.awaitedDownload = awaited
		return nil
	}
	c.effort -= len(c.holders)/64 + len(c.snapshot.Nodes)/64
	if chosen := c.choose(e, c.keptVictims(e)); len(chosen) > 0 || e.delayed {
		return chosen
	}
	all := c.victims(e, shortList)
	if chosen := c.chooseRipe(e, all); len(chosen) > 0 {
		return chosen
	}
	if len(all) >= shortList {
		all = c.victims(e, math.MaxInt)
		if chosen := c.chooseRipe(e, all); len(chosen) > 0 {
			return chosen
		}
	}
	if e.impatient = slices.ContainsFunc(all, c.tooYoung) && len(c.choose(e, all)) > 0; e.impatient {
		for _, v := range all {
			c.wake(c.ripeAt(v))
		}
		return nil
	}
	e.awaitedDownload = c.downloadInTheWay(e, all)
	if c.thwarted == nil {
		c.thwarted = map[preemptor]*Gang{}
	}
	if like {
		c.thwarted[key] = e.awaitedDownload
	}
	return nil
}

func (c *cycle) chooseRipe(e *entry, victims []*victim) []*victim {
	return c.choose(e, slices.DeleteFunc(slices.Clone(victims), c.tooYoung))
}

func (c *cycle) tooYoung(v *victim) bool { return c.ripeAt(v) > c.snapshot.Now }

func (c *cycle) ripeAt(v *victim) Seconds {
	if !v.holder.works() {
		return c.snapshot.Now
	}
	return v.holder.gang.Started + c.config.MinRunTime
}

// evict makes the victims' members leave. It releases the room that was only kept, and returns that.
func (c *cycle) evict(e *entry, victims []*victim) (overruled []*keptRoom) {
	var running []*victim
	for _, v := range victims {
		h := v.holder
		if h.kept != nil {
			c.release(h.kept)
			overruled = append(overruled, h.kept)
			continue
		}
		e.evicted, running = true, append(running, v)
		v.evict(c.soon())
		if h.stop == nil || h.stop.Kind == Shrink {
			h.stop = v.stop(e)
		}
	}
	for _, v := range running {
		h := v.holder
		var staying []Member
		for i := range h.members {
			if h.cuts[i] == 0 {
				staying = append(staying, h.members[i])
			} else {
				c.noteLeaving(&h.members[i], h.gang)
			}
		}
		h.members, h.cuts = staying, make([]int32, len(staying))
	}
	return overruled
}

func (v *victim) stop(e *entry) *Stop {
	stop, verb := &Stop{Gang: v.holder.gang.ID, Kind: Shrink, For: e.ID}, "shrunk"
	if v.whole {
		stop.Kind, verb = Preempt, "preempted"
	}
	if v.lent {
		stop.Reason = fmt.Sprintf("%s for %s: queue %q takes back its quota, which queue %q had borrowed",
			verb, e.nameFor(v.holder.gang), e.queue.name, v.holder.queue.name)
	} else {
		stop.Reason = fmt.Sprintf("%s for %s, whose priority %d is above %d", verb, e.nameFor(v.holder.gang), e.Priority, v.holder.gang.Priority)
	}
	return stop
}

// stopVictims announces one stop for each gang, however many preemptors took from it.
func (c *cycle) stopVictims() {
	for _, h := range c.holders {
		if h.stop == nil {
			continue
		}
		if h.stop.Kind == Shrink {
			h.stop.Keep = h.keep()
		}
		c.decision.Stops = append(c.decision.Stops, *h.stop)
	}
	slices.SortFunc(c.decision.Stops, func(a, b Stop) int { return cmp.Compare(a.Gang, b.Gang) })
}

// keep returns the Keep of a Shrink. A group that can't shrink keeps its whole Count, since the
// members that have finished aren't among those that the scheduler sees.
func (h *holder) keep() []int {
	keep := make([]int, len(h.gang.Groups))
	for _, m := range h.members {
		keep[m.Group]++
	}
	for i := range keep {
		if group := &h.gang.Groups[i]; group.least() == group.Count {
			keep[i] = group.Count
		}
	}
	return keep
}

// lowestPriority returns that of any holder that may be preempted.
func lowestPriority(holders []*holder) int {
	lowest := math.MaxInt
	for _, h := range holders {
		if !h.gang.Protected {
			lowest = min(lowest, h.gang.Priority)
		}
	}
	return lowest
}
