package slurmjob

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file reads the values that several of Slurm's commands share.

var (
	minutesForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:(\d{1,6}):)??(\d{1,8})(?::(\d{1,8}))?$`) })
	daysForm    = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\d{1,4})-(\d{1,6})(?::(\d{1,6})(?::(\d{1,6}))?)?$`)
	})
)

// ParseTimeLimit reads a time limit. A bare number is minutes. As in Slurm, the result is rounded up to whole
// minutes, and 0 is no limit.
func ParseTimeLimit(text string) (time.Duration, error) {
	var parts []string
	if days := daysForm().FindStringSubmatch(text); days != nil {
		parts = days[1:]
	} else if minutes := minutesForm().FindStringSubmatch(text); minutes != nil {
		parts = append([]string{""}, minutes[1:]...)
	} else if upper := strings.ToUpper(text); upper != "UNLIMITED" && upper != "INFINITE" && upper != "-1" {
		return 0, errors.New("write MINUTES, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS")
	}
	var limit time.Duration
	for i, part := range parts {
		n, _ := strconv.Atoi(part) // One that is left out is 0.
		limit += time.Duration(n) * []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}[i]
	}
	if limit < 0 {
		return 0, errors.New("it is too long")
	}
	return (limit + time.Minute - 1).Truncate(time.Minute), nil
}

// ParseSignal reads a signal's number, or its name with or without SIG, in any case.
func ParseSignal(text string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	if number, err := strconv.Atoi(text); err == nil && unix.SignalName(syscall.Signal(number)) != "" {
		signal = syscall.Signal(number)
	}
	if signal == 0 {
		return 0, fmt.Errorf("%q is no signal: write a name such as USR1, or a number", text)
	}
	return signal, nil
}

var sizeForm = regexp.MustCompile(`(?i)^(\d{1,9})(?:([KMGT])B?)?$`)

// ParseMemory reads a size of memory, and returns MiB. A bare number is MiB.
func ParseMemory(text string) (int, error) {
	match := sizeForm.FindStringSubmatch(text)
	if match == nil {
		return 0, errors.New("write a whole number and one of K, M, G and T, such as 16G")
	}
	n, _ := strconv.Atoi(match[1]) // The pattern allows only digits.
	switch strings.ToUpper(match[2]) {
	case "K":
		return (n + 1023) >> 10, nil
	case "G":
		return n << 10, nil
	case "T":
		return n << 20, nil
	}
	return n, nil
}

var (
	relativeMoment = regexp.MustCompile(`^now(?:([+-]\d{1,9})\s*([a-z]*))?$`)
	momentUnits    = map[string]time.Duration{
		"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
	namedHours = map[string]string{"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
)

// ParseMoment reads a point in time, in now's zone. A time of day without a date is the next one if future is set,
// and otherwise today's.
func ParseMoment(text string, now time.Time, future bool) (time.Time, error) {
	lower := strings.ToLower(text)
	if match := relativeMoment.FindStringSubmatch(lower); match != nil {
		count, _ := strconv.Atoi(match[1]) // A bare "now" has none.
		if unit, known := momentUnits[strings.TrimSuffix(match[2], "s")]; known {
			return now.Add(time.Duration(count) * unit), nil
		}
	}
	day := func(later int, clock time.Time) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day()+later, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	switch lower {
	case "today":
		return day(0, time.Time{}), nil
	case "tomorrow":
		return day(1, time.Time{}), nil
	}
	if clock, named := namedHours[lower]; named {
		lower = clock
	}
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3:04:05pm", "3pm"} {
		if clock, err := time.Parse(layout, strings.ReplaceAll(lower, " ", "")); err == nil {
			if future && day(0, clock).Before(now) {
				return day(1, clock), nil
			}
			return day(0, clock), nil
		}
	}
	for _, date := range []string{"2006-01-02T", "01/02/06-", "01.02.06-", "010206-", "01/02-", "01.02-", "0102-"} {
		for _, layout := range []string{date[:len(date)-1], date + "15:04", date + "15:04:05", date + "15"} {
			if moment, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
				if moment.Year() == 0 {
					moment = moment.AddDate(now.Year(), 0, 0)
				}
				return moment, nil
			}
		}
	}
	return time.Time{}, errors.New("write a time such as 16:00, 2027-03-01T09:00:00, tomorrow or now+2hours")
}

// Priority returns the Nomad priority of a job with --nice, whose priority would otherwise be base. Each 100 of nice,
// or part of that, is one step.
func Priority(base, nice int) int {
	const nicePerStep, lowest, highest = 100, 1, 100
	steps := (max(nice, -nice) + nicePerStep - 1) / nicePerStep
	if nice > 0 {
		steps = -steps
	}
	return min(max(base+steps, lowest), highest)
}
