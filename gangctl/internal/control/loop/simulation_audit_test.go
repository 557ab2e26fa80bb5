package loop_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/gate"
)

const (
	timeFormat = "04:05.000"
	// maxLag is the longest that the connection keeps a live controller from learning of something, or its
	// answer from arriving.
	maxLag = 15 * time.Second
)

// audit has what really happened in a simulation that has ended. Its methods check the promises against that.
type audit struct {
	*simulation
	// These are copies, since the simulation's goroutines still run.
	outages         []period
	disruptedWrites []disruptedWrite
	samples         []sample
	logged          []loggedReason

	members  []nomadtest.Member
	attempts []*attempt
}

// attempt is the allocations that were placed with one token, or of one job without the hold.
type attempt struct {
	job      *job
	revision int
	// groups are as that revision was submitted.
	groups []group
	// independentRank is the rank of an independent member, or "".
	independentRank string
	members         []nomadtest.Member
	// ranBeforeMoves is the most of its walltime that earlier attempts may have used.
	ranBeforeMoves time.Duration
}

func (sim *simulation) audit() *audit {
	a := &audit{simulation: sim, members: sim.nomad.History()}
	sim.mutex.Lock()
	defer sim.mutex.Unlock()
	a.disruptedWrites, a.samples, a.logged = slices.Clone(sim.disruptedWrites), slices.Clone(sim.samples), slices.Clone(sim.logged)
	for _, outage := range sim.outages {
		a.outages = append(a.outages, *outage)
	}
	byToken := map[string]*attempt{}
	for _, m := range a.members {
		token := cmp.Or(m.Token, m.Job)
		if byToken[token] == nil {
			revision, _ := strconv.Atoi(m.Env[envRevision]) // The simulation has set it.
			j := sim.jobs[slices.IndexFunc(sim.jobs, func(j *job) bool { return j.id == m.Env[envJob] })]
			groups := j.actions[slices.IndexFunc(j.actions, func(action userAction) bool { return action.revision == revision })].groups
			byToken[token] = &attempt{job: j, revision: revision, groups: groups, independentRank: m.Env[gate.EnvIndex]}
			a.attempts = append(a.attempts, byToken[token])
		}
		byToken[token].members = append(byToken[token].members, m)
	}
	if sim.features[moves] {
		a.noteTimeBeforeMoves()
	}
	return a
}

func (a *audit) attemptsOf(j *job) []*attempt {
	return slices.DeleteFunc(slices.Clone(a.attempts), func(att *attempt) bool { return att.job != j })
}

// laterAttempts returns the later attempts at the same work: the same revision, and the same independent member.
func (a *audit) laterAttempts(att *attempt) []*attempt {
	return slices.DeleteFunc(slices.Clone(a.attempts[slices.Index(a.attempts, att)+1:]), func(other *attempt) bool {
		return other.job != att.job || other.revision != att.revision || other.independentRank != att.independentRank
	})
}

// specGroup is the group of the jobspec that a member is of, also if it was added by growth.
func specGroup(m nomadtest.Member) string {
	name, _, _ := strings.Cut(m.Group, "--")
	return name
}

func addedByGrowth(m nomadtest.Member) bool { return specGroup(m) != m.Group }

// lastCommand returns the zero Command for a member that never ran one.
func lastCommand(m nomadtest.Member) nomadtest.Command {
	if len(m.Commands) == 0 {
		return nomadtest.Command{}
	}
	return m.Commands[len(m.Commands)-1]
}

// finished reports whether a member did its work. One that ignored a signal and then exited with 0
// can't be told from one that saved, so it may count either way: certain leaves it out.
func finished(m nomadtest.Member, certain bool) bool {
	c := lastCommand(m)
	// Nomad shows a signal as the task's, also after its command was restarted.
	signalled := m.SignalledEarly || slices.ContainsFunc(m.Commands, func(c nomadtest.Command) bool { return !c.Signalled.IsZero() })
	return c.Ending == nomadtest.Exited && c.ExitCode == 0 && (!certain || !signalled)
}

