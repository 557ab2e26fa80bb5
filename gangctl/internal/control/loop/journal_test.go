package loop_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/journal/journaltest"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// journalScene is a scene whose controllers, one after another, keep a journal.
type journalScene struct {
	*scene
	simulatedJournal
	// down makes the database and the webhook refuse all calls.
	down   atomic.Bool
	limits journal.Limits
	// unstorable makes the writes of the journal's variables fail.
	unstorable atomic.Bool
	// afterWrite, if set, comes between a write and its answer.
	afterWrite func(*http.Request)
	// kill ends the current controller without a further write.
	kill    context.CancelFunc
	running sync.WaitGroup
}

func inJournalScene(t *testing.T, program func(nomadtest.Member) nomadtest.Program, test func(*journalScene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &journalScene{scene: &scene{T: t, nomad: nomadtest.New(1, 2, 2)}}
		s.nomad.Program, s.user = program, nomadtest.Client(s.nomad)
		s.database.Faults = func() journaltest.Fault {
			if s.down.Load() {
				return journaltest.Refused
			}
			return journaltest.None
		}
		s.webhook.Faults = s.database.Faults
		ctx, cancel := context.WithCancel(t.Context())
		go s.nomad.Run(ctx)
		defer time.Sleep(time.Minute)
		defer cancel()
		test(s)
		s.kill()
	})
}

func runsFor(length time.Duration) func(nomadtest.Member) nomadtest.Program {
	return func(nomadtest.Member) nomadtest.Program { return nomadtest.Program{Length: length} }
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// lead starts a controller that is killed right after so many writes, or never if that is 0. It returns a context
// that ends with the controller.
func (s *journalScene) lead(lastWrite int64) context.Context {
	s.running.Wait()
	alive, kill := context.WithCancel(s.Context())
	var writes atomic.Int64
	client := nomad.New(nomadtest.Client(roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet && s.unstorable.Load() && strings.Contains(r.URL.Path, "caravan/journal/") {
			return nil, errConnection
		}
		if r.Method != http.MethodGet && lastWrite > 0 {
			if number := writes.Add(1); number > lastWrite {
				return nil, errConnection
			} else if number == lastWrite {
				defer kill()
			}
		}
		if r.Method != http.MethodGet && s.afterWrite != nil {
			defer s.afterWrite(r)
		}
		return s.nomad.RoundTrip(r)
	})))
	log := hclog.NewNullLogger()
	c, err := loop.New(config.Default(), client, log, &checkingHooks{t: s.T})
	require.NoError(s, err)
	c.KeepJournal(journal.New(journal.Options{
		Variables: client, Namespace: api.DefaultNamespace, Logs: s, History: &s.database, Webhook: &s.webhook, Limits: s.limits, Log: log,
	}))
	s.controller, s.kill = c, kill
	s.running.Go(func() { c.Run(alive) })
	return alive
}

func (s *journalScene) told() (told []string) {
	events, _ := s.webhook.Events()
	for _, event := range events {
		told = append(told, fmt.Sprint(event.Type, " ", event.Attempt))
	}
	return told
}

// only returns the history's one run, and the first member of its one attempt.
func (s *journalScene) only() (history.Run, history.Member) {
	all := s.database.All()
	require.Len(s, all.Runs, 1)
	require.Len(s, all.Attempts, 1)
	return all.Runs[0], all.Attempts[0].Members[0]
}

// A gang fails once and then succeeds, while neither receiver answers. Nomad collects it before they are back.
func TestTheHistoryIsWholeAfterWhicheverWriteTheLeaderDies(t *testing.T) {
	for lastWrite, died := int64(1), true; died; lastWrite++ {
		var starts atomic.Int64
		program := func(nomadtest.Member) nomadtest.Program {
			return nomadtest.Program{Length: 3 * time.Second, ExitCode: map[int64]int{1: 7}[starts.Add(1)]}
		}
		inJournalScene(t, program, func(s *journalScene) {
			s.down.Store(true)
			s.submit("gang", 2, 50, "gang_max_restarts", "1")
			first := s.lead(lastWrite)
			replace := sync.OnceFunc(func() { s.lead(0) })
			for second := range 150 {
				time.Sleep(time.Second)
				if died = first.Err() != nil; died {
					replace()
				}
				if second == 60 {
					s.nomad.Collect()
				}
				s.down.Store(second < 120)
			}

			all, truth := s.database.All(), s.nomad.History()
			require.Len(s, all.Runs, 1, "after write %d", lastWrite)
			assert.Equal(s, "succeeded", all.Runs[0].State, "after write %d", lastWrite)
			assert.NotEmpty(s, all.Runs[0].Jobspec, "after write %d", lastWrite)
			var causes []string
			var billed, ran time.Duration
			outputs := 0
			for _, attempt := range all.Attempts {
				causes = append(causes, fmt.Sprint(attempt.Number, " ", attempt.Cause))
				for _, m := range attempt.Members {
					billed, outputs = billed+m.Released.Sub(m.Booked), outputs+min(1, len(m.Stderr))
				}
			}
			for _, m := range truth {
				ran += lastCommand(m).Ended.Sub(lastCommand(m).Started)
			}
			assert.Equal(s, []string{"1 failure", "2 succeeded"}, causes, "after write %d", lastWrite)
			assert.InDelta(s, ran, billed, float64(time.Second), "after write %d", lastWrite)
			assert.Equal(s, 1, outputs, "after write %d", lastWrite)
			assert.Equal(s, []string{"job.started 1", "job.requeued 1", "job.started 2", "job.succeeded 2"}, s.told(), "after write %d", lastWrite)
		})
		require.True(t, died || lastWrite > 15, "the leader made only %d writes", lastWrite)
	}
}

