package snapshot

import (
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Dependencies returns those of a held job, each with how the other job has ended so far.
func Dependencies(s *state.State, j *state.Job) []sched.Dependency {
	return byMode(j, listDependencies(s, j))
}

// byMode applies gang_after_mode to all of a job's dependencies.
func byMode(j *state.Job, all []sched.Dependency) []sched.Dependency {
	switch options := &j.Spec().Options; {
	case !options.AfterAnyOne:
		return all
	case options.Singleton && j.AwaitsNamesake == "":
		return nil
	}
	return sched.AnyOf(all)
}

func listDependencies(s *state.State, j *state.Job) []sched.Dependency {
	var dependencies []sched.Dependency
	for _, after := range j.Spec().Options.After {
		key := jobspec.Key{Namespace: j.Key.Namespace, ID: after.Job}
		outcome, known := s.Outcome(key)
		if j.Record != nil && j.Record.DependencyOutcomes[after.Job] != "" {
			outcome, known = j.Record.DependencyOutcomes[after.Job], true
		}
		dependency := sched.Dependency{Job: key.String(), On: after.On, Outcome: schedOutcomes[outcome]}
		if !known {
			dependency.Outcome = sched.Unknown
		}
		if after.On == sched.AfterStart {
			start := s.AwaitedStart(j, after)
			dependency.Delay, dependency.Started = after.Delay.Seconds(), !start.IsZero() && (after.Delay == 0 || !s.Now.Before(start.Add(after.Delay)))
		}
		dependencies = append(dependencies, dependency)
	}
	if j.AwaitsNamesake != "" {
		namesake := jobspec.Key{Namespace: j.Key.Namespace, ID: j.AwaitsNamesake}
		dependencies = append(dependencies, sched.Dependency{Job: namesake.String(), On: sched.AfterNamesake})
	}
	return dependencies
}

var schedOutcomes = map[record.Outcome]sched.Outcome{
	"": sched.Unfinished, record.Succeeded: sched.Succeeded, record.Failed: sched.Failed, record.Cancelled: sched.Cancelled,
}

// AllMet reports whether no dependency keeps its job waiting.
func AllMet(dependencies []sched.Dependency) bool {
	return !slices.ContainsFunc(dependencies, func(d sched.Dependency) bool { return !d.Met() })
}

// expectedDependencies is Dependencies, but takes a job whose end is still being saved to have ended. That
// job's room is free already, and would otherwise go to a gang that comes after this one.
func (t *translation) expectedDependencies() []sched.Dependency {
	dependencies := listDependencies(t.state, t.job)
	for i, after := range t.job.Spec().Options.After {
		if dependencies[i].Outcome != sched.Unfinished || after.On == sched.AfterStart {
			continue
		}
		if outcome := t.expectedOutcome(jobspec.Key{Namespace: t.job.Key.Namespace, ID: after.Job}); outcome != "" {
			dependencies[i].Outcome, t.tentative = schedOutcomes[outcome], true
		}
	}
	return byMode(t.job, dependencies)
}

// expectedOutcome returns the outcome that a job is about to get, or "".
func (b *build) expectedOutcome(key jobspec.Key) record.Outcome {
	outcome, known := b.expectedOutcomes[key]
	if j := b.state.Jobs[key]; !known && j != nil && j.Managed {
		if r := expectedEnd(b.state, j).Record; r != nil && r.Phase == record.Done {
			outcome = r.Outcome
		}
		b.expectedOutcomes[key] = outcome
	}
	return outcome
}

// expectedEnd returns a job with the record that ends its run, if only unfinished writes keep it from that.
// Otherwise the record is in another phase, or is the job's own.
func expectedEnd(s *state.State, j *state.Job) *state.Job {
	derived := s.DerivedJobs(j.Key)
	if j.Idle() && !slices.ContainsFunc(derived, func(d *state.Job) bool { return !d.Idle() }) {
		return j
	}
	expected := *j.AfterWork()
	expected.Record = expected.ExpectedRecord()
	if expected.HasSpec() && expected.Phase() == record.Split {
		for i := range derived {
			derived[i] = expectedEnd(s, derived[i])
		}
		if action, _, _ := expected.NextForDerived(state.AsDerivedJobs(derived)); action != nil && action.Save != nil {
			expected.Record = action.Save
		}
	}
	return &expected
}
