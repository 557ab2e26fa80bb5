package report

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// RunQuery names a run in a namespace: by its own ID, or as the newest of the job with an ID, or as the newest with
// a name. User, if set, leaves other owners' runs out.
type RunQuery struct {
	Namespace, Run, ID, Name, User string
	// Index makes it the run of one member of the array Run, and Alloc limits output to that of one allocation.
	Index *int
	Alloc string
}

// Values returns the query as a URL's parameters.
func (q RunQuery) Values() url.Values {
	values := setValues(map[string]string{"namespace": q.Namespace, "run": q.Run, "id": q.ID, "name": q.Name, "user": q.User, "alloc": q.Alloc})
	if q.Index != nil {
		values.Set("index", strconv.Itoa(*q.Index))
	}
	return values
}

func setValues(all map[string]string) url.Values {
	values := url.Values{}
	for name, value := range all {
		if value != "" {
			values.Set(name, value)
		}
	}
	return values
}

const (
	// MaxHistoryPage is the highest Limit of a HistoryQuery.
	MaxHistoryPage = 200_000
	// ListPage is the most runs in a page of RouteHistory, whatever the Limit.
	ListPage = 2000
	// LongestSearch is in bytes.
	LongestSearch = 400
)

// HistoryQuery chooses runs, or the GPU time of a bill. Empty fields rule nothing out.
type HistoryQuery struct {
	// The period has Since, and doesn't have Until. A run is in it if any time from its submission to its end is.
	Since, Until time.Time
	User, Queue  string
	// QueuesBelow count as Queue does. The controller sets them from its config.
	QueuesBelow []string
	// States and Search are only for lists, and By only for bills. Each word of Search must be a part of the job's ID,
	// name, owner or queue, in any case of ASCII's letters.
	States []string
	Search string
	By     string
	// Limit is the size of a page, and After the Next of the page before.
	Limit int
	After string
}

// Values returns the query as a URL's parameters.
func (q HistoryQuery) Values() url.Values {
	values := setValues(map[string]string{"user": q.User, "queue": q.Queue, "state": strings.Join(q.States, ","), "search": q.Search, "by": q.By, "after": q.After})
	for name, at := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !at.IsZero() {
			values.Set(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	if q.Limit != 0 {
		values.Set("limit", strconv.Itoa(q.Limit))
	}
	return values
}

// ParseHistoryQuery is the inverse of Values. It skips the parameter "namespace", and refuses unknown ones.
func ParseHistoryQuery(values url.Values) (q HistoryQuery, err error) {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		switch text := values.Get(name); name {
		case "namespace":
		case "user":
			q.User = text
		case "queue":
			q.Queue = text
		case "state":
			q.States = strings.Split(strings.Join(values[name], ","), ",")
		case "search":
			q.Search = text
		case "by":
			q.By = text
		case "after":
			q.After = text
		case "since":
			q.Since, err = time.Parse(time.RFC3339, text)
		case "until":
			q.Until, err = time.Parse(time.RFC3339, text)
		case "limit":
			if q.Limit, err = strconv.Atoi(text); err != nil || q.Limit < 1 || q.Limit > MaxHistoryPage {
				err = fmt.Errorf("%q is not a number from 1 to %d", text, MaxHistoryPage)
			}
		default:
			err = errors.New("there is no such parameter")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", name, err))
		}
	}
	return q, errors.Join(append(problems, q.Check())...)
}

// Check refuses an unknown state or grouping, and an empty period.
func (q HistoryQuery) Check() error {
	var problems []error
	states := []string{string(Running), string(Succeeded), string(Failed), string(Cancelled)}
	for _, state := range q.States {
		if !slices.Contains(states, state) {
			problems = append(problems, fmt.Errorf("state: %q is not one of %s", state, strings.Join(states, ", ")))
		}
	}
	if q.By != "" && !slices.Contains(BillGroupings(), q.By) {
		problems = append(problems, fmt.Errorf("by: %q is not one of %s", q.By, strings.Join(BillGroupings(), ", ")))
	}
	if len(q.Search) > LongestSearch {
		problems = append(problems, fmt.Errorf("search: it has %d bytes, and may have %d", len(q.Search), LongestSearch))
	}
	if !q.Until.IsZero() && !q.Since.Before(q.Until) {
		problems = append(problems, errors.New("since must be before until"))
	}
	return errors.Join(problems...)
}
