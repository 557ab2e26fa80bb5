package audit_test

import (
	"fmt"
	"testing"

	"caravan/e2e/chaos/audit"
)

func TestOutcomesOfAGang(t *testing.T) {
	ends := func(state audit.State, ends ...audit.End) func(*story) {
		return func(s *story) { s.attempt("g", 10, 20, ends...); s.report("g", 25, state) }
	}
	fails := func(later func(*audit.Report)) func(*story) {
		return func(s *story) {
			s.submit("g", 2, wants(audit.Failed))
			s.attempt("g", 10, 20, audit.Crashed, audit.Stopped)
			for _, moment := range []int{25, 90} {
				report := s.report("g", moment, audit.Failed)
				report.ExitCode, report.Reason = 3, "w[0] failed"
			}
			later(&s.Reports["g"][1])
		}
	}
	verdicts{
		"success":                         {ends(audit.Succeeded, audit.Done, audit.Done), nil},
		"success of a killed member":      {ends(audit.Succeeded, audit.Done, audit.Stopped), kinds(audit.FalseOutcome, audit.Lost)},
		"success of members that saved":   {ends(audit.Succeeded, audit.Saved, audit.Saved), kinds(audit.FalseOutcome, audit.Lost)},
		"failure of work that was done":   {ends(audit.Failed, audit.Done, audit.Done), kinds(audit.FalseOutcome, audit.Lost)},
		"finished work that never ends":   {ends("running", audit.Done, audit.Done), kinds(audit.Lost)},
		"a gang that never finished":      {ends("running", audit.Done, ""), kinds(audit.Lost)},
		"a gang that nobody has heard of": {func(*story) {}, kinds(audit.Lost)},
		"success too early": {func(s *story) {
			s.attempt("g", 10, 20, audit.Done, audit.Done)
			s.report("g", 18, audit.Succeeded)
		}, kinds(audit.FalseOutcome)},
		"success pieced together": {func(s *story) {
			s.attempt("g", 1, 8, audit.Stopped, audit.Done)
			ends(audit.Succeeded, audit.Done, audit.Stopped)(s)
		}, kinds(audit.FalseOutcome, audit.Lost)},
		"success of an earlier revision": {func(s *story) {
			s.submit("g", 2, func(g *audit.Gang) { g.Revision = 2 })
			ends(audit.Succeeded, audit.Done, audit.Done)(s)
		}, kinds(audit.Lost)},
		"a failure that is remembered": {fails(func(r *audit.Report) { r.Reason += "; Nomad has collected it" }), nil},
		"a forgotten exit code":        {fails(func(r *audit.Report) { r.ExitCode = 0 }), kinds(audit.ChangedOutcome)},
		"a forgotten reason":           {fails(func(r *audit.Report) { r.Reason = "it is gone" }), kinds(audit.ChangedOutcome)},
		"a forgotten failure":          {fails(func(r *audit.Report) { r.State = audit.Cancelled }), kinds(audit.ChangedOutcome, audit.Lost)},
	}.check(t, func(s *story) { s.submit("g", 2) })
}

func TestOutcomesByOneGroup(t *testing.T) {
	ends := func(worker, helper audit.End) func(*story) {
		return func(s *story) { s.attempt("g", 10, 20, worker); s.member("g", "helper[0]", 10, 22, helper) }
	}
	verdicts{
		"the deciding group finishes": {ends(audit.Done, audit.Stopped), nil},
		"only the other finishes":     {ends(audit.Stopped, audit.Done), kinds(audit.FalseOutcome, audit.Lost)},
	}.check(t, func(s *story) {
		s.submit("g", 1, func(g *audit.Gang) {
			g.Success, g.Groups = "w", append(g.Groups, audit.Group{Name: "helper", Count: 1})
		})
		s.report("g", 25, audit.Succeeded)
	})
}

