package sched

import (
	"fmt"
	"slices"
)

// Walltimes is what a queue, with those above it, says of its gangs' walltimes. 0 is none.
type Walltimes struct {
	// Default is that of the nearest queue that has one, and otherwise Max. It is never above Max.
	Default Seconds
	// Max is the lowest of all, and MaxQueue the queue that sets it.
	Max      Seconds
	MaxQueue string
}

// HasWalltimes reports whether any queue has a default or a longest walltime.
func (c Config) HasWalltimes() bool {
	return slices.ContainsFunc(c.Queues, func(q Queue) bool { return q.DefaultWalltime > 0 || q.MaxWalltime > 0 })
}

// Walltimes returns those of a queue.
func (c Config) Walltimes(queue string) Walltimes {
	var w Walltimes
	for i := len(c.Queues) - 1; i >= 0; i-- {
		q := &c.Queues[i]
		if q.Name != queue {
			continue
		}
		if w.Default == 0 {
			w.Default = q.DefaultWalltime
		}
		if q.MaxWalltime > 0 && (w.Max == 0 || q.MaxWalltime < w.Max) {
			w.Max, w.MaxQueue = q.MaxWalltime, q.Name
		}
		queue = q.Parent
	}
	if w.Max > 0 && (w.Default == 0 || w.Default > w.Max) {
		w.Default = w.Max
	}
	return w
}

// Of returns the walltime of a gang that asks for one, or with 0 for none. A service gets no default,
// since nobody expects it to end unasked.
func (w Walltimes) Of(requested Seconds, service bool) Seconds {
	if requested > 0 || service {
		return requested
	}
	return w.Default
}

// Check refuses a walltime that is above the longest, as none is.
func (w Walltimes) Check(walltime Seconds) error {
	switch {
	case w.Max == 0:
	case walltime == 0:
		return fmt.Errorf("it would run without a walltime, and the max_walltime of queue %q is %s", w.MaxQueue, durationText(w.Max))
	case walltime > w.Max:
		return fmt.Errorf("its walltime of %s is above %s, the max_walltime of queue %q", durationText(walltime), durationText(w.Max), w.MaxQueue)
	}
	return nil
}

func (c Config) checkWalltimes(q Queue, report reporter) {
	switch w := c.Walltimes(q.Name); {
	case !finiteAndNotNegative(q.DefaultWalltime) || !finiteAndNotNegative(q.MaxWalltime):
		report("", "default_walltime and max_walltime must not be negative")
	case w.Max > 0 && q.DefaultWalltime > w.Max:
		report("default_walltime", "default_walltime %s is above %s, the max_walltime of queue %q",
			durationText(q.DefaultWalltime), durationText(w.Max), w.MaxQueue)
	case q.MaxWalltime > w.Max:
		report("max_walltime", "max_walltime %s is above %s, the max_walltime of queue %q",
			durationText(q.MaxWalltime), durationText(w.Max), w.MaxQueue)
	}
}
