package loop

import (
	"context"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

func (c *Controller) dependencies(g *gang) []sched.Dependency {
	var after []sched.Dependency
	for _, a := range g.Spec().Options.After {
		key := jobspec.Key{Namespace: g.key.Namespace, ID: a.Job}
		state := c.outcome(key)
		if g.Record != nil && g.Record.DependencyOutcomes[a.Job] != "" {
			state = report.State(g.Record.DependencyOutcomes[a.Job])
		}
		outcome := map[report.State]sched.Outcome{
			report.Succeeded: sched.Succeeded, report.Failed: sched.Failed, report.Cancelled: sched.Cancelled, "": sched.Unknown,
		}[state]
		after = append(after, sched.Dependency{Job: key.String(), On: a.On, Outcome: outcome})
	}
	return after
}

// outcome returns how a job has ended, Running if it hasn't, or "" if it is unknown.
func (c *Controller) outcome(key jobspec.Key) report.State {
	entry := c.mirror.Entry(key)
	if g := c.gangs[key]; g != nil {
		// A record that is about to be replaced is of an earlier run.
		if g.Record != nil && g.Record.Phase == record.Done && g.trouble == nil {
			return report.State(g.Record.Outcome)
		}
		return report.Running
	}
	if entry.Job != nil {
		if outcome := c.remembered(key); outcome != "" && c.plain.noted[key] == entry.Job.Index && entry.Job.Dead {
			return outcome
		}
		return plainOutcome(entry.Job, entry.Allocs)
	}
	return c.remembered(key)
}

// remembered returns how the last job with an ID has ended, with or without the hold, or "".
func (c *Controller) remembered(key jobspec.Key) report.State {
	if outcome, unsaved := c.plain.unsaved[key]; unsaved {
		return report.State(outcome)
	}
	switch held, plain := c.history.Find(key), c.history.FindPlain(key); {
	case plain != nil && (held == nil || plain.Ended.After(held.Ended)):
		return report.State(plain.Outcome)
	case held != nil:
		return report.State(held.Outcome)
	}
	return ""
}

// keepOutcomes copies the outcomes that waiting gangs depend on into their own records, where
// neither garbage collection nor a rerun of the earlier job can change them.
func (c *Controller) keepOutcomes(ctx context.Context) {
	var tasks []task
	for _, g := range c.gangs {
		if !g.held() || len(g.Job.Spec.Options.After) == 0 || g.trouble != nil || !g.Admissible() {
			continue
		}
		r, news := g.EditRecord(), false
		for _, a := range g.Job.Spec.Options.After {
			state := c.outcome(jobspec.Key{Namespace: g.key.Namespace, ID: a.Job})
			if r.DependencyOutcomes[a.Job] != "" || state == "" || !state.Ended() {
				continue
			}
			if r.DependencyOutcomes == nil {
				r.DependencyOutcomes = map[string]record.Outcome{}
			}
			r.DependencyOutcomes[a.Job], news = record.Outcome(state), true
		}
		if news {
			tasks = append(tasks, c.acts(g, &life.Action{Save: r}))
		}
	}
	c.work(ctx, tasks)
}
