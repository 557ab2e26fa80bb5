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
	clock = "04:05.000"
	// lag is the longest that the wire keeps a live controller from learning of something, or its
	// answer from arriving.
	lag = 15 * time.Second
)

// audit is the record of a simulation that has ended.
type audit struct {
	*world
	// These are copies, since the world goes on.
	outages []period
	spoiled []spoiledWrite
	samples []sample
	logged  []loggedReason

	members  []nomadtest.Member
	attempts []*attempt
}

// attempt is the allocations that were placed with one token, or of one job without the hold.
type attempt struct {
	job      *job
	revision int
	// groups are as that revision was submitted.
	groups []group
	// part is the rank of an independent member, or "".
	part    string
	members []nomadtest.Member
}

func (w *world) audit() *audit {
	a := &audit{world: w, members: w.nomad.History()}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	a.spoiled, a.samples, a.logged = slices.Clone(w.spoiled), slices.Clone(w.samples), slices.Clone(w.logged)
	for _, outage := range w.outages {
		a.outages = append(a.outages, *outage)
	}
	byToken := map[string]*attempt{}
	for _, m := range a.members {
		token := cmp.Or(m.Token, m.Job)
		if byToken[token] == nil {
			revision, _ := strconv.Atoi(m.Env[envRevision]) // The simulation has set it.
			j := w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.id == m.Env[envJob] })]
			groups := j.acts[slices.IndexFunc(j.acts, func(a act) bool { return a.revision == revision })].groups
			byToken[token] = &attempt{job: j, revision: revision, groups: groups, part: m.Env[gate.EnvIndex]}
			a.attempts = append(a.attempts, byToken[token])
		}
		byToken[token].members = append(byToken[token].members, m)
	}
	return a
}

func (a *audit) attemptsOf(j *job) []*attempt {
	return slices.DeleteFunc(slices.Clone(a.attempts), func(t *attempt) bool { return t.job != j })
}

// next returns the later attempts at the same work: the same revision, and the same independent member.
func (a *audit) next(t *attempt) []*attempt {
	return slices.DeleteFunc(slices.Clone(a.attempts[slices.Index(a.attempts, t)+1:]), func(other *attempt) bool {
		return other.job != t.job || other.revision != t.revision || other.part != t.part
	})
}

// specGroup is the group of the jobspec that a member is of, also if it was added by growth.
func specGroup(m nomadtest.Member) string {
	name, _, _ := strings.Cut(m.Group, "--")
	return name
}

func added(m nomadtest.Member) bool { return specGroup(m) != m.Group }

// last is the zero Command for a member that never ran one.
func last(m nomadtest.Member) nomadtest.Command {
	if len(m.Commands) == 0 {
		return nomadtest.Command{}
	}
	return m.Commands[len(m.Commands)-1]
}

// finished reports whether a member did its work. One that ignored a signal and then exited with 0
// can't be told from one that saved, so it may count either way: sure leaves it out.
func finished(m nomadtest.Member, sure bool) bool {
	c := last(m)
	return c.Ending == nomadtest.Exited && c.ExitCode == 0 && (!sure || c.Signalled.IsZero() && !m.SignalledEarly)
}

func crashed(m nomadtest.Member) bool {
	return last(m).Ending == nomadtest.Exited && last(m).ExitCode != 0
}

// by reports whether something had happened by a time.
func by(happened, at time.Time) bool { return !happened.IsZero() && !happened.After(at) }

// earliest leaves out what never happened.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if first.IsZero() || by(t, first) {
			first = t
		}
	}
	return first
}

func (t *attempt) placed() time.Time { return t.members[0].Placed }

// started is when its first command started, or zero.
func (t *attempt) started() (first time.Time) {
	for _, m := range t.members {
		if len(m.Commands) > 0 {
			first = earliest(first, m.Commands[0].Started)
		}
	}
	return first
}

func (t *attempt) has(wanted func(nomadtest.Member) bool) bool {
	return slices.ContainsFunc(t.members, wanted)
}

// solo reports whether the attempt is of a gang of one, which has no gate.
func (t *attempt) solo() bool {
	return t.job.independent || len(t.groups) == 1 && t.groups[0].min == 0 && t.job.framework == "" && t.members[0].Count == 1
}

// least is the fewest members that a group may run with.
func (t *attempt) least(g group) int {
	switch {
	case t.job.independent:
		return 1
	case g.min > 0:
		return g.min
	case g.name != "a":
		return g.count
	}
	// The counts that may be meant are the one when it was admitted, and those asked for since.
	least := 0
	for _, act := range t.job.acts {
		if least == 0 || act.at.Before(t.placed().Add(-lag)) {
			least = act.groups[0].count
		} else if !act.at.After(t.placed()) {
			least = min(least, act.groups[0].count)
		}
	}
	return least
}

