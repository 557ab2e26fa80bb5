package query

import (
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// QueuesFor is Queues for a reader of some namespaces. Unless those are all that have had jobs, it names only
// the users who have a job in one of them.
func QueuesFor(s *state.State, mayRead func(string) bool) []report.Queue {
	queues := Queues(s)
	if !slices.ContainsFunc(queues, func(q report.Queue) bool { return len(q.Users) > 0 }) {
		return queues
	}
	readsAll := !slices.ContainsFunc(s.Usage, func(total record.UsageTotal) bool { return !mayRead(total.Namespace) })
	known := map[string]bool{"": true}
	for key, j := range s.Jobs {
		switch {
		case !j.Managed:
		case mayRead(key.Namespace):
			known[j.ShownOwner().User] = true
		default:
			readsAll = false
		}
	}
	for _, q := range queues {
		for i := range q.Users {
			if u := &q.Users[i]; !readsAll && !known[u.Name] {
				u.Name, u.Hidden = "", true
			}
		}
		// The order of the names would tell something of the hidden ones.
		slices.SortStableFunc(q.Users, hiddenLast)
	}
	return queues
}

func hiddenLast(a, b sched.UserReport) int {
	switch {
	case a.Hidden == b.Hidden:
		return 0
	case a.Hidden:
		return 1
	}
	return -1
}
