package loop_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
)

func (s *journalScene) failOver() {
	s.kill()
	s.lead(0)
}

// entered returns the history's run of a job, which is empty if there is none.
func (s *journalScene) entered(id string) history.Run {
	for _, run := range s.database.All().Runs {
		if run.Job == id {
			return run
		}
	}
	return history.Run{}
}

// answerAdmissionsLate has the event of an admission come before its worker returns with the record.
func (s *journalScene) answerAdmissionsLate() {
	s.afterWrite = func(r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/job") {
			time.Sleep(time.Second)
		}
	}
}

func TestAJobThatHasWaitedKeepsItsTimeOfSubmission(t *testing.T) {
	for _, failover := range []time.Duration{0, 20 * time.Second, 80 * time.Second} {
		for members := 1; members <= 2; members++ {
			inJournalScene(t, runsFor(time.Minute), func(s *journalScene) {
				s.answerAdmissionsLate()
				s.lead(0)
				s.submit("filler", 4, 50)
				time.Sleep(5 * time.Second)
				submitted := time.Now()
				s.submit("late", members, 50)
				if time.Sleep(failover); failover > 0 {
					s.failOver()
				}
				time.Sleep(3 * time.Minute)

				run := s.entered("late")
				assert.WithinDuration(s, submitted, run.Submitted, 0, "with a failover after %s", failover)
				assert.WithinDuration(s, submitted, s.status("late").Submitted, 0, "with a failover after %s", failover)
				assert.Greater(s, run.Started.Sub(run.Submitted), 50*time.Second)
			})
		}
	}
}

func TestAnArrayEntersTheHistoryWithItsFirstMember(t *testing.T) {
	inJournalScene(t, runsFor(time.Minute), func(s *journalScene) {
		s.lead(0)
		s.start("filler", 4, 50)
		submitted := time.Now()
		array := &job{traits: traits{id: "array", independent: true}, priority: 50, groups: []group{{name: "a", count: 6, milli: 1000}}}
		_, _, err := s.user.Jobs().Register(array.spec(), nil)
		require.NoError(s, err)
		time.Sleep(30 * time.Second)
		require.Equal(s, report.Queued, s.status("array").State)
		assert.Empty(s, s.entered("array").ID)
		assert.Zero(s, s.status("array").Started)

		time.Sleep(time.Minute)
		firstStart := s.nomad.History()[4].Commands[0].Started
		for _, state := range []string{"running", "succeeded"} {
			run := s.entered("array")
			assert.Equal(s, state, run.State)
			assert.WithinDuration(s, submitted, run.Submitted, 0)
			assert.WithinDuration(s, firstStart, run.Started, time.Second)
			assert.WithinDuration(s, firstStart, s.status("array").Started, time.Second)
			assert.NotEmpty(s, run.Jobspec)
			s.failOver()
			time.Sleep(3 * time.Minute)
		}
	})
}

func TestADatabaseThatHasMissedTheEndOfAJobIsMended(t *testing.T) {
	for name, c := range map[string]struct{ empty, collected bool }{
		"restored": {}, "restored, and the job is collected": {collected: true}, "new": {empty: true},
	} {
		inJournalScene(t, runsFor(time.Minute), func(s *journalScene) {
			s.lead(0)
			s.start("gang", 1, 50)
			backup := s.database.Written()
			if c.empty {
				backup = history.Batch{}
			}
			time.Sleep(2 * time.Minute)
			if c.collected {
				s.nomad.Collect()
			}
			time.Sleep(2 * time.Minute)
			want, wantMember := s.only()
			s.kill()
			s.running.Wait()
			require.NoError(s, s.database.Restore(s.Context(), backup))
			s.lead(0)
			time.Sleep(time.Minute)

			run, m := s.only()
			assert.Equal(s, []string{"succeeded", want.Reason, "succeeded"}, []string{run.State, run.Reason, s.database.All().Attempts[0].Cause}, name)
			assert.WithinDuration(s, want.Ended, run.Ended, time.Second, name)
			assert.WithinDuration(s, wantMember.Released, m.Released, time.Second, name)
			assert.NotEmpty(s, run.Jobspec, name)
		})
	}
}
