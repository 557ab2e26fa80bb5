package cli

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"time"

	"caravan/internal/timespan"
)

// MomentFlag declares a flag for a point in time. It is in the local time zone unless it names an offset.
func MomentFlag(flags *flag.FlagSet, target *time.Time, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parseMoment(text, time.Now())
		return err
	})
}

// agoPattern leaves out Slurm's lengths of time, among which 2026-11 would be 2,026 days and 11 hours.
var agoPattern = regexp.MustCompile(`^(\d+(\.\d+)?[dhms])+$`)

// parseMoment takes the time zone from now.
func parseMoment(text string, now time.Time) (time.Time, error) {
	at, err := readMoment(text, now)
	if err == nil && (at.Unix() < 0 || at.UTC().Year() > 9999) {
		err = errors.New("it must be between 1970 and 9999")
	}
	return at, err
}

func readMoment(text string, now time.Time) (time.Time, error) {
	year, month, day := now.Date()
	switch {
	case text == "now":
		return now, nil
	case text == "today":
		return time.Date(year, month, day, 0, 0, 0, 0, now.Location()), nil
	case text == "yesterday":
		return time.Date(year, month, day-1, 0, 0, 0, 0, now.Location()), nil
	case agoPattern.MatchString(text):
		if ago, err := timespan.Parse(text); err == nil {
			return now.Add(-ago), nil
		}
	}
	const forms = "write a date such as 2026-11-01, 2026-11-01T08:30 or 2026-11-01T08:30:00Z, a time ago such as 7d or 90m, or today or yesterday"
	for _, layout := range []string{"2006-01", time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339} {
		at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location())
		var problem *time.ParseError
		switch {
		case err == nil:
			return at, nil
		case errors.As(err, &problem) && strings.HasSuffix(problem.Message, "out of range"):
			return at, fmt.Errorf("the %s: %s", strings.Replace(strings.TrimPrefix(problem.Message, ": "), " out of", " is out of", 1), forms)
		}
	}
	return time.Time{}, errors.New(forms)
}
