package option

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Dependency is the value of --dependency.
type Dependency struct {
	Conditions []Condition
	Singleton  bool
	// Any says that one condition is enough.
	Any bool
}

// Condition is about one job.
type Condition struct {
	// Kind is "after", "afterany", "afterok", "afternotok" or "aftercorr".
	Kind string
	Job  int64
	// Index is that of one task of an array, or -1.
	Index int
	// Minutes must pass after the start of the job, for the kind "after".
	Minutes int
}

var conditionJob = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d{1,18})(?:_(\d{1,9}|\*))?(?:\+(\d{1,6}))?$`) })

// ParseDependency reads a list such as "afterok:12:13,afterany:14_2".
func ParseDependency(text string) (d Dependency, err error) {
	if text == "" || text == "0" {
		return d, nil
	}
	if d.Any = strings.Contains(text, "?"); d.Any && strings.Contains(text, ",") {
		return d, errors.New("join the conditions either by commas or by question marks")
	}
	kind := "afterany"
	for item := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(text), "?", ","), ",") {
		jobs := strings.Split(item, ":")
		switch {
		case item == "singleton":
			d.Singleton = true
			continue
		case conditionJob().MatchString(jobs[0]):
			// A bare job, as in "afterok:12,13", goes with the kind before it.
		case len(jobs) == 1 || !slices.Contains([]string{"after", "afterany", "afterok", "afternotok", "aftercorr"}, jobs[0]):
			return d, fmt.Errorf("%.40q is neither singleton, nor one of after, afterany, afterok, afternotok and aftercorr with its jobs", item)
		default:
			kind, jobs = jobs[0], jobs[1:]
		}
		for _, job := range jobs {
			condition, err := parseCondition(kind, job)
			if err != nil {
				return d, err
			}
			d.Conditions = append(d.Conditions, condition)
		}
	}
	return d, nil
}

func parseCondition(kind, job string) (Condition, error) {
	match := conditionJob().FindStringSubmatch(job)
	if match == nil || match[3] != "" && kind != "after" {
		return Condition{}, fmt.Errorf("%.40q is no job: write its number, or NUMBER_INDEX for a task of an array", job)
	}
	c := Condition{Kind: kind, Index: -1}
	c.Job, _ = strconv.ParseInt(match[1], 10, 64) // The pattern allows only digits.
	c.Minutes, _ = strconv.Atoi(match[3])
	if index, err := strconv.Atoi(match[2]); err == nil {
		c.Index = index
	}
	return c, nil
}
