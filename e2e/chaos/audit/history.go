package audit

import (
	"slices"
	"time"
)

// history is the evidence on one gang.
type history struct {
	Gang
	id     string
	allocs map[string]Alloc
	// attempts has the runs of each attempt. The journal's order is kept within and between them.
	attempts [][]Run
}

func (e Evidence) history(id string, gang Gang) history {
	h := history{Gang: gang, id: id, allocs: map[string]Alloc{}}
	for _, alloc := range e.Allocs {
		if alloc.Job == id {
			h.allocs[alloc.ID] = alloc
		}
	}
	for _, run := range e.Runs {
		if run.Job != id {
			continue
		}
		if i := slices.IndexFunc(h.attempts, func(runs []Run) bool { return runs[0].Attempt == run.Attempt }); i >= 0 {
			h.attempts[i] = append(h.attempts[i], run)
		} else {
			h.attempts = append(h.attempts, []Run{run})
		}
	}
	return h
}

// partialStarts finds commands that ran before their gang was whole, and members that started
// twice in one attempt.
func (h history) partialStarts() (findings []Finding) {
	for _, runs := range h.attempts {
		started := map[string]bool{}
		for _, run := range runs {
			name := h.allocs[run.Alloc].Name
			if placed := h.mostPlaced(run); placed < h.Members {
				findings = append(findings, found(PartialStart, h.id, "allocation %s ran when %d of %d members were placed", run.Alloc, placed, h.Members))
			} else if started[name] {
				findings = append(findings, found(PartialStart, h.id, "%s started again by itself, in allocation %s", name, run.Alloc))
			}
			started[name] = true
		}
	}
	return findings
}

// mostPlaced is the most members that stood together, the run's own among them, before it started.
func (h history) mostPlaced(run Run) (most int) {
	own, known := h.allocs[run.Alloc]
	for _, last := range h.allocs {
		if !known || last.Placed.After(run.Start) || !own.standsAt(last.Created) {
			continue
		}
		members := map[string]bool{}
		for _, alloc := range h.allocs {
			if alloc.standsAt(last.Created) {
				members[alloc.Name] = true
			}
		}
		most = max(most, len(members))
	}
	return most
}

// done reports whether every member did all its work in one attempt.
func (h history) done(runs []Run) bool {
	return len(runs) >= h.Members && !slices.ContainsFunc(runs, func(run Run) bool { return !run.Done })
}

func (h history) lost() []Finding {
	if slices.ContainsFunc(h.attempts, func(runs []Run) bool { return runs[0].Revision == h.Revision && h.done(runs) }) {
		return nil
	}
	return []Finding{found(Lost, h.id, "revision %d never finished, and the job had %d attempts", h.Revision, len(h.attempts))}
}

// reruns goes by Nomad as well: work that was done on a node that was lost is rightly done again.
func (h history) reruns() (findings []Finding) {
	again := h.Again
	for i, runs := range h.attempts {
		if !h.done(runs) || slices.ContainsFunc(runs, func(run Run) bool { return !h.allocs[run.Alloc].Succeeded }) {
			continue
		}
		ended := slices.MaxFunc(runs, func(a, b Run) int { return a.Last.Compare(b.Last) }).Last
		next := slices.IndexFunc(h.attempts[i+1:], func(later []Run) bool { return later[0].Revision == runs[0].Revision })
		if next < 0 {
			continue
		}
		// A submission after the end asks for one more run.
		if asked := slices.IndexFunc(again, func(at time.Time) bool { return at.After(ended) }); asked >= 0 {
			again = again[asked+1:]
			continue
		}
		findings = append(findings, found(Rerun, h.id, "it had finished at %s, and allocation %s ran it again",
			ended.Format(time.StampMilli), h.attempts[i+1+next][0].Alloc))
	}
	return findings
}
