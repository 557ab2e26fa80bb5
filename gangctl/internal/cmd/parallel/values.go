package parallel

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"caravan/gangctl/internal/member/parallel"
)

// slotsForZeroJobs is how many steps -j 0 runs at once.
const slotsForZeroJobs = 256

func nonEmpty(value string) (string, error) {
	if value == "" {
		return "", errors.New("must not be empty")
	}
	return value, nil
}

func parseReplacement(value string) (string, error) {
	if !utf8.ValidString(value) {
		return "", errors.New("must be UTF-8")
	}
	return nonEmpty(value)
}

func wholeNumberFrom(least int) func(string) (int, error) {
	const most = 1_000_000
	return func(value string) (int, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

// parseJobs reads the value of -j, and returns it as a function of a member's cores.
func parseJobs(value string) (func(cores int) int, error) {
	digits, percent := strings.CutSuffix(value, "%")
	n, err := strconv.Atoi(digits)
	relative := strings.IndexAny(digits, "+-") == 0
	switch {
	case err != nil, percent && relative:
		return nil, errors.New("must be a whole number, or N%, +N or -N of the cores")
	case n > parallel.MaxSlots:
		return nil, fmt.Errorf("must be at most %d", parallel.MaxSlots)
	}
	return func(cores int) int {
		slots := n
		switch {
		case percent:
			slots = (cores*n + 99) / 100
		case relative:
			slots = cores + n
		case n == 0:
			slots = slotsForZeroJobs
		}
		return min(max(slots, 1), parallel.MaxSlots)
	}, nil
}

func parseHalt(value string) (parallel.HaltPolicy, error) {
	if value == "never" || value == "0" {
		return parallel.HaltPolicy{}, nil
	}
	value = cmp.Or(map[string]string{"1": "soon,fail=1", "2": "now,fail=1"}[value], value)
	wrong := errors.New("must be never, or now or soon with a condition, as in now,fail=1, soon,success=3 or soon,done=20%")
	match := regexp.MustCompile(`^(now|soon),(fail|success|done)=(?:(\d+)|(\d+\.?\d*)%)$`).FindStringSubmatch(value)
	if match == nil {
		return parallel.HaltPolicy{}, wrong
	}
	h := parallel.HaltPolicy{Now: match[1] == "now", On: match[2], Percent: match[4] != ""}
	h.Limit, _ = strconv.ParseFloat(match[3]+match[4], 64) // Too many digits give infinity.
	if h.Limit == 0 || h.Percent && h.Limit > 100 {
		return parallel.HaltPolicy{}, wrong
	}
	return h, nil
}

// parseDuration reads seconds, or numbers with the units ms, s, m, h and d.
func parseDuration(value string) (time.Duration, error) {
	const most = 100 * 365 * 24 * time.Hour
	term := regexp.MustCompile(`(?i)(\d+\.?\d*|\.\d+)(ms|[smhd]|$)`)
	units := map[string]time.Duration{"ms": time.Millisecond, "": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	total := 0.0
	for _, match := range term.FindAllStringSubmatch(value, -1) {
		n, _ := strconv.ParseFloat(match[1], 64) // Too many digits give infinity.
		total += n * float64(units[strings.ToLower(match[2])])
	}
	if value == "" || term.ReplaceAllString(value, "") != "" || total > float64(most) {
		return 0, errors.New("must be seconds, or a time such as 1h30m, of at most 100 years")
	}
	return time.Duration(total), nil
}

func parseDelimiter(value string) (string, error) {
	if value == `\0` {
		return "\x00", nil
	}
	if unescaped, err := strconv.Unquote(`"` + value + `"`); err == nil {
		value = unescaped
	}
	return nonEmpty(value)
}
