package trace

import (
	"math"
	"strings"

	"caravan/internal/sched"
)

// The columns about moves.
const (
	colMovable    = "movable"
	colThroughput = "throughput"
)

// mobilityText is by sched.Mobility.
var mobilityText = [...]string{sched.MovableByQueue: "", sched.Movable: "true", sched.Unmovable: "false"}

func (r *row) mobility() sched.Mobility {
	switch {
	case r.text(colMovable) == "":
		return sched.MovableByQueue
	case r.boolean(colMovable):
		return sched.Movable
	}
	return sched.Unmovable
}

// throughput reads a cell such as "H100=3|A100=1", and returns nil for an empty one.
func (r *row) throughput() map[string]float64 {
	entries := r.list(colThroughput)
	if len(entries) == 0 {
		return nil
	}
	speeds, fastest := map[string]float64{}, 0.0
	for _, entry := range entries {
		model, number, _ := strings.Cut(entry, "=")
		model = strings.TrimSpace(model)
		speed, problem := parseNumber(strings.TrimSpace(number), r.separator)
		if _, twice := speeds[model]; twice || model == "" || problem != "" || speed < 0 || math.IsInf(speed, 0) {
			r.fail(colThroughput, "%.40q is wrong: give each GPU model once, with a speed of 0 or more, as in H100=3|A100=1", entry)
		}
		speeds[model], fastest = speed, max(fastest, speed)
	}
	if fastest == 0 {
		r.fail(colThroughput, "give at least one model a speed above 0")
	}
	return speeds
}
