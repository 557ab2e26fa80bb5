package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/report"
)

const historyCheck = "history"

// checkHistory says where jobs may be missing from the history. None of that stops scheduling, so none of it is an error.
func (e *checker) checkHistory(ctx context.Context, controller report.Health) {
	health := controller.History
	if health == nil {
		return // No controller answers, or it is of a release without a history.
	}
	e.checkSharedDatabase(ctx)
	e.checkBacklog(controller.Journal)
	switch {
	case health.Database == report.NoDatabase && health.Problem == "":
		e.add(levelNote, historyCheck, "The history is turned off, so there is no bill, and only the outcome of a job that Nomad has collected.", "")
	case health.Database == report.NoDatabase:
		e.add(levelWarning, historyCheck, "No history is kept, since "+health.Problem+".",
			"Set data_dir to a folder that the controller may write, or a url in the history block, and restart it. enabled = false there ends this warning.")
	case health.Problem != "":
		e.add(levelWarning, historyCheck, "The history's database fails: "+health.Problem+". Scheduling goes on, and entries wait for it.",
			`Start it, make room for it, or restore it: see "When the database fails" in docs/history.md.`)
	default:
		e.passUnlessFound(historyCheck, "The history is kept in %s.", databaseName(health.Database))
	}
}

func databaseName(kind string) string {
	switch kind {
	case report.SQLite:
		return "SQLite"
	case report.Postgres:
		return "PostgreSQL"
	}
	return kind
}

func (e *checker) checkSharedDatabase(ctx context.Context) {
	controllers, _, err := report.ControllerDatabases(ctx, e.remote.Nomad, e.remote.StateNamespace(), time.Now())
	if err != nil {
		e.add(levelNote, historyCheck, fmt.Sprintf("Whether all controllers share one database was not checked: %v.", err), "Run this with the controller's token.")
		return
	}
	if report.ShareOneDatabase(controllers) {
		return
	}
	var each []string
	for _, c := range controllers {
		each = append(each, c.Host+": "+databaseName(c.Database))
	}
	slices.Sort(each)
	e.add(levelWarning, historyCheck,
		fmt.Sprintf("The %d controllers that have run lately don't share one database (%s), so each has only the jobs of the times when it led, and a bill lacks the rest.", len(controllers), joinFirstFew(each)),
		`Give all of them the same history { url = "postgres://…" }. A controller that has stopped is forgotten within 15 minutes.`)
}

func (e *checker) checkBacklog(journal *report.JournalHealth) {
	// A few thousand wait for a moment after a large array has ended.
	const usualBacklog = 5000
	switch {
	case journal == nil:
	case journal.Problem != "":
		e.add(levelWarning, historyCheck, fmt.Sprintf("%d entries wait for the history or the job webhook: %s.", journal.Backlog, journal.Problem),
			"Mend the receiver that is named. What waits is then sent by itself, and what finds no room is lost.")
	case journal.Backlog > usualBacklog:
		e.add(levelWarning, historyCheck, fmt.Sprintf("%d entries wait for the history or the job webhook, though neither fails.", journal.Backlog),
			"Run this again in a minute. If the number has grown, a receiver is too slow: the metrics say which.")
	}
}
