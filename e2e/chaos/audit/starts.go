package audit

import "slices"

// partialStarts finds commands that ran before their gang was whole and prepared, and members that
// started twice in one attempt.
func (h history) partialStarts() (findings []Finding) {
	for _, runs := range h.attempts {
		needed, started := h.needed(runs), map[string]bool{}
		for _, run := range runs {
			own := h.allocs[run.Alloc]
			if ready, all := h.mostReady(run, needed); ready < all && !own.Added() {
				findings = append(findings, found(PartialStart, h.id, "allocation %s ran when %d of %d members were placed and prepared", run.Alloc, ready, all))
			} else if started[own.Name] {
				findings = append(findings, found(PartialStart, h.id, "%s started again by itself, in allocation %s", own.Name, run.Alloc))
			}
			started[own.Name] = true
		}
	}
	return findings
}

// needed is how many members each group had to have at the start of an attempt. For an elastic
// group it is all that ran in it without having been added, and at least the minimum.
func (h history) needed(runs []Run) map[string]int {
	needed := map[string]int{}
	for _, run := range runs {
		needed[h.allocs[run.Alloc].Group]++
	}
	for _, group := range h.Groups {
		needed[group.Name] = min(group.Count, max(group.least(), needed[group.Name]))
	}
	return needed
}

// mostReady is the most of all needed members that stood together, the run's own among them, and
// had prepared before it started.
func (h history) mostReady(run Run, needed map[string]int) (most, all int) {
	for _, group := range h.Groups {
		all += needed[group.Name]
	}
	own, known := h.allocs[run.Alloc]
	for _, last := range h.allocs {
		if !known || last.Placed.After(run.Start) || !own.standsAt(last.Created) {
			continue
		}
		ready := 0
		for _, group := range h.Groups {
			members := map[string]bool{}
			for _, alloc := range h.allocs {
				at, prepared := h.prepared[alloc.ID]
				if alloc.Group == group.Name && alloc.standsAt(last.Created) && (!group.Prepares || prepared && !at.After(run.Start)) {
					members[alloc.Name] = true
				}
			}
			ready += min(len(members), needed[group.Name])
		}
		most = max(most, ready)
	}
	return most, all
}

// lost finds a batch job that was to succeed and whose work is undone, and a service that never
// ran whole as it was last submitted.
func (h history) lost() []Finding {
	size := 0
	for _, group := range h.Groups {
		size += group.least()
	}
	if !h.Service && h.Want != Succeeded || slices.ContainsFunc(h.attempts, func(runs []Run) bool {
		return runs[0].Revision == h.Revision && (h.Service && len(runs) >= size || h.finishers(runs) != nil)
	}) {
		return nil
	}
	return []Finding{found(Lost, h.id, "revision %d never did its work, and the job had %d attempts", h.Revision, len(h.attempts))}
}
