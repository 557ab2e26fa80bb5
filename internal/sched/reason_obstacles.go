package sched

import (
	"fmt"
	"slices"
)

// obstacleFinder writes the clauses that end a reason, about room that looks as if it were coming
// free and isn't.
type obstacleFinder struct {
	cycle   *cycle
	byShape map[*shape]obstacles
	// byQueue has the first restart that counts against each queue's limit, or nil.
	byQueue map[*queue]*restartRoom
}

// obstacles is what stands in the way on the nodes that suit a gang.
type obstacles struct {
	// restarts has at most two for each shape, since one may be the reader's own.
	restarts []*restartRoom
	// downloading is a gang that is stopping and downloads, or nil.
	downloading *Gang
}

func newObstacleFinder(c *cycle) *obstacleFinder {
	return &obstacleFinder{cycle: c, byShape: map[*shape]obstacles{}, byQueue: map[*queue]*restartRoom{}}
}

// clauses returns those for a gang that is short of room, each with a leading "; ".
func (f *obstacleFinder) clauses(w *waiter) string {
	var text string
	found := f.forDemand(w.demand)
	if i := slices.IndexFunc(found.restarts, func(k *restartRoom) bool { return k.gang != w.Gang }); i >= 0 {
		k := found.restarts[i]
		text += fmt.Sprintf("; %s is kept for %s, %s", k.text(), k.gang.nameFor(w.Gang), k.why())
	}
	if g := found.downloading; g != nil {
		text += fmt.Sprintf("; %s is stopping, but Nomad can't interrupt the downloads of %d of its members", g.nameFor(w.Gang), g.downloads())
	}
	if g := w.awaitsDownloadOf; g != nil {
		text += fmt.Sprintf("; it preempts %s once the downloads of %d of that job's members have ended, which Nomad can't interrupt",
			g.nameFor(w.Gang), g.downloads())
	}
	if w.NoPreempt && f.cycle.victims.outranksAnybody(w) {
		cause := "it failed to start before: submit it again to lift that"
		if w.Idleness.Requeued {
			cause = "it was requeued as idle"
		}
		text += "; nobody is preempted for it, since " + cause
	}
	return text
}

func (f *obstacleFinder) forDemand(d *demand) obstacles {
	var all obstacles
	if len(f.cycle.restarts.all) == 0 && len(f.cycle.occupants.downloading) == 0 {
		return all
	}
	for _, alt := range d.alternatives {
		for _, sh := range alt.shapes {
			found := f.forShape(sh.withoutResources)
			all.restarts = append(all.restarts, found.restarts...)
			if all.downloading == nil {
				all.downloading = found.downloading
			}
		}
	}
	return all
}

func (f *obstacleFinder) forShape(sh *shape) obstacles {
	found, known := f.byShape[sh]
	if known {
		return found
	}
	onSuitableNode := func(m Member) bool { return f.cycle.empty.room().fitOnNode(m.Node, sh) > 0 }
	for _, k := range f.cycle.restarts.all {
		if len(found.restarts) < 2 && len(k.members) > 0 && slices.ContainsFunc(k.members[:k.placed], onSuitableNode) {
			found.restarts = append(found.restarts, k)
		}
	}
	for _, d := range f.cycle.occupants.downloading {
		if onSuitableNode(*d.member) && (found.downloading == nil || d.gang.ID < found.downloading.ID) {
			found.downloading = d.gang
		}
	}
	f.byShape[sh] = found
	return found
}

// limitClause names a gang that keeps a part of a queue's limit while it restarts, or returns "".
func (f *obstacleFinder) limitClause(w *waiter, q *queue) string {
	k, known := f.byQueue[q]
	if !known {
		all := f.cycle.restarts.all
		if i := slices.IndexFunc(all, func(k *restartRoom) bool { return q.contains(k.queue) && milliOf(k.members) > 0 }); i >= 0 {
			k = all[i]
		}
		f.byQueue[q] = k
	}
	if k == nil || k.gang == w.Gang {
		return ""
	}
	return fmt.Sprintf("; that counts %s kept for %s, %s", gpuText(milliOf(k.members)), k.gang.nameFor(w.Gang), k.why())
}

// ownRoomClause tells a gang what is kept for itself. It returns "" if k is nil or has no room.
func ownRoomClause(k *restartRoom) string {
	if k == nil || len(k.members) == 0 || k.placed == 0 {
		return ""
	}
	if len(k.gang.MovingTo) > 0 {
		return "; it is being moved, and " + k.text() + " is its new place"
	}
	return "; " + k.text() + " is kept for it from its last attempt"
}

// text is such as "the room of 2 members (16 GPUs)".
func (k *restartRoom) text() string {
	return fmt.Sprintf("the room of %s (%s)", plural(k.placed, "member"), gpuText(milliOf(k.members[:k.placed])))
}
