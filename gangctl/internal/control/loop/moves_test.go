package loop_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// movableJob has one member of a whole GPU.
func movableJob(id string) *job {
	return &job{
		traits: traits{id: id}, moveTraits: moveTraits{movable: "true"},
		priority: api.JobDefaultPriority, groups: []group{{name: "a", count: 1, milli: 1000}},
	}
}

func (s *scene) register(spec *api.Job) {
	_, _, err := s.user.Jobs().Register(spec, nil)
	require.NoError(s, err)
}

// strand leaves a GPU free on each node: a job runs on the first, and one that isn't movable on the second.
func (s *scene) strand(j *job) {
	cfg := config.Default()
	cfg.Sched.MinRunTime, cfg.Sched.Moves.RestartCost = 0, 10
	require.NoError(s, s.controller.Reconfigure(s.Context(), cfg))
	s.nomad.Drain(1, time.Second)
	s.register(j.spec())
	time.Sleep(2 * runsWithin)
	s.nomad.EndDrain(1)
	fixed := movableJob("fixed")
	fixed.movable = ""
	s.register(fixed.spec().Constrain(api.NewConstraint("${node.unique.id}", "=", nomadtest.NodeID(1))))
	time.Sleep(runsWithin)
	require.Equal(s, []string{nomadtest.NodeID(0), nomadtest.NodeID(1)}, slices.Concat(slices.Compact(s.nodesOf(j.id)), s.nodesOf("fixed")))
}

// askForANode submits the job "large", which needs both GPUs of the first node.
func (s *scene) askForANode() {
	large := movableJob("large")
	large.movable, large.groups[0].count = "", 2
	s.register(large.spec().Constrain(api.NewConstraint("${node.unique.id}", "=", nomadtest.NodeID(0))))
}

// nodesOf returns where a job's commands run.
func (s *scene) nodesOf(id string) (nodes []string) {
	for _, m := range s.nomad.History() {
		if m.Env[envJob] == id && commandRuns(m, time.Now()) {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

func TestTheWalltimeGoesOnAcrossAMove(t *testing.T) {
	inScene(t, func(s *scene) {
		small := movableJob("small")
		small.walltime = time.Hour / 2
		s.strand(small)
		time.Sleep(5 * time.Minute)
		s.askForANode()
		time.Sleep(4 * runsWithin)
		require.Equal(s, []string{nomadtest.NodeID(1)}, s.nodesOf("small"))
		time.Sleep(30 * time.Minute)
		status := s.status("small")
		assert.Equal(s, []any{report.Failed, 1, 0}, []any{status.State, status.Moves, status.Restarts}, status.Reason)
		assert.InDelta(s, (small.walltime + 10*time.Second).Seconds(), status.RunSeconds, 3)
		assert.Contains(s, status.Reason, "reached its walltime of 30m0s, of which")
	})
}

func TestNobodyIsMovedWhileNomadRefusesTheMoverOrTheWaiter(t *testing.T) {
	for _, refused := range []string{"small", "large"} {
		t.Run(refused, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.strand(movableJob("small"))
				s.intercept.Store(new(interceptor(func(r *http.Request, body string) (*http.Response, error) {
					if r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" && strings.Contains(body, `"ID":"`+refused+`"`) {
						return nil, errors.New("refused")
					}
					return nil, nil
				})))
				s.askForANode()
				time.Sleep(time.Minute)
				require.Equal(s, []string{nomadtest.NodeID(0)}, s.nodesOf("small"))
				s.intercept.Store(nil)
				time.Sleep(2 * time.Minute)
				assert.Equal(s, []string{nomadtest.NodeID(1)}, s.nodesOf("small"))
				assert.Equal(s, report.Running, s.status("large").State)
			})
		})
	}
}

func movableService() *job {
	service := movableJob("service")
	service.service, service.independent = true, true
	return service
}

func TestAMovedReplicaIsUpdatedAndScaledLikeAnyOther(t *testing.T) {
	inScene(t, func(s *scene) {
		service := movableService()
		s.strand(service)
		first := s.status("service").Members[0].Job
		s.askForANode()
		for range 200 {
			time.Sleep(100 * time.Millisecond)
			require.NotEmpty(s, s.nodesOf("service"))
		}
		require.Equal(s, []string{nomadtest.NodeID(1)}, s.nodesOf("service"))
		require.Equal(s, report.Running, s.status("large").State)
		moved := s.status("service").Members
		require.Equal(s, []report.FormerReplica{{Job: first}}, s.status("service").FormerReplicas)

		s.stop("large")
		service.inPlaceChanges, service.groups[0].count = 1, 2
		s.register(service.spec())
		time.Sleep(time.Minute)
		require.Len(s, s.nodesOf("service"), 2)
		require.Equal(s, moved, s.status("service").Members[:1])

		service.revision++
		s.register(service.spec())
		time.Sleep(time.Minute)
		status := s.status("service")
		assert.Len(s, s.nodesOf("service"), 2)
		assert.NotEqual(s, moved[0].AllocID, status.Members[0].AllocID)
		assert.Zero(s, status.Moves, "the record still has the replica of the old version")
	})
}

