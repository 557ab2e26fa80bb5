package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"caravan/internal/reserve"
	"caravan/internal/timespan"
)

var errTimeSyntax = errors.New("write a time such as 2027-03-01T08:00, 2027-03-01T08:00:00Z, 'tue 14:00', 22:00, +2h or now")

// ParseComingTime reads a moment in the zone of now. A weekday or a time of day is the first such after another moment.
func ParseComingTime(text string, now, after time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if length, relative := strings.CutPrefix(strings.TrimPrefix(text, "now"), "+"); relative {
		ahead, err := timespan.Parse(length)
		if err != nil {
			return time.Time{}, errTimeSyntax
		}
		return now.Add(ahead), nil
	}
	dated := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, dated); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if reading, err := time.Parse(layout, dated); err == nil {
			at := reserve.OnClocksOf(now.Location(), reading)
			if at.Format(layout) != reading.Format(layout) {
				return at, fmt.Errorf("the clocks of %s skip that time", now.Location())
			}
			return at, nil
		}
	}
	return nextOnTheClock(strings.ToLower(text), after.In(now.Location()))
}

// nextOnTheClock reads "14:00", "tue 14:00" or "tuesday 14:00". It passes over a day on which the clocks skip the time.
func nextOnTheClock(text string, after time.Time) (time.Time, error) {
	weekday, clock, hasDay := strings.Cut(text, " ")
	if !hasDay {
		weekday, clock = "", text
	}
	reading, err := time.Parse("15:04", clock)
	if err != nil || hasDay && len(weekday) < len("tue") {
		return time.Time{}, errTimeSyntax
	}
	year, month, day := after.Date()
	for ahead := range 15 {
		wanted := time.Date(year, month, day+ahead, reading.Hour(), reading.Minute(), 0, 0, time.UTC)
		at := reserve.OnClocksOf(after.Location(), wanted)
		if at.After(after) && at.Format(time.DateTime) == wanted.Format(time.DateTime) && strings.HasPrefix(strings.ToLower(wanted.Weekday().String()), weekday) {
			return at, nil
		}
	}
	return time.Time{}, errTimeSyntax
}