// done is when the attempt had done its job's work, or zero. The members of an elastic group take
// over the work of one that is stopped, but only if one of them is still at work then. Some cases
// may count either way, such as a member that finishes as its whole gang is being stopped: sure
// leaves them out.
func (t *attempt) done(sure bool) (at time.Time) {
	if t.job.service {
		return at
	}
	for _, g := range t.groups {
		if t.job.success != "" && t.job.success != g.name {
			continue
		}
		var firstFinish, lastFinish, lastCut time.Time
		finishers := 0
		for _, m := range t.members {
			c := last(m)
			switch {
			case specGroup(m) != g.name:
			case c.Started.IsZero():
				if sure && !added(m) && !m.Ready.IsZero() && m.Refused == "" && m.Dismissed.After(t.started()) {
					// Its release went astray, and its peers may have left its share of the work to it.
					return time.Time{}
				}
			case finished(m, sure):
				finishers, firstFinish, lastFinish = finishers+1, earliest(firstFinish, c.Ended), latest(lastFinish, c.Ended)
			case c.Ended.IsZero(), sure && (crashed(m) || c.Ending == nomadtest.Died || g.min == 0):
				return time.Time{}
			default:
				lastCut = latest(lastCut, earliest(c.Signalled, c.Told, c.Ended, m.Dismissed))
			}
		}
		if finishers < t.least(g) || lastCut.After(lastFinish) || sure && lastCut.Add(checkpointGrace+lag).After(firstFinish) {
			return time.Time{}
		}
		at = latest(at, lastFinish)
	}
	// The deciding group may exit with 0 just because the others have saved.
	if sure && t.job.success != "" && t.has(func(m nomadtest.Member) bool { return by(last(m).Signalled, at.Add(lag)) }) {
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

// unknowable reports whether no controller could have learned how a member ended: Nomad never heard
// of it in time, or collected it around an outage. This is the promises' one limit on outcomes.
func (a *audit) unknowable(m nomadtest.Member) bool {
	if len(m.Commands) == 0 {
		return false
	}
	if m.Reported.IsZero() || by(m.OutOfTouch, m.Reported) {
		return true
	}
	return slices.ContainsFunc(a.outages, func(outage period) bool {
		return outage.overlaps(m.Reported, m.Reported.Add(lag)) && by(m.Deleted, outage.to.Add(lag))
	})
}

// collectedUnseen reports whether a member of an attempt was collected before a controller could
// record its end.
func (a *audit) collectedUnseen(t *attempt) bool {
	return t.has(func(m nomadtest.Member) bool {
		lostUnseen := !m.OutOfTouch.IsZero() && by(m.Deleted, m.OutOfTouch.Add(lag)) && a.outageWithin(m.OutOfTouch, m.Deleted.Add(lag))
		return lostUnseen || !m.Reported.IsZero() && m.OutOfTouch.IsZero() && a.unknowable(m)
	})
}

func (a *audit) outageWithin(from, to time.Time) bool {
	return slices.ContainsFunc(a.outages, func(p period) bool { return p.overlaps(from, to) })
}

// troubled reports whether a node had some kind of trouble within a time. "" is any node.
func (a *audit) troubled(node string, from, to time.Time, kinds ...feature) bool {
	return slices.ContainsFunc(a.troubles, func(t *nodeTrouble) bool {
		return (node == "" || node == nomadtest.NodeID(t.node)) && slices.Contains(kinds, t.kind) && t.overlaps(from, to)
	})
}

// lasting returns a sample in which something had been so for a time, counting only while one
// controller led and had every event. It returns nil if there is none.
func (a *audit) lasting(length time.Duration, so func(sample) bool) *sample {
	seconds := 0
	for i, s := range a.samples {
		if !so(s) || i > 0 && s.term != a.samples[i-1].term {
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

// broken fails the test, with the story of the job.
func (a *audit) broken(promise int, j *job, format string, args ...any) {
	a.Helper()
	for i, arg := range args {
		if at, ok := arg.(time.Time); ok {
			args[i] = at.Format(clock)
		}
	}
	a.Errorf("promise %d is broken: job %q %s\n%s", promise, j.id, fmt.Sprintf(format, args...), a.story(j))
}

func (a *audit) story(j *job) string {
	var story strings.Builder
	fmt.Fprintf(&story, "  service=%t unheld=%t obstacle=%d groups=%+v %v\n ", j.service, j.unheld, j.obstacle, j.groups, j.meta())
	for _, act := range j.acts {
		fmt.Fprintf(&story, " %s %s (revision %d, priority %d);", act.at.Format(clock), act.verb, act.revision, act.priority)
	}
	when := func(what string, at time.Time) {
		if !at.IsZero() {
			fmt.Fprintf(&story, " %s %s", what, at.Format(clock))
		}
	}
	for _, t := range a.attemptsOf(j) {
		for _, m := range t.members {
			fmt.Fprintf(&story, "\n  revision %d %.6s %s%s[%d] %.8s %s:", t.revision, m.Token, t.part, m.Group, m.Number, m.Alloc, m.Node)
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
			story.WriteString(" " + m.Refused)
		}
	}
	return story.String()
}
