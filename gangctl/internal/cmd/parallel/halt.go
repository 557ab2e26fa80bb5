package parallel

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"

	"caravan/gangctl/internal/member/step"
)

// manyFailures is the exit status for more than 100 failed steps.
const manyFailures = 101

// haltPolicy says when a run stops early. The zero value never does.
type haltPolicy struct {
	// now ends the running steps. Otherwise they may finish.
	now bool
	// on is "fail", "success" or "done".
	on      string
	limit   float64
	percent bool
}

// tally counts the steps that have ended, of a total that may be unknown (0).
type tally struct {
	done, failed, total int64
}

func (t tally) status() int { return int(min(t.failed, manyFailures)) }

func parseHalt(value string) (haltPolicy, error) {
	if value == "never" || value == "0" {
		return haltPolicy{}, nil
	}
	value = cmp.Or(map[string]string{"1": "soon,fail=1", "2": "now,fail=1"}[value], value)
	wrong := errors.New("must be never, or now or soon with a condition, as in now,fail=1, soon,success=3 or soon,done=20%")
	match := regexp.MustCompile(`^(now|soon),(fail|success|done)=(?:(\d+)|(\d+\.?\d*)%)$`).FindStringSubmatch(value)
	if match == nil {
		return haltPolicy{}, wrong
	}
	h := haltPolicy{now: match[1] == "now", on: match[2], percent: match[4] != ""}
	h.limit, _ = strconv.ParseFloat(match[3]+match[4], 64) // Too many digits give infinity.
	if h.limit == 0 || h.percent && h.limit > 100 {
		return haltPolicy{}, wrong
	}
	return h, nil
}

// reached reports whether the run stops after last, which t includes, and with what exit status.
func (h haltPolicy) reached(t tally, last step.Result) (status int, stop bool) {
	counted := t.done
	switch h.on {
	case "":
		return 0, false
	case "fail":
		counted = t.failed
	case "success":
		counted = t.done - t.failed
	}
	limit := h.limit
	if h.percent {
		limit = max(math.Floor(h.limit*float64(t.total)/100), 1)
	}
	switch {
	case float64(counted) < limit:
		return 0, false
	case h.on == "success":
		return 0, true
	case h.percent:
		return int(math.Ceil(float64(t.failed) * 100 / float64(t.total))), true
	case limit == 1:
		return last.Status(), true
	}
	return t.status(), true
}
