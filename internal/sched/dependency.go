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
)

// Dependency makes a gang wait for the end of another job.
type Dependency struct {
	// Job has the form of a Gang.ID, though the job may be no gang of the snapshot.
	Job     string
	On      Condition
	Outcome Outcome
}

// Met reports whether the gang need no longer wait for the job.
func (d Dependency) Met() bool {
	switch d.On {
	case AfterSuccess:
		return d.Outcome == Succeeded
	case AfterFailure:
		return d.Outcome == Failed
	default:
		return d.ended()
	}
}

func (d Dependency) ended() bool { return d.Outcome != Unfinished && d.Outcome != Unknown }

func (d Dependency) verb() string {
	return [...]string{AfterSuccess: "succeed", AfterFailure: "fail", AfterAny: "end", AfterNamesake: "end, which has its name and its owner"}[d.On]
}

// neverMet returns why a gang's dependencies can never be met, or "".
func neverMet(g *Gang) string {
	for _, d := range g.After {
		if d.ended() && !d.Met() {
			outcome := [...]string{Succeeded: "succeeded", Failed: "failed", Cancelled: "was cancelled"}[d.Outcome]
			return fmt.Sprintf("a dependency can never be met: it waits for job %q to %s, and that job %s", d.Job, d.verb(), outcome)
		}
	}
	return ""
}

// unmetDependencies says what a gang still waits for, or returns "".
func unmetDependencies(g *Gang, cycles *dependencyCycles) string {
	var jobs []string
	for _, d := range g.After {
		switch {
		case d.Outcome == Unknown:
			return fmt.Sprintf("depends on the unknown job %q, and waits until a job of that name has run", d.Job)
		case !d.Met():
			jobs = append(jobs, fmt.Sprintf("job %q to %s", d.Job, d.verb()))
		}
	}
	if len(jobs) == 0 {
		return ""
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
		if d.Outcome == Unfinished {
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
