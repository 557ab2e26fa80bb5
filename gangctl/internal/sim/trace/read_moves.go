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
	switch strings.ToLower(r.text(colMovable)) {
	case "":
	case "true", "yes", "1", "1.0":
		return sched.Movable
	case "false", "no", "0", "0.0":
		return sched.Unmovable
	default:
		r.fail(colMovable, "%.40q is neither true nor false", r.raw(colMovable))
	}
	return sched.MovableByQueue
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