func TestOutcomesOfAnElasticGroup(t *testing.T) {
	third := func(last int, end audit.End, shrinks ...int) func(*story) {
		return func(s *story) {
			s.member("g", "w[2]", 10, last, end)
			for _, moment := range shrinks {
				s.Preemptions = append(s.Preemptions, audit.Preemption{At: at(moment), Victim: "g", For: "urgent", Shrink: true})
			}
		}
	}
	neverStarts := func(shrinks ...int) func(*story) {
		return func(s *story) { third(15, "", shrinks...)(s); s.Runs = s.Runs[:len(s.Runs)-1] }
	}
	untrue := kinds(audit.FalseOutcome, audit.Lost)
	verdicts{
		"the minimum":                         {func(*story) {}, nil},
		"less than the minimum":               {func(s *story) { s.lastRun().End = audit.Stopped }, untrue},
		"shrunk while the others work":        {third(20, audit.Stopped, 18), nil},
		"shrunk just before they finish":      {third(35, audit.Saved, 29), nil},
		"shrunk to those that have finished":  {third(38, audit.Stopped, 36), untrue},
		"stopped once the others are through": {third(38, audit.Stopped), untrue},
		"a crash":                             {third(20, audit.Crashed, 18), untrue},
		"a member that vanished":              {third(15, ""), untrue},
		"a member that never started":         {neverStarts(), untrue},
		"one shrunk before its start":         {neverStarts(12), nil},
		"a restart for one that never started": {func(s *story) {
			neverStarts()(s)
			s.attempt("g", 32, 38, audit.Done, audit.Done)
		}, nil},
		"growth":                         {func(s *story) { s.member("g", "w--1[0]", 20, 38, audit.Done); s.lastRun().Attempt = "g10" }, nil},
		"a first member that comes late": {func(s *story) { s.member("g", "w[2]", 20, 38, audit.Done); s.lastRun().Attempt = "g10" }, kinds(audit.PartialStart)},
	}.check(t, func(s *story) {
		s.succeeds("urgent", 50)
		s.submit("g", 4, func(g *audit.Gang) { g.Groups[0].Min = 2 })
		s.attempt("g", 10, 30, audit.Done, audit.Done)
		s.report("g", 40, audit.Succeeded)
	})
}

func TestOutcomesOfAnArray(t *testing.T) {
	ends := func(second audit.End, state audit.State, succeeded, failed int) func(*story) {
		return func(s *story) {
			s.submit("a", 3, wants(state), func(g *audit.Gang) { g.Independent = true })
			for number, end := range []audit.End{audit.Done, second, audit.Done} {
				s.attempt(fmt.Sprintf("a/w-%d-abcdef", number), 10*number+1, 10*number+9, end)
			}
			parts := &s.report("a", 60, state).Parts
			parts.Succeeded, parts.Failed = succeeded, failed
		}
	}
	verdicts{
		"success":                       {ends(audit.Done, audit.Succeeded, 3, 0), nil},
		"failure":                       {ends(audit.Crashed, audit.Failed, 2, 1), nil},
		"success with a member stopped": {ends(audit.Stopped, audit.Succeeded, 3, 0), kinds(audit.FalseOutcome, audit.Lost)},
		"failure though all finished":   {ends(audit.Done, audit.Failed, 2, 1), kinds(audit.FalseOutcome)},
		"too many failures counted":     {ends(audit.Crashed, audit.Failed, 1, 2), kinds(audit.FalseOutcome)},
		"too many successes counted":    {ends(audit.Crashed, audit.Failed, 3, 0), kinds(audit.FalseOutcome)},
		"a member that runs again": {func(s *story) {
			ends(audit.Done, audit.Succeeded, 3, 0)(s)
			s.attempt("a/w-0-012345", 40, 50, audit.Done)
		}, kinds(audit.Rerun)},
	}.check(t, func(*story) {})
}