func TestARecordOutlastsItsJobUntilTheJournalHasItsEnd(t *testing.T) {
	inJournalScene(t, runsFor(10*time.Second), func(s *journalScene) {
		s.lead(0)
		s.start("gang", 1, 50)
		s.down.Store(true)
		s.unstorable.Store(true)
		time.Sleep(time.Minute)
		require.Equal(s, report.Succeeded, s.status("gang").State, "the run ends without the journal")
		s.nomad.Collect()
		time.Sleep(time.Minute)
		s.submit("next", 1, 50, "gang_after_success", "gang")
		time.Sleep(time.Minute)
		require.Equal(s, report.Succeeded, s.status("next").State, "a dependency doesn't wait for the journal")
		s.failOver()
		s.down.Store(false)
		time.Sleep(2 * time.Minute)

		assert.Equal(s, []string{"job.started 1", "job.succeeded 1", "job.started 1", "job.succeeded 1"}, s.told())
		s.nomad.Collect()
		time.Sleep(time.Minute)
		records, _, err := s.user.Variables().PrefixList("caravan/jobs/", nil)
		require.NoError(s, err)
		assert.Empty(s, records)
	})
}

func TestAJobThatIsPurgedWhileNobodyLeadsIsBilledUntilItWasLastSeen(t *testing.T) {
	inJournalScene(t, runsFor(time.Hour), func(s *journalScene) {
		s.lead(0)
		s.start("gang", 1, 50)
		time.Sleep(12 * time.Minute)
		s.kill()
		killed := time.Now()
		_, _, err := s.user.Jobs().Deregister("gang", true, nil)
		require.NoError(s, err)
		time.Sleep(10 * time.Minute)
		s.lead(0)
		time.Sleep(time.Minute)

		run, m := s.only()
		assert.Equal(s, "cancelled", run.State)
		assert.WithinRange(s, m.Released, killed.Add(-5*time.Minute), killed)
		assert.Equal(s, []string{"job.started 1", "job.cancelled 1"}, s.told())
	})
}

func TestDroppedEntriesAreMadeAgainWhileNomadHasTheJob(t *testing.T) {
	inJournalScene(t, runsFor(10*time.Second), func(s *journalScene) {
		s.limits = journal.Limits{StoredBytes: 1, MemoryBytes: 1}
		s.down.Store(true)
		s.lead(0)
		s.start("gang", 1, 50)
		time.Sleep(time.Minute)
		assert.Contains(s, s.controller.Journal().Health().Problem, "entries were dropped")
		s.down.Store(false)
		time.Sleep(2 * time.Minute)

		run, m := s.only()
		assert.Equal(s, "succeeded", run.State)
		assert.NotEmpty(s, run.Jobspec)
		assert.InDelta(s, 10, m.Released.Sub(m.Booked).Seconds(), 0.3)
	})
}

func TestANewLeaderRepeatsNothingAndKeepsTheUtilisation(t *testing.T) {
	inJournalScene(t, runsFor(time.Hour), func(s *journalScene) {
		sample := func(busy float64) {
			for range 10 * time.Minute / journal.SampleInterval {
				time.Sleep(journal.SampleInterval)
				s.controller.Journal().Sample(map[string]float64{s.nomad.History()[0].Alloc: busy}, journal.SampleInterval)
			}
		}
		s.lead(0)
		s.start("gang", 1, 50)
		sample(0.9)
		s.kill()
		s.lead(0)
		sample(0.1)
		s.stop("gang")
		time.Sleep(time.Minute)

		_, m := s.only()
		assert.InDelta(s, 0.5, *m.Utilisation, 0.05)
		events, repeats := s.webhook.Events()
		assert.Equal(s, []int{2, 0}, []int{len(events), repeats})
	})
}
