package parallel

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// maxSlots is the most steps of one run on one member at once.
	maxSlots = 4096
	// manySlots is what -j 0 means.
	manySlots = 256
)

func text(value string) (string, error) {
	if value == "" {
		return "", errors.New("must not be empty")
	}
	return value, nil
}

func parseReplacement(value string) (string, error) {
	if !utf8.ValidString(value) {
		return "", errors.New("must be UTF-8")
	}
	return text(value)
}

func count(least int) func(string) (int, error) {
	const most = 1_000_000
	return func(value string) (int, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

func parseJobs(value string, cores int) (int, error) {
	digits, percent := strings.CutSuffix(value, "%")
	n, err := strconv.Atoi(digits)
	relative := strings.IndexAny(digits, "+-") == 0
	switch {
	case err != nil, percent && relative:
		return 0, errors.New("must be a whole number, or N%, +N or -N of the cores")
	case n > maxSlots:
		return 0, fmt.Errorf("must be at most %d", maxSlots)
	case percent:
		n = (cores*n + 99) / 100
	case relative:
		n += cores
	case n == 0:
		n = manySlots
	}
	return min(max(n, 1), maxSlots), nil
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
	return text(value)
}
