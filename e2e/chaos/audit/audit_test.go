package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/chaos/audit"
)

// story builds evidence. One number serves as both the time and the Raft index.
type story struct{ audit.Evidence }

func at(moment int) time.Time { return time.Unix(0, int64(moment)) }

func newStory() *story {
	return &story{audit.Evidence{
		Gangs: map[string]audit.Gang{}, Allocs: map[string]audit.Alloc{}, Reports: map[string][]audit.Report{},
		Journal: audit.Journal{Prepared: map[string]time.Time{}},
	}}
}

// submit adds a gang with one group "w", and lets changes make something else of it.
func (s *story) submit(id string, count int, changes ...func(*audit.Gang)) {
	gang := audit.Gang{Groups: []audit.Group{{Name: "w", Count: count}}, Want: audit.Succeeded, Revision: 1}
	for _, change := range changes {
		change(&gang)
	}
	s.Gangs[id] = gang
}

// member adds an allocation that is placed at a moment, starts 5 later, and has its last word at
// another. Members that are placed together are one attempt. Each has a GPU of its own.
func (s *story) member(job, name string, placed, last int, end audit.End) string {
	id := fmt.Sprint(job, " ", name, " ", placed)
	group, _, _ := strings.Cut(name, "[")
	s.Allocs[id] = audit.Alloc{
		ID: id, Job: job, Group: group, Name: name, GPU: "GPU " + id, Milli: 600, Placed: at(placed), LeftAt: at(last + 1),
		Created: uint64(placed), Held: uint64(last), Left: uint64(last + 1), Succeeded: end == audit.Done,
	}
	s.Runs = append(s.Runs, audit.Run{
		Job: job, Alloc: id, Revision: 1, Attempt: fmt.Sprint(job, placed), GPU: "GPU " + id, Milli: 600, Start: at(placed + 5), Last: at(last), End: end,
	})
	return id
}

// attempt adds a member of "w" for each end, and returns their allocations.
func (s *story) attempt(job string, placed, last int, ends ...audit.End) (ids []string) {
	for i, end := range ends {
		ids = append(ids, s.member(job, fmt.Sprintf("w[%d]", i), placed, last, end))
	}
	return ids
}

func (s *story) editAlloc(id string, change func(*audit.Alloc)) {
	alloc := s.Allocs[id]
	change(&alloc)
	s.Allocs[id] = alloc
}

func (s *story) lastRun() *audit.Run { return &s.Runs[len(s.Runs)-1] }

func (s *story) report(job string, moment int, state audit.State) *audit.Report {
	s.Reports[job] = append(s.Reports[job], audit.Report{At: at(moment), ID: job, State: state})
	return &s.Reports[job][len(s.Reports[job])-1]
}

// succeeds adds a job of one member that does its work and is reported so.
func (s *story) succeeds(job string, placed int, changes ...func(*audit.Gang)) {
	s.submit(job, 1, changes...)
	s.attempt(job, placed, placed+10, audit.Done)
	s.report(job, placed+12, audit.Succeeded)
}

func wants(state audit.State) func(*audit.Gang) { return func(g *audit.Gang) { g.Want = state } }

type verdicts map[string]struct {
	tell func(*story)
	want []audit.Kind
}

// check tells each story after a common beginning, and compares the kinds that are found.
func (v verdicts) check(t *testing.T, begin func(*story)) {
	for name, test := range v {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			begin(s)
			test.tell(s)
			findings := audit.Check(s.Evidence)
			var kinds []audit.Kind
			for _, finding := range findings {
				kinds = append(kinds, finding.Kind)
			}
			assert.ElementsMatch(t, test.want, slices.Compact(kinds), "%s", findings)
		})
	}
}

func kinds(list ...audit.Kind) []audit.Kind { return list }

