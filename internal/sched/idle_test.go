package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func (w *world) warnOfIdleness(d Decision) {
	for id, notice := range d.Idle {
		if notice.WarningDue {
			w.gang(id).Idleness.Warned, w.gang(id).Idleness.WarnedOf = w.Now, notice.Action
		}
	}
}

func (w *world) stopIdle(g *Gang, stop Stop) {
	require.Equal(w.t, Active, g.Phase)
	if stop.For != "" {
		require.Contains(w.t, w.Promised, stop.For, "idle gangs must make a gang fit")
	}
	g.Phase, w.ending[g.ID] = Stopping, stop.Kind == StopIdle
	g.Idleness, g.Submitted, g.NoPreempt = Idleness{Requeues: g.Idleness.Requeues + 1, Requeued: true}, w.Now, true
}

// sample adds the use of one of a gang's members until now.
func (w *world) sample(g *Gang, member int, percent float64) {
	if g.Idleness.Use == nil {
		g.Idleness.Use = slices.Repeat([]UseHistory{{From: g.Started}}, len(g.Members))
	}
	g.Idleness.Use[member] = g.Idleness.Use[member].With(w.Now, percent)
}

// doAboutIdleness reads the scenarios' lines "idle_policy QUEUE" and "use GANG".
func (s *script) doAboutIdleness(verb, name string) {
	if verb == "idle_policy" {
		s.config.Queues[slices.IndexFunc(s.config.Queues, func(q Queue) bool { return q.Name == name })].Idle = &IdlePolicy{
			Below: 5, After: 600, Grace: 300, Action: IdleAction(s.text("action")), OnlyWhileOthersWait: s.text("for_others") != "", MaxRequeues: 1,
		}
		return
	}
	g, only, percent := s.gang(name), s.count("member", -1), s.number("percent", 0)
	for member := range g.Members {
		if only < 0 || member == only {
			s.sample(g, member, percent)
		}
	}
}

func describeIdleness(out *strings.Builder, d Decision) {
	for _, id := range slices.Sorted(maps.Keys(d.Idle)) {
		if notice := d.Idle[id]; notice.WarningDue {
			fmt.Fprintf(out, "warn %s: %s\n", id, notice.Text)
		}
	}
}

func TestAUseHistoryKnowsSinceWhenItIsBelowAnyLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples, limit := rapid.SliceOfN(rapid.IntRange(0, 12), 1, 30).Draw(t, "samples"), rapid.IntRange(1, 12).Draw(t, "limit")
		history, want := UseHistory{}, 0
		for i, percent := range samples {
			earlier := slices.Clone(history.peaks)
			later := history.With(float64(i+1), float64(percent))
			require.Equal(t, earlier, history.peaks, "a history never changes")
			history = later
			if percent >= limit {
				want = i + 1
			}
		}
		since, below := history.belowSince(float64(limit))
		require.Equal(t, []any{float64(want), want < len(samples)}, []any{since, below})
	})
}

// TestOnlyGangsThatSamplesShowIdleAreStopped keeps the plain facts beside the histories: since when each member has
// had only low samples, and until when.
func TestOnlyGangsThatSamplesShowIdleAreStopped(t *testing.T) {
	stops := map[StopKind]int{}
	rapid.Check(t, func(t *rapid.T) {
		policy := &IdlePolicy{
			Below: 5, After: 100, Grace: 50, MaxRequeues: 1, OnlyWhileOthersWait: rapid.Bool().Draw(t, "for others"),
			Action: rapid.SampledFrom([]IdleAction{IdleRequeue, IdleStop, IdleWarn}).Draw(t, "action"),
		}
		config := DefaultConfig()
		config.Queues = []Queue{{Name: DefaultQueue, Weight: 1, Idle: policy}}
		w, facts := newWorld(t, config, testNodes(2, 2)...), idleFacts{}
		for step := range 40 {
			if step%4 == 0 {
				g := testGang(fmt.Sprint("g", step), testGroup("w", rapid.IntRange(1, 3).Draw(t, "count"), rapid.SampledFrom([]int{1000, 400}).Draw(t, "milli")))
				g.Endless = rapid.IntRange(0, 5).Draw(t, "service") == 5
				w.submit(g)
			}
			w.advance(40)
			facts.sampleAll(t, w)
			before := map[string]Gang{}
			for _, g := range w.Gangs {
				before[g.ID] = *g
			}
			d := w.decide()
			for _, stop := range d.Stops {
				stops[stop.Kind]++
				facts.checkStop(t, policy, before[stop.Gang], stop, w.Now)
			}
			w.exitAll()
			admitted := w.decideWithoutSamples()
			for _, stop := range d.Stops {
				require.True(t, stop.For == "" || admitted[stop.For], "%s was stopped for %s, which doesn't start", stop.Gang, stop.For)
			}
		}
	})
	require.Positive(t, min(stops[RequeueIdle], stops[StopIdle]))
}

// decideWithoutSamples returns the gangs that are admitted.
func (w *world) decideWithoutSamples() map[string]bool {
	use, admitted := map[*Gang][]UseHistory{}, map[string]bool{}
	for _, g := range w.Gangs {
		use[g], g.Idleness.Use = g.Idleness.Use, nil
	}
	d := w.decide()
	require.Empty(w.t, d.Stops)
	for g, histories := range use {
		g.Idleness.Use = histories
	}
	for _, a := range d.Admissions {
		admitted[a.Gang] = true
	}
	return admitted
}

type idleMember struct {
	gang   string
	member int
}

// idleFacts has the end of each member's last busy sample, and that of its last sample.
type idleFacts map[idleMember]struct{ busyUntil, sampledUntil Seconds }

func (f idleFacts) sampleAll(t *rapid.T, w *world) {
	for _, g := range w.Gangs {
		for member := range g.Members {
			fact := f[idleMember{g.ID, member}]
			switch rapid.IntRange(0, 9).Draw(t, "sample") {
			case 9:
				w.sample(g, member, 5)
				fact.busyUntil, fact.sampledUntil = w.Now, w.Now
			case 7, 8: // Its node doesn't answer.
			default:
				w.sample(g, member, 4.9)
				fact.sampledUntil = w.Now
			}
			f[idleMember{g.ID, member}] = fact
		}
	}
}

func (f idleFacts) checkStop(t *rapid.T, policy *IdlePolicy, g Gang, stop Stop, now Seconds) {
	require.NotEqual(t, IdleWarn, policy.Action)
	require.False(t, g.Endless, "a service is only warned")
	require.Equal(t, policy.OnlyWhileOthersWait, stop.For != "")
	require.Equal(t, policy.Action == IdleRequeue && g.Idleness.Requeues < policy.MaxRequeues, stop.Kind == RequeueIdle)
	for member := range g.Members {
		fact := f[idleMember{g.ID, member}]
		require.GreaterOrEqual(t, g.Idleness.Warned, max(g.Started, fact.busyUntil)+policy.After, "%s wasn't idle for long enough", g.ID)
		require.GreaterOrEqual(t, fact.sampledUntil, g.Idleness.Warned+policy.Grace, "no samples cover the grace of %s", g.ID)
		require.LessOrEqual(t, now-fact.sampledUntil, MaxSampleAge)
	}
}
