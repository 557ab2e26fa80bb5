package jobspec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"caravan/internal/sched"
	"caravan/internal/timespan"
)

// Each function here returns a reader of one kind of option value. Its error is the fix.

const maxDependencies = 256

func text(target *string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("give a name, or remove the key")
		}
		*target = value
		return nil
	}
}

func either(target *bool, off, on string) func(string) error {
	return func(value string) error {
		if value != off && value != on {
			return fmt.Errorf("write %q or %q", off, on)
		}
		*target = value == on
		return nil
	}
}

func oneOf(target *string, choices []string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("write one of %s", strings.Join(choices, ", "))
		}
		*target = value
		return nil
	}
}

func integer(target *int, least int) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n < least {
			return fmt.Errorf("write a whole number of %d or more", least)
		}
		*target = n
		return nil
	}
}

func duration(target *time.Duration) func(string) error {
	return func(value string) (err error) {
		*target, err = timespan.Positive(value)
		return err
	}
}

func warning(signal *string, before *time.Duration) func(string) error {
	signals := []string{"SIGUSR1", "SIGUSR2", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGURG", "SIGXCPU"}
	return func(value string) error {
		name, lead, _ := strings.Cut(value, "@")
		name = "SIG" + strings.TrimPrefix(name, "SIG")
		if err := errors.Join(oneOf(signal, signals)(name), duration(before)(lead)); err != nil {
			return fmt.Errorf("write a signal and a time, such as SIGUSR1@5m; the signals are %s", strings.Join(signals, ", "))
		}
		return nil
	}
}

func jobList(target *[]After, on sched.Condition) func(string) error {
	return func(value string) error {
		if strings.Count(value, ",") >= maxDependencies {
			return fmt.Errorf("name at most %d jobs", maxDependencies)
		}
		for id := range strings.SplitSeq(value, ",") {
			if id = strings.TrimSpace(id); id == "" {
				return errors.New("write job IDs with commas between them")
			}
			*target = append(*target, After{Job: id, On: on})
		}
		return nil
	}
}

func speeds(target *map[string]float64) func(string) error {
	return func(value string) error {
		table, usable := map[string]float64{}, false
		for entry := range strings.SplitSeq(value, ",") {
			model, number, _ := strings.Cut(entry, "=")
			model = strings.TrimSpace(model)
			speed, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			if _, twice := table[model]; twice || model == "" || err != nil || speed < 0 || math.IsInf(speed, 0) || math.IsNaN(speed) {
				return errors.New("give each GPU model once, with a speed of 0 or more, as in H100=3,A100=1")
			}
			table[model], usable = speed, usable || speed > 0
		}
		if !usable {
			return errors.New("give at least one model a speed above 0")
		}
		*target = table
		return nil
	}
}

func mebibytes(target *int) func(string) error {
	const mebibyte, most = 1 << 20, 1 << 50
	return func(value string) error {
		// A bare number would be bytes, which nobody means.
		_, notBare := strconv.ParseFloat(value, 64)
		size, err := humanize.ParseBytes(value)
		if err != nil || notBare == nil || strings.Contains(value, ",") || size < mebibyte || size > most {
			return errors.New("write a size of 1MiB or more with its unit, such as 10GiB")
		}
		*target = int((size + mebibyte - 1) / mebibyte)
		return nil
	}
}
