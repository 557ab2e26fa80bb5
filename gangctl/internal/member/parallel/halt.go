package parallel

import (
	"math"

	"caravan/gangctl/internal/member/step"
)

// StatusManyFailures is the exit status for more than 100 failed steps.
const StatusManyFailures = 101

// HaltPolicy says when a run stops early. The zero value never does.
type HaltPolicy struct {
	// Now ends the running steps when the limit is reached. Otherwise they may finish.
	Now bool
	// On says which steps count towards Limit: "fail", "success" or "done". With Percent, Limit is a
	// percentage of all steps.
	On      string
	Limit   float64
	Percent bool
}

// stepCounts counts the steps that have ended. total is 0 if the number of all steps is unknown.
type stepCounts struct {
	done, failed, total int64
}

func (t stepCounts) status() int { return int(min(t.failed, StatusManyFailures)) }

// reached reports whether the run must stop, and with what exit status. last is the result of the step
// that has just ended, which t already counts.
func (h HaltPolicy) reached(t stepCounts, last step.Result) (status int, stop bool) {
	counted := t.done
	switch h.On {
	case "":
		return 0, false
	case "fail":
		counted = t.failed
	case "success":
		counted = t.done - t.failed
	}
	limit := h.Limit
	if h.Percent {
		limit = max(math.Floor(h.Limit*float64(t.total)/100), 1)
	}
	switch {
	case float64(counted) < limit:
		return 0, false
	case h.On == "success":
		return 0, true
	case h.Percent:
		return int(math.Ceil(float64(t.failed) * 100 / float64(t.total))), true
	case limit == 1:
		return last.Status(), true
	}
	return t.status(), true
}