func crashed(m nomadtest.Member) bool {
	return lastCommand(m).Ending == nomadtest.Exited && lastCommand(m).ExitCode != 0
}

// happenedBy reports whether something had happened at or before a time. A zero time never happened.
func happenedBy(happened, at time.Time) bool { return !happened.IsZero() && !happened.After(at) }

// earliest returns the first of some times, ignoring zero ones.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || happenedBy(t, first) {
			first = t
		}
	}
	return first
}

func (att *attempt) placedAt() time.Time { return att.members[0].Placed }

// startedAt is when its first command started, or zero.
func (att *attempt) startedAt() (first time.Time) {
	for _, m := range att.members {
		if len(m.Commands) > 0 {
			first = earliest(first, m.Commands[0].Started)
		}
	}
	return first
}

func (att *attempt) anyMember(wanted func(nomadtest.Member) bool) bool {
	return slices.ContainsFunc(att.members, wanted)
}

// solo reports whether the attempt is of a gang of one, which has no gate.
func (att *attempt) solo() bool {
	return att.job.independent || len(att.groups) == 1 && att.groups[0].min == 0 && att.job.framework == "" && att.members[0].Count == 1
}

// minMembers is the fewest members that a group may run with.
func (att *attempt) minMembers(g group) int {
	switch {
	case att.job.independent:
		return 1
	case g.min > 0:
		return g.min
	case g.name != "a":
		return g.count
	}
	// The counts that may be meant are the one when it was admitted, and those asked for since.
	least := 0
	for _, action := range att.job.actions {
		if least == 0 || action.at.Before(att.placedAt().Add(-maxLag)) {
			least = action.groups[0].count
		} else if !action.at.After(att.placedAt()) {
			least = min(least, action.groups[0].count)
		}
	}
	return least
}

