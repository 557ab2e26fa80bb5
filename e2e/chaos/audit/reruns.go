package audit

import (
	"slices"
	"time"
)

// reruns goes by Nomad as well: work that was done on a node that was lost is rightly done again.
func (h history) reruns() (findings []Finding) {
	again := h.Again
	for i, runs := range h.attempts {
		finishers := h.finishers(runs)
		if finishers == nil || slices.ContainsFunc(finishers, func(run Run) bool { return !h.allocs[run.Alloc].Succeeded }) {
			continue
		}
		ended := lastWord(finishers)
		next := slices.IndexFunc(h.attempts[i+1:], func(later []Run) bool { return later[0].Revision == runs[0].Revision })
		if next < 0 {
			continue
		}
		// A submission after the end asks for one more run.
		if asked := slices.IndexFunc(again, func(at time.Time) bool { return at.After(ended) }); asked >= 0 {
			again = again[asked+1:]
			continue
		}
		findings = append(findings, found(Rerun, h.id, "it had finished at %s, and allocation %s ran it again", clock(ended), h.attempts[i+1+next][0].Alloc))
	}
	return findings
}

// runsAfterTheEnd finds a job that was placed and ran after Caravan had reported its outcome.
func (e Evidence) runsAfterTheEnd(id string) []Finding {
	outcomes := e.outcomes(id)
	if len(outcomes) == 0 || !e.Gangs[id].submittedOnce() {
		return nil
	}
	if run, ran := e.placedAfter(id, outcomes[0].At); ran {
		return []Finding{found(Rerun, id, "it was reported as %s at %s, and allocation %s ran it again", outcomes[0].State, clock(outcomes[0].At), run.Alloc)}
	}
	return nil
}
