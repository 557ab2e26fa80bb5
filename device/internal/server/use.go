package server

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"caravan/device/internal/host"
	"caravan/device/internal/meter"
	"caravan/device/internal/monitor"
	"caravan/internal/gpu"
	"caravan/internal/names"
	"caravan/plugin/sharedpb"
)

// measureUse feeds the meter for each GPU on offer, until the process ends.
func (s *Server) measureUse(library gpu.Library, m *monitor.Monitor) {
	interval := min(s.config.PollInterval, meter.LongestInterval)
	simulator, started := meter.Simulator{Meter: &s.meter, Log: s.log}, map[string]bool{}
	for range time.Tick(interval) {
		var simulated []string
		for _, offer := range m.Offers() {
			switch {
			case offer.Simulated:
				simulated = append(simulated, offer.UUID)
			case !started[offer.UUID]:
				started[offer.UUID] = true
				go func() {
					sampler := meter.Sampler{Meter: &s.meter, Source: library, UUID: offer.UUID, TaskOf: host.Live.Task, Log: s.log}
					for range time.Tick(interval) {
						sampler.Sample(time.Now)
					}
				}()
			}
		}
		if len(simulated) > 0 {
			simulator.Sample(simulated, host.Live.Claims(), time.Now())
		}
	}
}

// addUse adds a GPU's totals, which may be nil, to its stats.
func addUse(details map[string]*sharedpb.StatValue, totals *meter.Totals) {
	if totals == nil {
		return
	}
	seconds := func(value float64) *sharedpb.StatValue {
		return &sharedpb.StatValue{FloatNumerator: wrapperspb.Double(value), Unit: "s"}
	}
	details[names.StatSeries] = &sharedpb.StatValue{StringVal: wrapperspb.String(totals.Series)}
	details[names.StatMeasured], details[names.StatUnattributed] = seconds(totals.Measured), seconds(totals.Unattributed)
	for task, busy := range totals.Busy {
		details[names.StatBusyPrefix+task] = seconds(busy)
	}
	if totals.Simulated {
		details[names.StatOnlyListed] = &sharedpb.StatValue{BoolVal: wrapperspb.Bool(true)}
		details[names.StatUtilization] = &sharedpb.StatValue{IntNumerator: wrapperspb.Int64(int64(math.Round(totals.SimulatedPercent))), Unit: "%"}
	}
}
