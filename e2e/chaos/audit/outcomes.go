package audit

import (
	"slices"
	"strings"
)

// outcomes returns the reports in which a job had ended.
func (e Evidence) outcomes(id string) []Report {
	return slices.DeleteFunc(slices.Clone(e.Reports[id]), func(r Report) bool { return !r.State.Ended() })
}

// falseOutcomes holds each reported outcome against the work that was done by then.
func (e Evidence) falseOutcomes(id string, histories []history) (findings []Finding) {
	for _, r := range e.outcomes(id) {
		done := countDoneBy(histories, r.At)
		undone := len(histories) - done
		switch {
		case r.State == Succeeded && undone > 0:
			findings = append(findings, found(FalseOutcome, id, "it was reported as succeeded at %s, and its work wasn't done", clock(r.At)))
		case r.State == Failed && undone == 0:
			findings = append(findings, found(FalseOutcome, id, "it was reported as failed at %s (%s), and its work was done", clock(r.At), r.Reason))
		case r.Parts.Succeeded > done || r.Parts.Failed > undone:
			findings = append(findings, found(FalseOutcome, id, "%d members were reported as succeeded and %d as failed at %s, and %d of %d had done their work",
				r.Parts.Succeeded, r.Parts.Failed, clock(r.At), done, len(histories)))
		}
	}
	return findings
}

// changedOutcomes finds an outcome, or a failure's exit code or reason, that didn't stay as it was
// first reported, such as through a collection.
func (e Evidence) changedOutcomes(id string) []Finding {
	// The reason of a collected job may be shortened, and have words added.
	const keptOfReason = 60
	outcomes := e.outcomes(id)
	if len(outcomes) == 0 || !e.Gangs[id].submittedOnce() {
		return nil
	}
	first := outcomes[0]
	for _, r := range outcomes {
		lostReason := r.State == Failed && !strings.Contains(r.Reason, first.Reason[:min(len(first.Reason), keptOfReason)])
		if r.State != first.State || r.ExitCode != first.ExitCode || lostReason {
			return []Finding{found(ChangedOutcome, id, "it was %s with %d (%s) at %s, and %s with %d (%s) at %s",
				first.State, first.ExitCode, first.Reason, clock(first.At), r.State, r.ExitCode, r.Reason, clock(r.At))}
		}
	}
	return nil
}

// missedOutcome finds a job whose last report isn't the outcome that it was made to have.
func (e Evidence) missedOutcome(id string) []Finding {
	reports, want := e.Reports[id], e.Gangs[id].Want
	if len(reports) == 0 {
		return []Finding{found(Lost, id, "Caravan never reported on it")}
	}
	if last := reports[len(reports)-1]; last.State != want {
		return []Finding{found(Lost, id, "it should be %s, and is %s (%s)", want, last.State, last.Reason)}
	}
	return nil
}

// earlyDependent finds a job that ran before the one that it waits for had ended as it must.
func (e Evidence) earlyDependent(id string) []Finding {
	after := e.Gangs[id].After
	first := slices.IndexFunc(e.Runs, func(run Run) bool { return Submitted(run.Job) == id })
	if after.Job == "" || first < 0 {
		return nil
	}
	start := e.Runs[first].Start
	early := func(what string) []Finding {
		return []Finding{found(EarlyDependent, id, "it started at %s, and %s %s", clock(start), after.Job, what)}
	}
	if run, ran := e.placedAfter(after.Job, start); ran {
		return early("was placed later, as allocation " + run.Alloc)
	}
	if slices.ContainsFunc(e.Runs, func(run Run) bool {
		return Submitted(run.Job) == after.Job && run.End == Done && run.Last.After(start) && e.Allocs[run.Alloc].Succeeded
	}) {
		return early("was still at work")
	}
	if _, held := e.Gangs[after.Job]; !held {
		return nil
	}
	histories := e.histories(after.Job)
	switch done := countDoneBy(histories, start) == len(histories); {
	case after.On == Succeeded && !done:
		return early("hadn't done its work")
	case after.On == Failed && done:
		return early("had done its work")
	}
	return nil
}
