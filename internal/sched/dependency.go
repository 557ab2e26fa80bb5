package sched

import (
	"fmt"
	"maps"
	"slices"
)

// Outcome is how a job that a gang depends on has ended.
type Outcome int

// The outcomes.
const (
	Unfinished Outcome = iota
	Succeeded
	Failed
	Cancelled
	// Unknown is for a job that neither exists nor is remembered.
	Unknown
)

// Condition is what a dependency waits for.
type Condition int

// The conditions.
const (
	AfterSuccess Condition = iota
	AfterFailure
	AfterAny
	// AfterNamesake is AfterAny for a singleton, and a job of its name and its owner.
	AfterNamesake
	// AfterStart is met by the job's start, or by its end without one.
	AfterStart
	// AfterNoSuccess is met by a failure and by a cancel.
	AfterNoSuccess
)

// Dependency makes a gang wait for the start or the end of another job.
type Dependency struct {
	// Job has the form of a Gang.ID, though the job may be no gang of the snapshot.
	Job     string
	On      Condition
	Outcome Outcome
	// Delay is how long after the start an AfterStart is met, and Started says that this moment has come.
	Delay   Seconds
	Started bool
	// Alternative is set on each of a gang's dependencies by AnyOf, if none is met.
	Alternative bool
}

// AnyOf returns the dependencies for a gang that needs only one of some to be met. Those are none once one is, and
// otherwise the ones that still can be, or else all.
func AnyOf(dependencies []Dependency) []Dependency {
	if slices.ContainsFunc(dependencies, Dependency.Met) {
		return nil
	}
	open := slices.DeleteFunc(slices.Clone(dependencies), Dependency.Doomed)
	if len(open) == 0 {
		return dependencies
	}
	for i := range open {
		open[i].Alternative = len(open) > 1
	}
	return open
}

// Met reports whether the gang need no longer wait for the job.
func (d Dependency) Met() bool {
	switch d.On {
	case AfterSuccess:
		return d.Outcome == Succeeded
	case AfterFailure:
		return d.Outcome == Failed
	case AfterNoSuccess:
		return d.Outcome == Failed || d.Outcome == Cancelled
	case AfterStart:
		return d.Started
	default:
		return d.ended()
	}
}

// Doomed reports whether the dependency can never be met.
func (d Dependency) Doomed() bool { return d.On != AfterStart && d.ended() && !d.Met() }

func (d Dependency) ended() bool { return d.Outcome != Unfinished && d.Outcome != Unknown }

// Verb says what the job must do, as in "waits for it to succeed".
func (d Dependency) Verb() string {
	if d.Delay > 0 {
		return "have started " + durationText(d.Delay) + " ago"
	}
	return [...]string{
		AfterSuccess: "succeed", AfterFailure: "fail", AfterAny: "end", AfterNamesake: "end, which has its name and its owner",
		AfterStart: "start", AfterNoSuccess: "fail or be cancelled",
	}[d.On]
}

// neverMet returns why a gang's dependencies can never be met, or "".
func neverMet(g *Gang) string {
	for _, d := range g.After {
		if d.Doomed() {
			outcome := [...]string{Succeeded: "succeeded", Failed: "failed", Cancelled: "was cancelled"}[d.Outcome]
			return fmt.Sprintf("a dependency can never be met: it waits for job %q to %s, and that job %s", d.Job, d.Verb(), outcome)
		}
	}
	return ""
}

// unmetDependencies says what a gang still waits for, or returns "".
func unmetDependencies(g *Gang, cycles *dependencyCycles) string {
	var jobs []string
	for _, d := range g.After {
		switch {
		case d.Outcome == Unknown && d.Alternative:
			jobs = append(jobs, fmt.Sprintf("the unknown job %q to %s", d.Job, d.Verb()))
		case d.Outcome == Unknown && !d.Met():
			return fmt.Sprintf("depends on the unknown job %q, and waits until a job of that name has run", d.Job)
		case !d.Met():
			jobs = append(jobs, fmt.Sprintf("job %q to %s", d.Job, d.Verb()))
		}
	}
	if len(jobs) == 0 {
		return ""
	}
	if g.After[0].Alternative {
		return fmt.Sprintf("0 of %d dependencies met, and one is enough: waits for %s", len(jobs), joinFirstFew(jobs, ", or "))
	}
	if cycle := cycles.of(g); cycle != "" {
		return "waits in a cycle of dependencies, " + cycle + ": stop or change one of these jobs"
	}
	return fmt.Sprintf("%d of %d dependencies met: waits for %s", len(g.After)-len(jobs), len(g.After), joinFirstFew(jobs, ", "))
}

// dependencyCycles finds the waiting gangs that wait for each other.
type dependencyCycles struct {
	gangs []unreadyGang
	// texts describes the cycle that each gang waits in, by ID. It is nil until it is needed.
	texts map[string]string
	// The search is depth-first. unvisited has the gangs that it has yet to reach, and depth has the
	// position of each gang that is in path.
	unvisited map[string]*Gang
	path      []string
	depth     map[string]int
}

// of describes the cycle that a gang waits in, as in "a -> b -> a", or returns "".
func (c *dependencyCycles) of(g *Gang) string {
	if c.texts == nil {
		c.texts, c.unvisited, c.depth = map[string]string{}, map[string]*Gang{}, map[string]int{}
		for _, unready := range c.gangs {
			if len(unready.After) > 0 {
				c.unvisited[unready.ID] = unready.Gang
			}
		}
		for _, id := range slices.Sorted(maps.Keys(c.unvisited)) {
			c.visit(id)
		}
	}
	return c.texts[g.ID]
}

func (c *dependencyCycles) visit(id string) {
	if depth, onPath := c.depth[id]; onPath {
		c.record(c.path[depth:])
		return
	}
	g := c.unvisited[id]
	if g == nil {
		return
	}
	delete(c.unvisited, id)
	c.depth[id], c.path = len(c.path), append(c.path, id)
	for _, d := range g.After {
		if d.Outcome == Unfinished && !d.Met() && !d.Alternative {
			c.visit(d.Job)
		}
	}
	delete(c.depth, id)
	c.path = c.path[:len(c.path)-1]
}

func (c *dependencyCycles) record(cycle []string) {
	if c.texts[cycle[len(cycle)-1]] != "" {
		return
	}
	text := joinFirstFew(cycle, " -> ") + " -> " + cycle[0]
	for _, id := range cycle {
		c.texts[id] = text
	}
}
