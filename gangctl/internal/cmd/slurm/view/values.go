// Package view is what squeue, sacct, sinfo, scancel and scontrol share: how Slurm writes times, sizes, states and
// the IDs of jobs, and how its format strings lay columns out.
package view

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
)

// Unlimited stands for the time limit of a job that has none.
const Unlimited = "UNLIMITED"

// ShortSpan writes seconds as squeue does: 0:05, 1:30:00 or 2-03:00:00.
func ShortSpan(seconds int64) string {
	switch {
	case seconds < 0:
		return "INVALID"
	case seconds < 3600:
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	case seconds < 86400:
		return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	}
	return Span(seconds)
}

// Span writes seconds as sacct and scontrol do: 00:00:05, or 2-03:00:00.
func Span(seconds int64) string {
	clock := fmt.Sprintf("%02d:%02d:%02d", seconds/3600%24, seconds/60%60, seconds%60)
	if seconds >= 86400 {
		return fmt.Sprintf("%d-%s", seconds/86400, clock)
	}
	return clock
}

// Limit writes a time limit with ShortSpan or Span, or returns none for 0.
func Limit(seconds int64, span func(int64) string, none string) string {
	if seconds == 0 {
		return none
	}
	return span(seconds)
}

const sizeUnits = "KMGTP"

// Size writes MiB in the largest unit of which they are a whole or a half number.
func Size(mib int) string {
	value, unit := mib*2, 1 // The value counts halves.
	for value >= 2048 && value%1024 == 0 && unit < len(sizeUnits)-1 {
		value, unit = value/1024, unit+1
	}
	return sizeText(float64(value)/2, sizeUnits[unit])
}

// SizeIn returns a function like Size that always writes one unit. It is nil if there is no such unit.
func SizeIn(unit string) func(mib int) string {
	power := strings.Index(sizeUnits, strings.ToUpper(unit))
	if len(unit) != 1 || power < 0 {
		return nil
	}
	return func(mib int) string {
		return sizeText(float64(mib)*1024/float64(int64(1)<<(10*power)), sizeUnits[power])
	}
}

func sizeText(value float64, unit byte) string {
	switch {
	case value == 0:
		return "0"
	case value == float64(int64(value)):
		return fmt.Sprintf("%d%c", int64(value), unit)
	}
	return fmt.Sprintf("%.2f%c", value, unit)
}

// Flag writes a boolean as 1 or 0.
func Flag(set bool) string { return Either(set, "1", "0") }

// Either returns yes or no.
func Either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// OrNull is how Slurm writes a text that may be unset.
func OrNull(text string) string { return Either(text != "", text, "(null)") }

// Number writes an integer.
func Number[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// Clock writes points in time as SLURM_TIME_FORMAT says, in the local zone.
type Clock struct {
	// Now is the controller's time, in seconds since 1970.
	Now    int64
	format string
}

// NewClock reads SLURM_TIME_FORMAT. If that is invalid, it returns the standard clock with an error.
func NewClock() (Clock, error) {
	switch format := os.Getenv("SLURM_TIME_FORMAT"); {
	case format == "" || format == "standard":
		return Clock{}, nil
	case format == "relative" || strings.Contains(format, "%"):
		return Clock{format: format}, nil
	default:
		return Clock{}, fmt.Errorf("invalid SLURM_TIME_FORMAT = '%s'", format)
	}
}

// Time writes seconds since 1970, or returns none for 0.
func (c Clock) Time(seconds int64, none string) string {
	moment := time.Unix(seconds, 0)
	switch {
	case seconds == 0:
		return none
	case c.format == "":
		return moment.Format("2006-01-02T15:04:05")
	case c.format == "relative":
		return moment.Format(relativeLayout(moment, time.Unix(c.Now, 0)))
	}
	return strftime.Format(c.format, moment)
}

func relativeLayout(moment, now time.Time) string {
	day := func(t time.Time) int64 {
		return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC).Unix() / 86400
	}
	switch later := day(moment) - day(now); {
	case later == 0:
		return time.TimeOnly
	case later == -1:
		return "Ystday 15:04"
	case later == 1:
		return "Tomorr 15:04"
	case later > 1 && later < 7:
		return "Mon 15:04"
	case moment.Year() != now.Year():
		return "2 Jan 2006"
	}
	return "2 Jan 15:04"
}