func TestStartsAndGPUs(t *testing.T) {
	var a, b string
	prepare := func(s *story, moments ...int) {
		s.Gangs["g"].Groups[0].Prepares = true
		for i, moment := range moments {
			s.Prepared[[]string{a, b}[i]] = at(moment)
		}
	}
	verdicts{
		"a sound run": {func(*story) {}, nil},
		"a member placed too late": {func(s *story) {
			s.editAlloc(b, func(b *audit.Alloc) { b.Placed, b.Created = at(16), 16 })
		}, kinds(audit.PartialStart)},
		"members one after another": {func(s *story) {
			s.editAlloc(b, func(b *audit.Alloc) { b.Created, b.Left = 21, 22 })
		}, kinds(audit.PartialStart)},
		"a member that starts twice":      {func(s *story) { s.Runs = append(s.Runs, *s.lastRun()); s.lastRun().Start = at(21) }, kinds(audit.PartialStart)},
		"members that prepare in time":    {func(s *story) { prepare(s, 11, 14) }, nil},
		"a member that is slow":           {func(s *story) { prepare(s, 11, 16); s.lastRun().Start = at(17) }, kinds(audit.PartialStart)},
		"a member that is never prepared": {func(s *story) { prepare(s, 11) }, kinds(audit.PartialStart)},
		"two bookings of one GPU": {func(s *story) {
			s.editAlloc(b, func(b *audit.Alloc) { b.GPU = s.Allocs[a].GPU })
		}, kinds(audit.Overbooked, audit.WrongGPU)},
		"two commands on one GPU": {func(s *story) {
			other := s.member("ordinary", "w[0]", 12, 30, audit.Done)
			s.editAlloc(other, func(o *audit.Alloc) { o.GPU, o.Created = s.Allocs[a].GPU, 25 })
			s.lastRun().GPU = s.Allocs[a].GPU
		}, kinds(audit.Overbooked)},
	}.check(t, func(s *story) {
		s.submit("g", 2)
		ids := s.attempt("g", 10, 20, audit.Done, audit.Done)
		a, b = ids[0], ids[1]
		s.report("g", 25, audit.Succeeded)
	})
}

func TestReruns(t *testing.T) {
	askAgain := func(moment int) func(*story) {
		return func(s *story) { s.submit("g", 2, func(g *audit.Gang) { g.Again = []time.Time{at(moment)} }) }
	}
	loseNode := func(s *story) { s.editAlloc(s.Runs[1].Alloc, func(b *audit.Alloc) { b.Succeeded = false }) }
	verdicts{
		"a rerun":                 {func(*story) {}, kinds(audit.Rerun)},
		"one asked for too early": {askAgain(17), kinds(audit.Rerun)},
		"one asked for":           {askAgain(25), nil},
		"one after a lost node":   {loseNode, nil},
		"one after the report":    {func(s *story) { loseNode(s); s.Reports["g"][0].At = at(25) }, kinds(audit.Rerun)},
	}.check(t, func(s *story) {
		s.submit("g", 2)
		s.attempt("g", 10, 20, audit.Done, audit.Done)
		s.attempt("g", 40, 50, audit.Done, audit.Done)
		s.report("g", 55, audit.Succeeded)
	})
}

func TestReadJournal(t *testing.T) {
	journal, err := audit.ReadJournal("prepared 5 a\nstart 10 a g 2 x GPU-1 600\nstart 11 b g 2 x GPU-2 300\nsaved 20 a\n")
	require.NoError(t, err)
	assert.Equal(t, audit.Journal{Prepared: map[string]time.Time{"a": at(5)}, Runs: []audit.Run{
		{Job: "g", Alloc: "a", Revision: 2, Attempt: "x", GPU: "GPU-1", Milli: 600, Start: at(10), Last: at(20), End: audit.Saved},
		{Job: "g", Alloc: "b", Revision: 2, Attempt: "x", GPU: "GPU-2", Milli: 300, Start: at(11), Last: at(11)},
	}}, journal)

	for line, want := range map[string]string{
		"done 20 a": "follows no start", "paused 20 a": "unknown event", "start 10 a g 2 x": "EOF", "start soon a": "expected integer",
	} {
		_, err := audit.ReadJournal(line)
		assert.ErrorContains(t, err, want)
	}
}