// workDoneAt is when the attempt had done its job's work, or zero. The members of an elastic group take
// over the work of one that is stopped, but only if one of them is still at work then. Some cases
// may count either way, such as a member that finishes as its whole gang is being stopped: certain
// leaves them out.
func (att *attempt) workDoneAt(certain bool) (at time.Time) {
	if att.job.service {
		return at
	}
	for _, g := range att.groups {
		if att.job.successGroup != "" && att.job.successGroup != g.name {
			continue
		}
		var firstFinish, lastFinish, lastStop time.Time
		finishers := 0
		for _, m := range att.members {
			c := lastCommand(m)
			switch {
			case specGroup(m) != g.name:
			case c.Started.IsZero():
				awaited := m.Refused == "" && m.Dismissed.After(att.startedAt()) || !m.OutOfTouch.IsZero()
				if certain && !addedByGrowth(m) && !m.Ready.IsZero() && awaited {
					// Its release was lost or late, and its peers may have left its share of the work to it.
					return time.Time{}
				}
			case finished(m, certain):
				finishers, firstFinish, lastFinish = finishers+1, earliest(firstFinish, c.Ended), latest(lastFinish, c.Ended)
			case c.Ended.IsZero(), certain && (crashed(m) || c.Ending == nomadtest.Died || g.min == 0):
				return time.Time{}
			default:
				lastStop = latest(lastStop, earliest(c.Signalled, c.Told, c.Ended, m.Dismissed))
			}
		}
		if finishers < att.minMembers(g) || lastStop.After(lastFinish) || certain && lastStop.Add(checkpointGrace+maxLag).After(firstFinish) {
			return time.Time{}
		}
		at = latest(at, lastFinish)
	}
	// The deciding group may exit with 0 just because the others have saved.
	if certain && att.job.successGroup != "" && att.anyMember(func(m nomadtest.Member) bool { return happenedBy(lastCommand(m).Signalled, at.Add(maxLag)) }) {
		return time.Time{}
	}
	return at
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// endIsUnknowable reports whether no controller could have learned how a member ended: Nomad never heard
// of it in time, or collected it around an outage. This is the promises' one limit on outcomes.
func (a *audit) endIsUnknowable(m nomadtest.Member) bool {
	if len(m.Commands) == 0 {
		return false
	}
	if m.Reported.IsZero() || happenedBy(m.OutOfTouch, m.Reported) {
		return true
	}
	return slices.ContainsFunc(a.outages, func(outage period) bool {
		return outage.overlaps(m.Reported, m.Reported.Add(maxLag)) && happenedBy(m.Deleted, outage.to.Add(maxLag))
	})
}

// collectedUnseen reports whether a member of an attempt was collected before a controller could
// record its end.
func (a *audit) collectedUnseen(att *attempt) bool {
	return att.anyMember(func(m nomadtest.Member) bool {
		lostUnseen := !m.OutOfTouch.IsZero() && happenedBy(m.Deleted, m.OutOfTouch.Add(maxLag)) && a.outageWithin(m.OutOfTouch, m.Deleted.Add(maxLag))
		return lostUnseen || !m.Reported.IsZero() && m.OutOfTouch.IsZero() && a.endIsUnknowable(m)
	})
}

func (a *audit) outageWithin(from, to time.Time) bool {
	return slices.ContainsFunc(a.outages, func(p period) bool { return p.overlaps(from, to) })
}

// nodeHadTrouble reports whether a node had some kind of trouble within a time. "" is any node.
func (a *audit) nodeHadTrouble(node string, from, to time.Time, kinds ...feature) bool {
	return slices.ContainsFunc(a.troubles, func(trouble *nodeTrouble) bool {
		return (node == "" || node == nomadtest.NodeID(trouble.node)) && slices.Contains(kinds, trouble.kind) && trouble.overlaps(from, to)
	})
}

// trueForLongerThan returns a sample at which a condition had held for longer than length, counting only while one
// controller led and had every event. It returns nil if there is none.
func (a *audit) trueForLongerThan(length time.Duration, condition func(sample) bool) *sample {
	seconds := 0
	for i, s := range a.samples {
		if !condition(s) || i > 0 && s.term != a.samples[i-1].term {
			seconds = 0
		} else if s.caughtUp {
			seconds++
		}
		if seconds > int(length.Seconds()) {
			return &s
		}
	}
	return nil
}

// reportBrokenPromise fails the test, with the timeline of the job.
func (a *audit) reportBrokenPromise(promise int, j *job, format string, args ...any) {
	a.Helper()
	for i, arg := range args {
		if at, ok := arg.(time.Time); ok {
			args[i] = at.Format(timeFormat)
		}
	}
	a.Errorf("promise %d is broken: job %q %s\n%s", promise, j.id, fmt.Sprintf(format, args...), a.timeline(j))
}

func (a *audit) timeline(j *job) string {
	var text strings.Builder
	fmt.Fprintf(&text, "  service=%t unheld=%t obstacle=%d groups=%+v %v\n ", j.service, j.plain, j.obstacle, j.groups, j.meta())
	for _, action := range j.actions {
		fmt.Fprintf(&text, " %s %s (revision %d, priority %d);", action.at.Format(timeFormat), action.kind, action.revision, action.priority)
	}
	when := func(what string, at time.Time) {
		if !at.IsZero() {
			fmt.Fprintf(&text, " %s %s", what, at.Format(timeFormat))
		}
	}
	for _, att := range a.attemptsOf(j) {
		for _, m := range att.members {
			fmt.Fprintf(&text, "\n  revision %d %.6s %s%s[%d] %.8s %s:", att.revision, m.Token, att.independentRank, m.Group, m.Number, m.Alloc, m.Node)
			when("placed", m.Placed)
			for _, c := range m.Commands {
				when("started", c.Started)
				when("signalled", c.Signalled)
				when(fmt.Sprint(c.Ending, "=", c.ExitCode), c.Ended)
			}
			when("dismissed", m.Dismissed)
			when("out of touch", m.OutOfTouch)
			when("reported", m.Reported)
			when("deleted", m.Deleted)
			text.WriteString(" " + m.Refused)
		}
	}
	return text.String()
}
