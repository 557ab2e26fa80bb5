package sched

import (
	"fmt"
	"slices"
)

// notes returns the clauses that end the reason of a gang that is short of room.
func (c *cycle) notes(e *entry) string {
	var notes string
	found := c.inTheWayOf(e.ask)
	if i := slices.IndexFunc(found.kept, func(k *keptRoom) bool { return k.gang != e.Gang }); i >= 0 {
		k := found.kept[i]
		notes += fmt.Sprintf("; %s is kept for %s, which restarts", k.text(), k.gang.nameFor(e.Gang))
	}
	if g := found.stuck; g != nil {
		notes += fmt.Sprintf("; %s is stopping, but Nomad can't interrupt the downloads of %d of its members", g.nameFor(e.Gang), g.downloads())
	}
	if g := e.awaitedDownload; g != nil {
		notes += fmt.Sprintf("; it preempts %s once the downloads of %d of that job's members have ended, which Nomad can't interrupt",
			g.nameFor(e.Gang), g.downloads())
	}
	if e.NoPreempt && c.config.Preemption && (e.Priority > c.lowestPriority || e.entitled()) {
		notes += "; nobody is preempted for it, since it failed to start before: submit it again to lift that"
	}
	return notes
}

// obstacles is room that looks as if it were coming free, and isn't.
type obstacles struct {
	// kept has at most two, since one may be the reader's own.
	kept  []*keptRoom
	stuck *Gang
}

// inTheWayOf returns the first obstacles on nodes that suit a gang.
func (c *cycle) inTheWayOf(a *ask) obstacles {
	if len(c.kept) == 0 && len(c.stuck) == 0 {
		return obstacles{}
	}
	var all obstacles
	for _, f := range a.flavors {
		for _, sh := range f.shapes {
			found := c.obstaclesFor(sh.outline)
			if all.kept = append(all.kept, found.kept...); all.stuck == nil {
				all.stuck = found.stuck
			}
		}
	}
	return all
}

func (c *cycle) obstaclesFor(sh *shape) obstacles {
	found, known := c.explained.obstacles[sh]
	if known {
		return found
	}
	suits := func(m Member) bool { return c.empty().holds(m.Node, sh) > 0 }
	for _, k := range c.kept {
		if len(found.kept) < 2 && len(k.members) > 0 && slices.ContainsFunc(k.members[:k.placed], suits) {
			found.kept = append(found.kept, k)
		}
	}
	for _, s := range c.stuck {
		if suits(*s.member) && (found.stuck == nil || s.gang.ID < found.stuck.ID) {
			found.stuck = s.gang
		}
	}
	c.explained.obstacles[sh] = found
	return found
}

// text is such as "the room of 2 members (16 GPUs)".
func (k *keptRoom) text() string {
	return fmt.Sprintf("the room of %s (%s)", plural(k.placed, "member"), gpuText(milliOf(k.members[:k.placed])))
}

// ownNote says what is kept for the gang itself, or returns "".
func (c *cycle) ownNote(g *Gang) string {
	if k := c.keptFor[g]; k != nil && len(k.members) > 0 && k.placed > 0 {
		return "; " + k.text() + " is kept for it from its last attempt"
	}
	return ""
}

// limitNote names a gang that keeps a part of a queue's limit while it restarts, or returns "".
func (c *cycle) limitNote(e *entry, q *queue) string {
	k, known := c.explained.keptUnder[q]
	if !known {
		if i := slices.IndexFunc(c.kept, func(k *keptRoom) bool { return q.contains(k.queue) && milliOf(k.members) > 0 }); i >= 0 {
			k = c.kept[i]
		}
		c.explained.keptUnder[q] = k
	}
	if k == nil || k.gang == e.Gang {
		return ""
	}
	return fmt.Sprintf("; that counts %s kept for %s, which restarts", gpuText(milliOf(k.members)), k.gang.nameFor(e.Gang))
}
