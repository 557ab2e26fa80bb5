package gpuuse

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/internal/names"
)

var busy, quiet = Key{"alloc", "busy", "gpu"}, Key{"alloc", "quiet", "gpu"}

// rig is a tracker, and a GPU whose totals the test adds to.
type rig struct {
	Tracker
	now    int64
	totals Reading
	held   map[Key]int
}

// newRig returns one that has had its first reading, at 1000.
func newRig(t *testing.T) *rig {
	r := &rig{now: 1000, totals: Reading{Series: "first", Measured: 50}, held: map[Key]int{busy: 500, quiet: 100}}
	require.Empty(t, r.read(), "one reading says nothing")
	return r
}

// pass lets the GPU work for the busy task, and for others, for some percent of some seconds.
func (r *rig) pass(seconds int64, own, others float64) *rig {
	task := names.TaskKey(busy.Alloc, busy.Task)
	r.now += seconds
	r.totals.Measured += float64(seconds)
	r.totals.Unattributed += float64(seconds) * others / 100
	r.totals.Busy = map[string]float64{task: r.totals.Busy[task] + float64(seconds)*own/100}
	return r
}

func (r *rig) read() Samples {
	return r.Update(time.Unix(r.now, 0), r.held, map[string]Reading{"gpu": r.totals})
}

func span(s Sample) [2]float64 { return [2]float64{s.History.From, s.History.Until} }

func TestEachTaskHasItsOwnUse(t *testing.T) {
	samples := newRig(t).pass(10, 20, 0).read()
	require.Contains(t, samples, quiet, "no use is not unknown use")
	require.Equal(t, []float64{20, 0}, []float64{samples[busy].Percent, samples[quiet].Percent})
	require.InDelta(t, 0.4, samples[busy].OfShare(), 1e-9)
	require.InDelta(t, 200.0/600, samples.ByAlloc()["alloc"], 1e-9)
}

func TestTotalsFillAShortGap(t *testing.T) {
	r := newRig(t)
	r.pass(10, 0, 0).read()
	r.pass(10, 100, 0)
	require.Empty(t, r.Update(time.Unix(r.now, 0), r.held, nil), "the node doesn't answer")
	sample := r.pass(10, 0, 0).read()[busy]
	require.Equal(t, 50.0, sample.Percent, "the burst in the gap counts")
	require.Equal(t, [2]float64{1000, 1030}, span(sample))

	require.Empty(t, r.pass(91, 0, 0).read())
	require.Equal(t, [2]float64{1121, 1131}, span(r.pass(10, 0, 0).read()[busy]))
}

func TestStatsThatStayTheSameAreNoSamples(t *testing.T) {
	r := newRig(t)
	r.pass(10, 0, 0).read()
	r.now += 60
	require.Equal(t, [2]float64{1000, 1010}, span(r.read()[busy]))
	r.now += 60
	require.Empty(t, r.read())
}

func TestWhatMakesUseUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*rig)
		known  []Key
	}{
		"a new plugin":                 {func(r *rig) { r.pass(10, 0, 0).totals.Series = "second" }, nil},
		"work for MPS's server":        {func(r *rig) { r.pass(10, 0, 60) }, nil},
		"a little work for a desktop":  {func(r *rig) { r.pass(10, 90, 5) }, []Key{busy}},
		"next to no work for another":  {func(r *rig) { r.pass(10, 0, 0.5) }, []Key{busy, quiet}},
		"a simulated GPU, and no word": {func(r *rig) { r.pass(10, 0, 0).totals.OnlyListed = true }, []Key{busy}},
		"a total that has gone back":   {func(r *rig) { r.pass(10, -5, 0) }, []Key{quiet}},
		"a task that has just come":    {func(r *rig) { r.pass(10, 0, 0).held = map[Key]int{busy: 500, {"new", "t", "gpu"}: 100} }, []Key{busy}},
	} {
		r := newRig(t)
		r.pass(10, 10, 0).read()
		c.happen(r)
		var known []Key
		for key := range r.read() {
			known = append(known, key)
		}
		require.ElementsMatch(t, c.known, known, name)
	}
}

func TestAHistoryStartsAgainAfterUnknownUse(t *testing.T) {
	r := newRig(t)
	r.pass(10, 0, 0).read()
	r.pass(10, 0, 60).read()
	require.Equal(t, [2]float64{1020, 1030}, span(r.pass(10, 0, 0).read()[quiet]))
}
