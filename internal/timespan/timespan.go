// Package timespan reads lengths of time as people write them for jobs.
package timespan

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

// ErrSyntax is the only error of Parse. It gives the fix, and leaves the place to the caller.
var ErrSyntax = errors.New("write a length of time such as 90s, 45m, 1d12h, 02:00:00 or 1-00:00:00")

var (
	withDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d([\d.].*)?$`)
	// These are Slurm's forms: D-H, D-H:M and D-H:M:S, and then M:S and H:M:S.
	slurmWithDays = regexp.MustCompile(`^(\d+)-(\d+)(?::(\d+)(?::(\d+))?)?$`)
	slurmClock    = regexp.MustCompile(`^(?:(\d+):)?(\d+):(\d+)$`)
)

// Parse reads what time.ParseDuration does, the same after a number of days of 24 hours, and
// Slurm's forms. It refuses a bare number other than 0, which Slurm would take for minutes and
// most other programs for seconds.
func Parse(text string) (time.Duration, error) {
	days, rest := "0", text
	if m := withDays.FindStringSubmatch(text); m != nil && m[2] != "0" {
		days, rest = m[1], m[2]
	} else if m := slurmWithDays.FindStringSubmatch(text); m != nil {
		days, rest = m[1], withUnits(m[2], m[3], m[4])
	} else if m := slurmClock.FindStringSubmatch(text); m != nil {
		rest = withUnits(m[1], m[2], m[3])
	}
	if rest == "" && strings.HasSuffix(text, "d") {
		rest = "0"
	}
	hourForEachDay, errDays := time.ParseDuration(days + "h")
	beyondDays, errRest := time.ParseDuration(rest)
	if errDays != nil || errRest != nil || hourForEachDay > (math.MaxInt64-max(beyondDays, 0))/24 {
		return 0, ErrSyntax
	}
	return 24*hourForEachDay + beyondDays, nil
}

// withUnits takes "" for 0.
func withUnits(hours, minutes, seconds string) string {
	return "0" + hours + "h0" + minutes + "m0" + seconds + "s"
}

// Positive is Parse for a length that must be more than 0.
func Positive(text string) (time.Duration, error) {
	d, err := Parse(text)
	if err != nil || d <= 0 {
		return 0, ErrSyntax
	}
	return d, nil
}
