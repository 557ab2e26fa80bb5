package cli

import (
	"flag"
	"time"

	"caravan/internal/timespan"
)

// DurationFlag is flag.Duration for the lengths of time of package timespan. The default is 0.
func DurationFlag(flags *flag.FlagSet, name, usage string) *time.Duration {
	value := new(time.Duration)
	flags.Func(name, usage, Into(value, timespan.Parse))
	return value
}