func TestOutcomesOfAService(t *testing.T) {
	verdicts{
		"stopped by its user":       {func(s *story) { s.report("s", 25, audit.Cancelled) }, nil},
		"reported as succeeded":     {func(s *story) { s.report("s", 25, audit.Succeeded) }, kinds(audit.FalseOutcome, audit.Lost)},
		"an update that never came": {func(s *story) { s.report("s", 25, audit.Cancelled); s.Runs[0].Revision = 0 }, kinds(audit.Lost)},
	}.check(t, func(s *story) {
		s.submit("s", 2, wants(audit.Cancelled), func(g *audit.Gang) { g.Service = true })
		s.attempt("s", 10, 20, audit.Stopped, audit.Stopped)
	})
}

func TestDependencies(t *testing.T) {
	follows := func(job string, on audit.State, placed int) func(*story) {
		return func(s *story) {
			s.succeeds("next", placed, func(g *audit.Gang) { g.After = audit.Dependency{Job: job, On: on} })
		}
	}
	early := kinds(audit.EarlyDependent)
	verdicts{
		"after success":                 {follows("good", audit.Succeeded, 30), nil},
		"after failure":                 {follows("bad", audit.Failed, 60), nil},
		"after any end":                 {follows("bad", "", 60), nil},
		"after a job without the hold":  {follows("ordinary", "", 30), nil},
		"before success":                {follows("good", audit.Succeeded, 12), early},
		"between two attempts":          {follows("bad", audit.Failed, 25), early},
		"beside a job without the hold": {follows("ordinary", "", 12), early},
		"on a failure, for success":     {follows("bad", audit.Succeeded, 60), early},
		"on a success, for failure":     {follows("good", audit.Failed, 30), early},
	}.check(t, func(s *story) {
		s.succeeds("good", 10)
		s.attempt("ordinary", 10, 20, audit.Done)
		s.submit("bad", 1, wants(audit.Failed))
		s.attempt("bad", 10, 20, audit.Crashed)
		s.attempt("bad", 40, 50, audit.Crashed)
		s.report("bad", 55, audit.Failed)
	})
}

func TestPreemptions(t *testing.T) {
	high := func(g *audit.Gang) { g.Priority = 90 }
	twice := func(between func(*story)) func(*story) {
		return func(s *story) {
			s.Preemptions = append(s.Preemptions, audit.Preemption{At: at(48), Victim: "victim", For: "urgent"})
			s.succeeds("urgent", 55, high)
			between(s)
		}
	}
	needless := kinds(audit.NeedlessPreemption)
	verdicts{
		"the preemptor starts": {func(s *story) { s.succeeds("urgent", 25, high) }, nil},
		"it never starts": {func(s *story) {
			s.submit("urgent", 1, high, wants(audit.Cancelled))
			s.report("urgent", 90, audit.Cancelled)
		}, needless},
		"it had finished on a lost node":    {func(s *story) { s.succeeds("urgent", 1, high) }, nil},
		"the victim is stopped twice":       {twice(func(*story) {}), needless},
		"a lesser job took the room":        {twice(func(s *story) { s.succeeds("lesser", 25) }), needless},
		"an equal took the room":            {twice(func(s *story) { s.succeeds("equal", 25, high) }), nil},
		"a job without the hold took it":    {twice(func(s *story) { s.attempt("ordinary", 25, 35, audit.Done) }), nil},
		"a fault took it":                   {twice(func(s *story) { s.Outages = []audit.Period{{From: at(22), Until: at(30)}} }), nil},
		"a fault that was over long before": {twice(func(s *story) { s.Outages = []audit.Period{{From: at(2), Until: at(8)}} }), needless},
	}.check(t, func(s *story) {
		s.submit("victim", 1)
		s.attempt("victim", 10, 20, audit.Saved)
		s.attempt("victim", 40, 50, audit.Saved)
		s.attempt("victim", 70, 80, audit.Done)
		s.report("victim", 85, audit.Succeeded)
		s.Preemptions = []audit.Preemption{{At: at(18), Victim: "victim", For: "urgent"}}
	})
}
