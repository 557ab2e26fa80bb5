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

// ValueKind is a form that the value of an option can have.
type ValueKind int

// The kinds of value.
const (
	// Name is any text that isn't empty.
	Name ValueKind = iota
	// Choice is one of Syntax.Choices.
	Choice
	// Integer is a whole number of Syntax.Least or more.
	Integer
	// Duration is a length of time above 0.
	Duration
	// SignalAndTime is written as SIGUSR1@5m.
	SignalAndTime
	// JobList is job IDs with commas between them.
	JobList
	// Speeds is written as H100=3,A100=1.
	Speeds
	// Size is an amount of memory with its unit.
	Size
	// IndexList is written as 4,17,30-39.
	IndexList
	// Moment is a time in the form of RFC 3339.
	Moment
)

// Syntax is the form of an option's value.
type Syntax struct {
	Kind    ValueKind
	Choices []string
	// Default is the choice that means the same as leaving the key out, or "" if there is none.
	Default string
	Least   int
	// Delays says that each job of a JobList may have +MINUTES.
	Delays bool
}

// optionValue reads the value of an option into a variable. The functions below make one for each kind.
type optionValue struct {
	Syntax
	// read returns an error that tells the user what to write.
	read func(text string) error
}

const maxDependencies = 256

func name(target *string) *optionValue {
	return &optionValue{Syntax{Kind: Name}, func(text string) error {
		if text == "" {
			return errors.New("give a name, or remove the key")
		}
		*target = text
		return nil
	}}
}

// either is a choice of two words. The first is the default, and the second sets the target.
func either(target *bool, usual, other string) *optionValue {
	return twoWords(usual, other, func(text string) { *target = text == other })
}

// onByDefault is "true" or "false", for a target that starts out true.
func onByDefault(target *bool) *optionValue {
	return twoWords("true", "false", func(text string) { *target = text == "true" })
}

func twoWords(usual, other string, store func(text string)) *optionValue {
	return &optionValue{Syntax{Kind: Choice, Choices: []string{usual, other}, Default: usual}, func(text string) error {
		if text != usual && text != other {
			return fmt.Errorf("write %q or %q", usual, other)
		}
		store(text)
		return nil
	}}
}

// oneOf is a choice that leaves the target empty if the key is left out.
func oneOf(target *string, choices ...string) *optionValue {
	return &optionValue{Syntax{Kind: Choice, Choices: choices}, func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("write one of %s", strings.Join(choices, ", "))
		}
		*target = text
		return nil
	}}
}

func integer(target *int, least int) *optionValue {
	return &optionValue{Syntax{Kind: Integer, Least: least}, func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return fmt.Errorf("write a whole number of %d or more", least)
		}
		*target = n
		return nil
	}}
}

func duration(target *time.Duration) *optionValue {
	return &optionValue{Syntax{Kind: Duration}, func(text string) (err error) {
		*target, err = timespan.Positive(text)
		return err
	}}
}

func signalAndTime(signal *string, span *time.Duration) *optionValue {
	return &optionValue{Syntax{Kind: SignalAndTime}, func(text string) error {
		signals := []string{"SIGUSR1", "SIGUSR2", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGURG", "SIGXCPU"}
		signalText, spanText, _ := strings.Cut(text, "@")
		signalText = "SIG" + strings.TrimPrefix(signalText, "SIG")
		if err := errors.Join(oneOf(signal, signals...).read(signalText), duration(span).read(spanText)); err != nil {
			return fmt.Errorf("write a signal and a time, such as SIGUSR1@5m; the signals are %s", strings.Join(signals, ", "))
		}
		return nil
	}}
}

func jobList(target *[]After, on sched.Condition) *optionValue {
	return &optionValue{Syntax{Kind: JobList}, func(text string) error {
		if strings.Count(text, ",") >= maxDependencies {
			return fmt.Errorf("name at most %d jobs", maxDependencies)
		}
		for id := range strings.SplitSeq(text, ",") {
			id = strings.TrimSpace(id)
			if id == "" {
				return errors.New("write job IDs with commas between them")
			}
			*target = append(*target, After{Job: id, On: on})
		}
		return nil
	}}
}

func indexList(target *[]int) *optionValue {
	return &optionValue{Syntax{Kind: IndexList}, func(text string) (err error) {
		*target, err = ParseIndexes(text)
		return err
	}}
}

func speeds(target *map[string]float64) *optionValue {
	return &optionValue{Syntax{Kind: Speeds}, func(text string) error {
		table, usable := map[string]float64{}, false
		for entry := range strings.SplitSeq(text, ",") {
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
	}}
}

func mebibytes(target *int) *optionValue {
	const mebibyte, most = 1 << 20, 1 << 50
	return &optionValue{Syntax{Kind: Size}, func(text string) error {
		// A bare number would be bytes, which nobody means.
		_, errAsNumber := strconv.ParseFloat(text, 64)
		size, err := humanize.ParseBytes(text)
		if err != nil || errAsNumber == nil || strings.Contains(text, ",") || size < mebibyte || size > most {
			return errors.New("write a size of 1MiB or more with its unit, such as 10GiB")
		}
		*target = int((size + mebibyte - 1) / mebibyte)
		return nil
	}}
}
