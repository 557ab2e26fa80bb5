// Package metrics is what the controller tells Prometheus. No metric names a job or a namespace,
// since anyone may read them.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"caravan/gangctl/internal/control/record"
)

// Metrics counts what happens, and asks for the state at each scrape.
type Metrics struct {
	registry     *prometheus.Registry
	cycle, write prometheus.Histogram
	wait         *prometheus.HistogramVec
	stops        map[record.Cause]prometheus.Counter
}

// New returns metrics whose gauges come from a function. That returns nil unless the controller leads.
func New(gauges func() *Gauges) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gaugeCollector(gauges), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	rollbacks := counter("caravan_rollbacks_total", "Admitted gangs that went back to the queue before their commands started.")
	return &Metrics{
		registry: registry,
		cycle: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "caravan_cycle_seconds", Help: "Time of one cycle. Writes to Nomad run beside the cycles.",
			Buckets: prometheus.ExponentialBuckets(0.001, 3, 10),
		}),
		write: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "caravan_write_seconds", Help: "Time of the calls to Nomad for one step of one job.",
			Buckets: prometheus.ExponentialBuckets(0.001, 3, 10),
		}),
		wait: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "caravan_wait_seconds", Help: "Time from entering the queue to the opening of the gate.",
			Buckets: prometheus.ExponentialBuckets(0.5, 3, 14),
		}, []string{"queue"}),
		stops: map[record.Cause]prometheus.Counter{
			record.PlacementFailed:   rollbacks,
			record.PreparationFailed: rollbacks,
			record.RestartRequested:  counter("caravan_requested_restarts_total", "Attempts ended because Nomad was asked to restart a task, as by a changed template."),
			record.Preempted:         counter("caravan_preemptions_total", "Gangs that were stopped or shrunk to make room."),
			record.Idle:              counter("caravan_idle_stops_total", "Gangs that were requeued or stopped because they didn't use their GPUs."),
			record.Moved:             counter("caravan_moves_total", "Gangs and replicas that were stopped to run in another place."),
			record.TurnEnded:         counter("caravan_turns_total", "Gangs that were stopped at the end of a turn in rounds."),
			record.MemberFailed:      counter("caravan_failures_total", "Attempts that ended because a member failed."),
			record.Displaced:         counter("caravan_displacements_total", "Attempts ended by a drain, a lost node or a faulty GPU."),
		},
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Cycled counts a cycle.
func (m *Metrics) Cycled(took time.Duration) { m.cycle.Observe(took.Seconds()) }

// Wrote counts the calls for one step of a job.
func (m *Metrics) Wrote(took time.Duration) { m.write.Observe(took.Seconds()) }

// Started counts the opening of a gate.
func (m *Metrics) Started(queue string, waited time.Duration) {
	m.wait.WithLabelValues(queue).Observe(max(0, waited.Seconds()))
}

// Stopped counts an attempt that is stopped.
func (m *Metrics) Stopped(cause record.Cause) {
	if counter := m.stops[cause]; counter != nil {
		counter.Inc()
	}
}
