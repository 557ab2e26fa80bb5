package loop_test

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// An independent service keeps its record, and so its updates, when its jobspec changes.

var serviceKey = jobspec.Key{Namespace: api.DefaultNamespace, ID: "service"}

// serveIn runs the service, for a walltime, in one of the queues "short" and "brief", which allow 10 minutes, or "long".
// Nothing can start in the queue "closed".
func (s *scene) serveIn(queue string, walltime time.Duration) *job {
	cfg, capped := config.Default(), sched.QueuePolicy{MaxWalltime: 600}
	cfg.Sched.Queues = []sched.Queue{
		{Name: "short", Weight: 1, QueuePolicy: capped}, {Name: "brief", Weight: 1, QueuePolicy: capped},
		{Name: "long", Weight: 1}, {Name: "closed", Weight: 1, Limit: new(0.0)},
	}
	require.NoError(s, s.controller.Reconfigure(s.Context(), cfg))
	service := movableService()
	service.movable, service.queue, service.walltime = "", queue, walltime
	s.register(service.spec())
	time.Sleep(2 * runsWithin)
	require.Len(s, s.nodesOf("service"), 1)
	return service
}

func TestAnOperatorsGrantOutlastsAChangedJobspecOnlyWithinItsBounds(t *testing.T) {
	for name, c := range map[string]struct {
		queue    string
		walltime time.Duration
		grant    report.Update
		change   func(*job)
		runs     bool
	}{
		"other code":      {"short", 5 * time.Minute, report.Update{Walltime: new(time.Hour)}, func(*job) {}, true},
		"another queue":   {"short", 5 * time.Minute, report.Update{Walltime: new(time.Hour)}, func(j *job) { j.queue = "brief" }, false},
		"a shorter time":  {"long", time.Hour, report.Update{Queue: new("short")}, func(j *job) { j.walltime = time.Hour / 2 }, true},
		"a longer time":   {"long", time.Hour, report.Update{Queue: new("short")}, func(j *job) { j.walltime = 2 * time.Hour }, false},
		"no limit at all": {"long", time.Hour, report.Update{Queue: new("short")}, func(j *job) { j.walltime = 0 }, false},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s *scene) {
				service := s.serveIn(c.queue, c.walltime)
				require.ErrorIs(s, s.controller.Update(s.Context(), serviceKey, c.grant, "owner"), loop.ErrNeedsOperator)
				require.NoError(s, s.controller.UpdateAsOperator(s.Context(), serviceKey, c.grant, "operator"))
				service.revision++
				c.change(service)
				s.register(service.spec())
				time.Sleep(12 * time.Minute)
				status := s.status("service")
				assert.Equal(s, c.runs, len(s.nodesOf("service")) > 0, status.Reason)
				if !c.runs {
					assert.Contains(s, status.Reason, "max_walltime")
				}
			})
		})
	}
}

func TestAnOldReplicaIsHeldToTheLongestWalltimeOfItsOwnQueue(t *testing.T) {
	inScene(t, func(s *scene) {
		service := s.serveIn("short", 5*time.Minute)
		service.queue = "closed"
		spec := service.spec()
		spec.TaskGroups[0].Update = &api.UpdateStrategy{Canary: new(1), AutoPromote: new(true)}
		s.register(spec)
		time.Sleep(time.Minute)
		require.Len(s, s.nodesOf("service"), 1, "the canary can't start, so the old replica stays")
		require.ErrorIs(s, s.controller.Update(s.Context(), serviceKey, report.Update{Walltime: new(time.Hour)}, "owner"), loop.ErrNeedsOperator)
		require.NoError(s, s.controller.Update(s.Context(), serviceKey, report.Update{Walltime: new(10 * time.Minute)}, "owner"))
	})
}
