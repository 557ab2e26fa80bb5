package sched

import "fmt"

const (
	// maxForecast is how many gangs at the front of the line get an expected start.
	maxForecast = 32
	// maxExamined is how many distinct gangs, of those whose members depend on each other, are
	// placed on trial for their reasons. The reasons of later ones look at each group by itself.
	maxExamined = 64
)

// explained remembers the parts of reasons, for the gangs that have them in common.
type explained struct {
	shortages map[shortageKey]*shortage
	causes    map[causesKey]causes
	roomiest  map[*shape]int
	obstacles map[*shape]obstacles
	keptUnder map[*queue]*keptRoom
}

func newExplained() explained {
	return explained{
		shortages: map[shortageKey]*shortage{}, causes: map[causesKey]causes{}, roomiest: map[*shape]int{},
		obstacles: map[*shape]obstacles{}, keptUnder: map[*queue]*keptRoom{},
	}
}

// explain says why each gang in line still waits. A reason has no number that the mere passing
// of time changes, so that an idle controller has nothing new to record.
func (c *cycle) explain() map[string]Wait {
	c.project()
	c.forecast()
	c.explained = newExplained()
	position, examined, resuming := 0, 0, 0
	for _, e := range c.blocked {
		if !e.ask.simple && !e.ask.examined && examined < maxExamined {
			e.ask.examined = true
			examined++
		}
		hopeless, wait := c.plainlyHopeless(e) || e.ask.examined && c.hopeless(e), Wait{ExpectedStart: e.expected}
		if k := c.keptFor[e.Gang]; k != nil && len(k.members) > 0 && resuming < maxExamined {
			resuming++
			wait.Reason, wait.Lacks = c.reasonWithOwnRoom(e, k, hopeless)
		} else {
			wait.Reason, wait.Lacks = c.reason(e, hopeless)
		}
		if wait.Reason += c.ownNote(e.Gang); !hopeless {
			position++
			wait.Position = position
		}
		c.waits[e.ID] = wait
	}
	return c.waits
}

// reasonWithOwnRoom counts the room that is kept for a gang as free. What is remembered for other
// gangs doesn't hold meanwhile.
func (c *cycle) reasonWithOwnRoom(e *entry, k *keptRoom, hopeless bool) (string, []Lack) {
	remembered, own := c.explained, c.release(k)
	c.explained = newExplained()
	reason, lacks := c.reason(e, hopeless)
	c.explained = remembered
	c.bookKept(k, own)
	return reason, lacks
}

func (c *cycle) reason(e *entry, hopeless bool) (string, []Lack) {
	if q := e.queue.ceiling(); e.ask.milli > q.limit {
		return fmt.Sprintf("needs %s, and can never start under the limit of %s of queue %q", gpuText(e.ask.milli), gpuText(q.limit), q.name), nil
	}
	if e.delayed {
		return delayReason, nil
	}
	if e.promised {
		return fmt.Sprintf("%d of %[1]d members fit once the gangs that are stopping have exited, and that room is kept for it", e.ask.size), nil
	}
	budget, q := e.queue.headroom(e.end, true)
	if hopeless {
		return c.hopelessReason(e), c.lacks(e, budget)
	}
	if budget < e.ask.milli {
		return limitReason(e, q) + c.limitNote(e, q), nil
	}
	s := c.shortage(c.now, e.ask, budget)
	if s.detail == "" && !e.ask.simple && !e.ask.examined {
		return fmt.Sprintf("each of its %s fits somewhere, but not all together in the room that it may use", plural(e.ask.size, "member")) +
			c.notes(e), nil
	}
	if s.detail == "" {
		return s.count + ", but " + c.obstacle(e), nil
	}
	reason := s.count + ": " + s.detail
	switch {
	case e.impatient:
		reason += fmt.Sprintf("; it preempts gangs once they have run for %s", span(c.config.MinRunTime))
	case e.reserved:
		reason += "; the room is reserved for it as it frees"
	}
	return reason + c.notes(e), s.lacks
}

// hopelessReason tells a gang that no node will ever suit from one whose nodes are out of service.
func (c *cycle) hopelessReason(e *entry) string {
	limit := e.queue.ceiling().limit
	s := c.shortage(c.empty(), e.ask, limit)
	if c.neverStarts(e.ask, e.queue) || e.ask.examined && !c.restored().fits(c.lasting(e.ask), limit) {
		return fmt.Sprintf("%s on the empty cluster, so it can never start on these nodes and blocks nobody: %s", s.count, s.detail)
	}
	return fmt.Sprintf("%s on the empty cluster, so it waits for nodes or GPUs that are unavailable for now, and lets others pass: %s", s.count, s.detail)
}

// lacks returns nothing for a gang that more nodes wouldn't let start.
func (c *cycle) lacks(e *entry, budget int64) []Lack {
	if budget < e.ask.milli {
		return nil
	}
	return c.shortage(c.now, e.ask, budget).lacks
}

func limitReason(e *entry, q *queue) string {
	held := max(q.held, q.settled)
	reason := fmt.Sprintf("needs %s, and queue %q holds %g of its limit of %s", gpuText(e.ask.milli), q.name, gpusOf(held), gpuText(q.limit))
	if q.keeper != nil && q.keeper != e && held+e.ask.milli <= q.limit {
		reason += ", with the rest kept for " + q.keeper.nameFor(e.Gang)
	}
	return reason
}

// obstacle says what keeps a gang out of room that is free.
func (c *cycle) obstacle(e *entry) string {
	if e.behind != nil {
		return fmt.Sprintf("the order is strict, and %s is ahead of it", e.behind.nameFor(e.Gang))
	}
	var ids []string
	timed := false
	for _, r := range c.reservations {
		if r.entry != e && e.end > r.until {
			ids, timed = append(ids, r.entry.nameFor(e.Gang)), timed || r.until != atOnce
		}
	}
	switch {
	case len(ids) == 0:
		return "not in any arrangement that was tried"
	case timed:
		return fmt.Sprintf("the room is reserved for %s; it could go first with a gang_walltime that ends before that starts", listed(ids, ", "))
	}
	return fmt.Sprintf("the room is reserved for %s, ahead of it in line", listed(ids, ", "))
}

// forecast plays the line forward, as if each gang ran to the end of its walltime and none passed
// another. It stops at the first start that walltimes don't tell.
func (c *cycle) forecast() {
	if len(c.blocked) == 0 {
		return
	}
	line := timeline{now: c.snapshot.Now, ending: c.ending()}
	if len(line.ending) == 0 {
		return
	}
	line.room = c.soon().clone()
	line.room.present = nil
	for node := range line.room.spaces {
		line.room.spaces[node].closed = false
	}
	for _, e := range c.blocked[:min(len(c.blocked), maxForecast)] {
		if e.promised || c.hopeless(e) || e.queue.budgetSoon() < e.ask.milli && !e.reserved {
			continue
		}
		if e.impatient || !line.advance(e.ask) {
			return
		}
		if !e.reserved && line.now > c.snapshot.Now {
			e.expected = line.now
		}
		line.start(e)
	}
}
