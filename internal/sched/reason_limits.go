package sched

import "fmt"

// neverWithinCounters returns the reason of a gang that some counter's limit is too low for even if nothing
// else runs, or "".
func (c *cycle) neverWithinCounters(w *waiter) string {
	wholeLimit := func(each *counter) int64 { return each.limit }
	short, rest := c.firstShortLimit(w, wholeLimit), ""
	if short.counter == nil && w.queue.counting != nil {
		short = shortModel(c.empty.room(), (*room).fits, w, w.queue.wholeBudget(w.Gang).onAnyModel(), wholeLimit)
		rest = ": other models can't make up the rest"
	}
	switch {
	case short.counter == nil:
		return ""
	case short.measure == runningJobs:
		return fmt.Sprintf("can never start, since %s may run no jobs in queue %q", userText(short.user.name), short.queue.name)
	case short.measure == modelGPUs && c.empty.fitsAllInService(w):
		return fmt.Sprintf("needs %s, and can't start under %s, so it waits for GPUs of other models that are unavailable for now",
			short.needText(w), short.limitText())
	}
	return fmt.Sprintf("needs %s, and can never start under %s%s", short.needText(w), short.limitText(), rest)
}

// counterReason returns the reason of a gang that waits for a counter's limit, or "".
func (e *explainer) counterReason(w *waiter) string {
	if w.queue.counting == nil {
		return ""
	}
	end := w.end
	if w.reserved {
		// What is reserved of the limits includes its own part.
		end = noBackfill
	}
	leftOf := func(c *counter) int64 { return c.left(w.queue, w.Gang, end, true, nil) }
	if short := e.firstShortLimit(w, leftOf); short.counter != nil {
		return short.reason(w)
	}
	if short := shortModel(e.free, (*room).mayFit, w, w.queue.budget(w.Gang, end).onAnyModel(), leftOf); short.counter != nil {
		return short.reason(w) + "; the other models have no room for it"
	}
	return ""
}

func (s shortLimit) reason(w *waiter) string {
	held := max(s.booked, s.committed)
	var reason string
	switch {
	case s.measure == runningJobs:
		reason = fmt.Sprintf("%s runs %s, and may run %d at once in queue %q", userText(s.user.name), plural(int(held), "job"), s.limit, s.queue.name)
	case s.user != nil:
		reason = fmt.Sprintf("needs %s, and %s holds %g of their limit of %s in queue %q",
			s.text(s.need), userText(s.user.name), s.shown(held), s.text(s.limit), s.queue.name)
	default:
		reason = fmt.Sprintf("needs %s, and queue %q holds %s of its limit of %s", s.needText(w), s.queue.name, s.numberText(held), s.text(s.limit))
	}
	if s.reservedFor != nil && s.reservedFor != w && held+s.need <= s.limit {
		reason += ", with the rest kept for " + s.reservedFor.nameFor(w.Gang)
	}
	return reason
}

// needText has all of a gang's GPUs in place of those of one model, which depend on where it would run.
func (s shortLimit) needText(w *waiter) string {
	if s.measure == modelGPUs {
		return gpuText(w.demand.milli)
	}
	return s.text(s.need)
}

func (c *counter) limitText() string {
	if c.user != nil {
		return fmt.Sprintf("the limit of %s of %s in queue %q", c.text(c.limit), userText(c.user.name), c.queue.name)
	}
	return fmt.Sprintf("the limit of %s of queue %q", c.text(c.limit), c.queue.name)
}

// shown returns an amount in the unit of the config, which has GPUs in place of milli.
func (c *counter) shown(amount int64) float64 {
	if c.measure == allGPUs || c.measure == modelGPUs || c.measure == poolGPUs {
		return toGPUs(amount)
	}
	return float64(amount)
}

func (c *counter) numberText(amount int64) string { return fmt.Sprintf("%.15g", c.shown(amount)) }

// text is an amount with its unit, such as "2 GPUs of model H100".
func (c *counter) text(amount int64) string {
	switch c.measure {
	case cpu:
		return fmt.Sprintf("%d MHz", amount)
	case memory:
		return fmt.Sprintf("%d MiB", amount)
	case runningJobs:
		return plural(int(amount), "running job")
	case modelGPUs:
		return fmt.Sprintf("%s of model %q", gpuText(amount), c.queue.counting.models.names[c.index])
	case allGPUs, poolGPUs:
	}
	return gpuText(amount)
}

func userText(name string) string {
	if name == "" {
		return "the unknown user"
	}
	return fmt.Sprintf("user %q", name)
}

func outOfLineReason(u *queueUser) string {
	return fmt.Sprintf("%s has %s waiting before it, and may have %d in queue %q: it joins the line when one of those has left it",
		userText(u.name), plural(len(u.inLine), "job"), u.mostInLine, u.queue.name)
}

// overtakers finds the gangs that wait behind younger ones because of fair share between users. It has the
// youngest gang so far of each queue and priority.
type overtakers map[rank]*waiter

type rank struct {
	queue    *queue
	priority int
}

// clause must be called for the gangs that have a position, in their order.
func (o overtakers) clause(w *waiter) string {
	if !w.queue.fairToUsers {
		return ""
	}
	key := rank{w.queue, w.Priority}
	switch youngest := o[key]; {
	case youngest == nil || youngest.Submitted <= w.Submitted:
		o[key] = w
	case youngest.Owner != w.Owner:
		return fmt.Sprintf("; by the fair share of queue %q, younger jobs of other users go first", w.queue.name)
	}
	return ""
}
