package loop

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// reportFamily completes the report on a job that runs, or ran, as parts.
func (c *Controller) reportFamily(g *gang, out *report.Job) {
	family, spec := g.Record.DerivedJobs, g.Job.Spec
	if problem := g.Problem(); problem != nil {
		out.State = cmp.Or(out.State, report.Running)
		out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid, so no more members are started: "+problem.Error())
		return
	}
	groups := g.DerivedGroups()
	counts := &report.Parts{Succeeded: family.Succeeded.Count(), Failed: family.Failed.Count()}
	for _, group := range groups {
		counts.Total += group.Count
	}
	var waiting *report.Job
	older := 0
	for _, p := range c.families[g.key] {
		rank, current := life.RankOf(groups, *p.part)
		part := View{c}.Job(p.key)
		if part == nil || p.Job == nil || rank < 0 || !current && (part.State != report.Running || !spec.Service()) {
			continue
		}
		if spec.Kind == jobspec.Launch {
			adoptLaunch(out, part)
			continue
		}
		out.Attempt, out.Restarts = max(out.Attempt, part.Attempt), out.Restarts+part.Restarts
		for _, m := range part.Members {
			m.Rank = rank
			out.Members = append(out.Members, m)
		}
		switch {
		case !current:
			older++
		case part.State == report.Running:
			counts.Running++
		case part.State == report.Failed && spec.Service():
			counts.Failed++
		}
		if waits := part.State == report.Invalid || !part.State.Ended(); waits && part.Reason != "" && waiting == nil {
			waiting = part
		}
		out.Warnings = appendNew(out.Warnings, part.Warnings)
	}
	if spec.Kind == jobspec.Launch {
		out.State = cmp.Or(out.State, report.Starting)
		return
	}
	slices.SortStableFunc(out.Members, func(a, b report.Member) int { return a.Rank - b.Rank })
	if out.Parts = counts; g.Phase() == record.Split {
		counts.Queued = max(0, counts.Total-counts.Running-counts.Succeeded-counts.Failed)
		summarise(out, waiting, older)
	}
}

// appendNew adds a part's warnings to its parent's, up to a number that can still be read.
func appendNew(warnings, more []string) []string {
	const mostWarnings = 20
	for _, warning := range more {
		if len(warnings) < mostWarnings && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// adoptLaunch shows a launch as the gang that runs for it.
func adoptLaunch(out, part *report.Job) {
	own := *out
	*out = *part
	out.ID, out.Name, out.Submitted, out.Parent = own.ID, own.Name, own.Submitted, ""
	out.Warnings = appendNew(own.Warnings, part.Warnings)
	switch {
	case own.State != "":
		out.State, out.Reason, out.Ended = own.State, own.Reason, own.Ended
	case part.State.Ended() && part.State != report.Invalid:
		// The launch itself is about to end.
		out.State = report.Running
	}
}

func summarise(out, waiting *report.Job, older int) {
	counts := out.Parts
	out.State = report.Running
	if counts.Queued == counts.Total && older == 0 {
		out.State = report.Queued
	}
	out.Reason = fmt.Sprintf("%d of %d members run, %d wait, %d have succeeded and %d have failed",
		counts.Running, counts.Total, counts.Queued, counts.Succeeded, counts.Failed)
	if older > 0 {
		out.Reason += fmt.Sprintf("; %d of an earlier version still run", older)
	}
	if waiting != nil {
		out.Position, out.ExpectedStart, out.Lacks = waiting.Position, waiting.ExpectedStart, waiting.Lacks
		out.Reason += "; of the next, " + waiting.Reason
	}
}