func TestAReplicaStaysIfTheNewOneCrashes(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.Program = func(m nomadtest.Member) nomadtest.Program {
			if m.Env[envJob] == "service" && m.Node == nomadtest.NodeID(1) {
				return nomadtest.Program{Length: time.Second, ExitCode: 1}
			}
			return nomadtest.Program{Length: time.Hour}
		}
		service := movableService()
		service.maxRestarts = 100
		s.strand(service)
		before := s.status("service").Members
		s.askForANode()
		time.Sleep(5 * time.Minute)
		status := s.status("service")
		assert.Equal(s, before, status.Members)
		assert.Equal(s, 1, status.Moves)
		assert.Contains(s, strings.Join(status.Warnings, " "), "the move of a[0] was given up")
		assert.Equal(s, report.Queued, s.status("large").State)
	})
}

// Both halves would fit the one free GPU, and the scheduler doesn't know that they are siblings.
func TestMembersThatKeepApartAreNotMovedTogether(t *testing.T) {
	for distinct, moves := range map[string]int{"true": 0, "false": 2} {
		t.Run("distinct="+distinct, func(t *testing.T) {
			inScene(t, func(s *scene) {
				array := movableJob("array")
				array.independent, array.distinctGPUs, array.groups = true, distinct, []group{{name: "a", count: 2, milli: 500}}
				s.strand(array)
				s.askForANode()
				time.Sleep(2 * time.Minute)
				assert.Equal(s, moves, s.status("array").Moves)
				assert.Len(s, s.nodesOf("array"), 2)
			})
		})
	}
}

func TestARoundWaitsForNomadsSlowAnswers(t *testing.T) {
	inScene(t, func(s *scene) {
		cfg := config.Default()
		cfg.Sched.MinRunTime, cfg.Sched.Queues = 0, []sched.Queue{{Name: sched.DefaultQueue, Weight: 1, RoundLength: 60}}
		require.NoError(s, s.controller.Reconfigure(s.Context(), cfg))
		s.start("first", 4, 50, "gang_movable", "true")
		s.submit("second", 4, 50, "gang_movable", "true")
		s.intercept.Store(new(interceptor(func(r *http.Request, _ string) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/plan") {
				time.Sleep(3 * time.Second)
			}
			return nil, nil
		})))
		time.Sleep(150 * time.Second)
		assert.Positive(s, s.status("second").Attempt)
	})
}

func TestAServiceMovesOnlySoManyReplicasAtOnce(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.SetModel(0, "slow")
		s.nomad.SetModel(1, "fast")
		s.nomad.Drain(1, time.Second)
		service := movableService()
		service.throughput, service.groups = "fast=2,slow=1", []group{{name: "a", count: 20, milli: 50}}
		s.register(service.spec())
		time.Sleep(10 * runsWithin)
		s.nomad.EndDrain(1)
		most := 0
		for range 150 {
			time.Sleep(200 * time.Millisecond)
			most = max(most, strings.Count(s.status("service").Reason, "starts anew"))
		}
		assert.Equal(s, 16, most)
		assert.Equal(s, slices.Repeat([]string{nomadtest.NodeID(1)}, 20), s.nodesOf("service"))
	})
}

func TestAMovableJobWithoutACheckpointSignalIsWarned(t *testing.T) {
	inScene(t, func(s *scene) {
		s.start("silent", 1, 50, "gang_movable", "true")
		s.start("saves", 1, 50, "gang_movable", "true", "gang_checkpoint", "SIGUSR1@10s")
		s.start("fixed", 1, 50)
		for id, warned := range map[string]bool{"silent": true, "saves": false, "fixed": false} {
			assert.Equal(s, warned, strings.Contains(strings.Join(s.status(id).Warnings, " "), "no checkpoint signal"), id)
		}
	})
}

func TestRequestsInMidMove(t *testing.T) {
	inScene(t, func(s *scene) {
		s.nomad.Program = func(nomadtest.Member) nomadtest.Program { return nomadtest.Program{Length: time.Hour} }
		small, key := movableJob("small"), jobspec.Key{Namespace: api.DefaultNamespace, ID: "small"}
		small.walltime, small.checkpoints = time.Hour, true
		s.strand(small)
		time.Sleep(5 * time.Minute)
		s.askForANode()
		for s.status("small").Moves == 0 {
			require.Less(s, s.status("small").RunSeconds, 600.0)
			time.Sleep(10 * time.Millisecond)
		}
		require.ErrorContains(s, s.controller.Update(s.Context(), key, report.Update{Walltime: new(time.Minute)}, "ann"), "only to fail")
		require.ErrorContains(s, s.controller.Requeue(s.Context(), key, "ann"), "being moved")
		require.NoError(s, s.controller.Pause(s.Context(), key, "ann"))
		assert.Contains(s, s.status("small").Reason, "paused by ann")
	})
}
