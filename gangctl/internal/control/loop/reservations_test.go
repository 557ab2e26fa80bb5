package loop_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
	"caravan/internal/reserve"
)

// maintenance has all nodes for a minute.
func maintenance(start time.Time) reserve.Reservation {
	return reserve.Reservation{Name: "firmware", Start: start, End: start.Add(time.Minute), AllNodes: true, Maintenance: true, AtStart: reserve.Requeue}
}

func TestAWeeklyReservationComesAndGoesByItself(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("train", 2, 50)
		r := maintenance(time.Now().Add(time.Minute).AddDate(0, 0, -70))
		r.Weekly, r.Drain = true, new(time.Hour)
		_, err := s.controller.Reserve(s.Context(), r)
		require.NoError(s, err)
		time.Sleep(59 * time.Second)
		assert.Equal(s, report.Running, s.status("train").State)
		time.Sleep(30 * time.Second)
		assert.Contains(s, s.status("train").Reason, `the reservation "firmware" has 2 nodes from 2000-01-01 00:01:04 to 00:02:04 UTC`)
		assert.Empty(s, s.status("train").Lacks, "more nodes would be reserved too")
		published, err := s.controller.State(s.Context())
		require.NoError(s, err)
		assert.Equal(s, "firmware", query.GPUs(published, func(string) bool { return true })[0].Reservation)
		time.Sleep(31*time.Second + runsWithin)
		job := s.status("train")
		assert.Equal(s, []any{report.Running, 2, 0}, []any{job.State, job.Attempt, job.Restarts})
		assert.Contains(s, strings.Join(job.Warnings, " "), "from 2000-01-08 00:01:04")
	})
}

func TestAReplicaThatAReservationStopsKeepsItsStickyDisk(t *testing.T) {
	inScene(t, func(s *scene) {
		service := &job{traits: traits{id: "service", service: true, independent: true, sticky: true}, priority: 50, groups: []group{{name: "a", count: 1, milli: 1000}}}
		spec := service.spec()
		spec.Meta["gang_checkpoint"] = "SIGUSR1@5m"
		s.register(spec)
		time.Sleep(runsWithin)
		r := maintenance(time.Now().Add(time.Minute))
		r.AtStart = reserve.Stop
		_, err := s.controller.Reserve(s.Context(), r)
		require.NoError(s, err)
		time.Sleep(90 * time.Second)
		require.Empty(s, s.nodesOf("service"), "it gets no time to save")
		time.Sleep(time.Minute)
		members := s.nomad.History()
		require.Len(s, members, 2)
		assert.Equal(s, gate.ShortID(members[0].Alloc), members[1].Inherits)
	})
}

func TestAReservationHoldsThoughTheAnswerToItsWriteWasLost(t *testing.T) {
	inScene(t, func(s *scene) {
		s.intercept.Store(new(interceptor(func(r *http.Request, _ string) (*http.Response, error) {
			if r.Method == http.MethodGet || !strings.HasSuffix(r.URL.Path, record.ReservationsPath) {
				return nil, nil
			}
			if response, err := s.nomad.RoundTrip(r); err == nil {
				_ = response.Body.Close()
			}
			return nil, errConnection
		})))
		_, err := s.controller.Reserve(s.Context(), maintenance(time.Now()))
		require.ErrorContains(s, err, "may or may not be stored")
		time.Sleep(11 * time.Second)
		s.submit("late", 1, 50)
		time.Sleep(runsWithin)
		assert.Contains(s, s.status("late").Reason, `"firmware"`)
	})
}

func TestReservationsInANewerFormatAreLeftAlone(t *testing.T) {
	inScene(t, func(s *scene) {
		_, _, err := s.user.Variables().CheckedCreate(&api.Variable{Path: record.ReservationsPath, Items: api.VariableItems{"json": `{"version":2}`}}, nil)
		require.NoError(s, err)
		_, err = s.controller.Reserve(s.Context(), maintenance(time.Now()))
		require.ErrorAs(s, err, new(loop.Refusal))
		assert.ErrorContains(s, err, "format 2 is unknown")
	})
}

func TestMembersThatMayStartStayClearedWhenTheEarlierArrayIsCollected(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.Program = func(m nomadtest.Member) nomadtest.Program {
			switch {
			case m.Env[envJob] == "train":
				return nomadtest.Program{Length: time.Minute}
			case m.Env[gate.EnvIndex] == "1":
				return nomadtest.Program{Length: time.Second, ExitCode: 1}
			}
			return nomadtest.Program{Length: time.Second}
		}
		s.submit("train", 5, 50, "gang_mode", "independent", "gang_max_parallel", "1", "gang_after_member", "prepare")
		time.Sleep(runsWithin)
		assert.Contains(s, s.status("train").Reason, `5 wait for the unknown job "prepare"`)
		s.submit("prepare", 4, 50, "gang_mode", "independent")
		time.Sleep(30 * time.Second)
		require.Equal(s, report.Failed, s.status("prepare").State)
		s.nomad.Collect()
		time.Sleep(5 * time.Minute)
		require.Empty(s, s.status("prepare").Type, "only its outcome is left")
		// Member 4 has no counterpart, and so needed the whole job to succeed.
		assert.Equal(s, []report.FailedMember{{Index: 1}, {Index: 4}}, s.status("train").FailedMembers)
		assert.Equal(s, 3, s.status("train").Parts.Succeeded)
	})
}

func TestAMemberRunsWhoseCounterpartSucceededBeforeARerun(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.Program = func(m nomadtest.Member) nomadtest.Program {
			if m.Env[envJob] == "train" {
				return nomadtest.Program{Length: time.Second}
			}
			return nomadtest.Program{Length: time.Second, ExitCode: 1}
		}
		s.submit("prepare", 1, 50, "gang_mode", "independent", "gang_array", "1", "gang_array_succeeded", "0")
		s.submit("train", 3, 50, "gang_mode", "independent", "gang_after_member", "prepare")
		time.Sleep(5 * time.Minute)
		assert.Equal(s, []report.FailedMember{{Index: 1}, {Index: 2}}, s.status("train").FailedMembers)
		assert.Equal(s, 1, s.status("train").Parts.Succeeded)
	})
}

func TestASingletonWaitsForTheMembersOfACollectedArrayToExit(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.Program = func(nomadtest.Member) nomadtest.Program {
			return nomadtest.Program{Length: time.Hour, Lingers: time.Minute}
		}
		for _, traits := range []traits{{id: "array", independent: true, singleton: true}, {id: "next", singleton: true}} {
			_, _, err := s.user.Jobs().Register((&job{traits: traits, priority: 50, groups: []group{{name: "a", count: 1, milli: 1000}}}).spec(), nil)
			require.NoError(s, err)
			time.Sleep(runsWithin)
		}
		s.stop("array")
		time.Sleep(time.Second)
		s.nomad.Collect()
		time.Sleep(time.Second)
		require.Empty(s, s.status("array").Type, "only its outcome is left")
		assert.Contains(s, s.status("next").Reason, "to end, which has its name and its owner")
		time.Sleep(3 * runsWithin)
		assert.Equal(s, report.Running, s.status("next").State)
	})
}
