package audit

import (
	"slices"
	"time"
)

// needlessPreemptions finds jobs that were stopped for one that then didn't start: not at all, or
// not before the same victim had come back and was stopped for it again.
func (e Evidence) needlessPreemptions() (findings []Finding) {
	for i, p := range e.Preemptions {
		if !e.startedAfter(p.For, p.At) && !e.noLongerDue(p) {
			findings = append(findings, found(NeedlessPreemption, p.Victim, "it was stopped at %s for %s, which never started after that", clock(p.At), p.For))
			continue
		}
		for _, next := range e.Preemptions[i+1:] {
			if next.Victim == p.Victim && next.For == p.For && e.cameBackFirst(p, next.At) {
				findings = append(findings, found(NeedlessPreemption, p.Victim, "it was stopped for %s at %s and again at %s, and nothing else had taken the room",
					p.For, clock(p.At), clock(next.At)))
				break
			}
		}
	}
	return findings
}

func (e Evidence) startedAfter(job string, at time.Time) bool {
	return slices.ContainsFunc(e.Runs, func(run Run) bool { return run.Job == job && run.Start.After(at) })
}

// noLongerDue reports whether the preemptor was a service that had run, and that its user stopped
// or replaced, or a job whose work turned out to have been done on a node that was lost.
func (e Evidence) noLongerDue(p Preemption) bool {
	id := Submitted(p.For)
	if e.Gangs[id].Service {
		return e.startedAfter(p.For, time.Time{})
	}
	return slices.ContainsFunc(e.histories(id), func(h history) bool {
		return len(h.attempts) > 0 && h.attempts[0][0].Job == p.For && h.doneBy(p.At)
	})
}

// cameBackFirst reports whether the victim was placed again before a time, while the preemptor
// wasn't, and neither a fault nor a job that may pass the preemptor can have taken its room.
func (e Evidence) cameBackFirst(p Preemption, until time.Time) (back bool) {
	if slices.ContainsFunc(e.Outages, func(o Period) bool { return o.From.Before(until) && o.Until.After(p.At) }) {
		return false
	}
	for _, alloc := range e.Allocs {
		gang, held := e.Gangs[Submitted(alloc.Job)]
		switch {
		case alloc.Placed.Before(p.At) || alloc.Placed.After(until):
		case alloc.Job == p.Victim:
			back = true
		case !held || gang.Priority >= e.Gangs[Submitted(p.For)].Priority:
			return false
		}
	}
	return back
}
