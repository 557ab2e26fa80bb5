package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// history is the evidence on members that start and stop together: a gang, or one independent member.
type history struct {
	Gang
	id       string
	allocs   map[string]Alloc
	prepared map[string]time.Time
	shrinks  []time.Time
	// attempts has the runs of each attempt. The journal's order is kept within and between them.
	attempts [][]Run
}

// histories returns that of a gang, or one for each independent member.
func (e Evidence) histories(id string) []history {
	gang := e.Gangs[id]
	if !gang.Independent {
		return []history{e.history(id, gang, func(job string) bool { return job == id })}
	}
	var members []history
	for _, group := range gang.Groups {
		alone := gang
		alone.Groups = []Group{{Name: group.Name, Count: 1, Prepares: group.Prepares}}
		for number := range group.Count {
			member := fmt.Sprintf("%s/%s-%d", id, group.Name, number)
			members = append(members, e.history(member, alone, func(job string) bool { return strings.HasPrefix(job, member+"-") }))
		}
	}
	return members
}

func (e Evidence) history(id string, gang Gang, includes func(job string) bool) history {
	h := history{Gang: gang, id: id, allocs: map[string]Alloc{}, prepared: e.Prepared}
	for _, alloc := range e.Allocs {
		if includes(alloc.Job) {
			h.allocs[alloc.ID] = alloc
		}
	}
	for _, p := range e.Preemptions {
		if p.Shrink && includes(p.Victim) {
			h.shrinks = append(h.shrinks, p.At)
		}
	}
	for _, run := range e.Runs {
		if !includes(run.Job) {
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

// least is how many members the group can't do without.
func (g Group) least() int { return cmp.Or(g.Min, g.Count) }

// finishers returns the runs that did the job's work in an attempt, or nil if that wasn't done.
func (h history) finishers(runs []Run) (all []Run) {
	for _, group := range h.Groups {
		if h.Success != "" && h.Success != group.Name {
			continue
		}
		var done, cut []Run
		for _, run := range runs {
			switch {
			case h.allocs[run.Alloc].jobspecGroup() != group.Name:
			case run.End == Done:
				done = append(done, run)
			default:
				cut = append(cut, run)
			}
		}
		if group.Min > 0 {
			cut = append(cut, h.neverStarted(group, runs)...)
		}
		if len(done) < group.least() || slices.ContainsFunc(cut, func(run Run) bool { return group.Min == 0 || !h.handedOver(run, done) }) {
			return nil
		}
		all = append(all, done...)
	}
	return all
}

// neverStarted returns an empty run for each member that was placed with those that started an
// attempt, and wrote nothing. An elastic group's size doesn't tell that one is missing.
func (h history) neverStarted(group Group, runs []Run) (silent []Run) {
	var placed uint64
	started := map[string]bool{}
	for _, run := range runs {
		if alloc := h.allocs[run.Alloc]; !alloc.Added() {
			placed, started[alloc.Name] = max(placed, alloc.Created), true
		}
	}
	for _, alloc := range h.allocs {
		if alloc.Group == group.Name && alloc.standsAt(placed) && !started[alloc.Name] {
			silent = append(silent, Run{Alloc: alloc.ID})
		}
	}
	return silent
}

// handedOver reports whether a member of an elastic group left its work to the others: it was let
// go while one of them, as far as Nomad knew, was still working.
func (h history) handedOver(cut Run, done []Run) bool {
	var letGo time.Time
	if cut.End == Stopped || cut.End == Saved {
		letGo = cut.Last
	}
	for _, at := range h.shrinks {
		if cut.End != Crashed && at.After(h.allocs[cut.Alloc].Placed) && (cut.End == "" || at.Before(cut.Last)) {
			letGo = at
		}
	}
	return !letGo.IsZero() && slices.ContainsFunc(done, func(run Run) bool {
		return run.Last.After(letGo) || h.allocs[run.Alloc].LeftAt.After(letGo)
	})
}

// doneBy reports whether some attempt had done the work by a time.
func (h history) doneBy(at time.Time) bool {
	return slices.ContainsFunc(h.attempts, func(runs []Run) bool {
		finishers := h.finishers(runs)
		return finishers != nil && !lastWord(finishers).After(at)
	})
}

// countDoneBy is how many of the histories had their work done by a time.
func countDoneBy(histories []history, at time.Time) (done int) {
	for _, h := range histories {
		if h.doneBy(at) {
			done++
		}
	}
	return done
}

func lastWord(runs []Run) time.Time {
	return slices.MaxFunc(runs, func(a, b Run) int { return a.Last.Compare(b.Last) }).Last
}

// placedAfter returns a run of a job, or of its independent members, that Nomad placed after a time.
func (e Evidence) placedAfter(id string, at time.Time) (Run, bool) {
	for _, run := range e.Runs {
		if Submitted(run.Job) == id && e.Allocs[run.Alloc].Placed.After(at) {
			return run, true
		}
	}
	return Run{}, false
}
