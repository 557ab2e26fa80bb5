package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
			databaseFix(health.Problem)+` See "When the database fails" in docs/history.md.`)
	default:
		e.passUnlessFound(historyCheck, "The history is kept in %s.", databaseName(health.Database))
	}
}

// databaseFix goes by the words of the error, since only its text comes from the controller.
func databaseFix(problem string) string {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(problem, text) })
	}
	switch {
	case says("a newer release"):
		return "Upgrade this controller to that release, or restore a backup from before it."
	case says("SQLSTATE 28", "password"):
		return "Correct the user and the password in the history block's url or password_file, or let that user in at the server. A changed url needs a restart."
	case says("SQLSTATE 3D000"):
		return "Create that database, or correct the history block's url and restart the controller."
	case says("permission denied", "readonly database", "read-only"):
		return "Let the controller's user write to it."
	}
	return "Start it, make room for it, or restore it."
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
	var each, withoutURL []string
	for _, c := range controllers {
		database := databaseName(c.Database)
		if c.Database == report.Postgres {
			database += fmt.Sprintf(" with the ID %.6s", c.ID)
		} else {
			withoutURL = append(withoutURL, c.Name())
		}
		each = append(each, c.Name()+": "+database)
	}
	slices.Sort(each)
	slices.Sort(withoutURL)
	fix := "Make their history blocks lead to one database. If they do already, it was replaced after one of them last reached it."
	if len(withoutURL) > 0 {
		fix = fmt.Sprintf(`Give %s a history { url = "postgres://…" }, the same for all controllers.`, joinFirstFew(withoutURL))
	}
	e.add(levelWarning, historyCheck,
		fmt.Sprintf("The %d controllers that have run lately don't share one database (%s), so each has only the jobs of the times when it led, and a bill lacks the rest.", len(controllers), joinFirstFew(each)),
		fix+" A controller that has stopped is forgotten within 15 minutes.")
}

func (e *checker) checkBacklog(journal *report.JournalHealth) {
	// A few thousand wait for a moment after a large array has ended.
	const usualBacklog = 5000
	switch {
	case journal == nil:
	case journal.Problem != "":
		e.add(levelWarning, historyCheck, fmt.Sprintf("%s for the history or the job webhook: %s.", report.Count(journal.Backlog, "entry waits", "entries wait"), journal.Problem),
			"Mend the receiver that is named. What waits is then sent by itself, and what finds no room is lost.")
	case journal.Backlog > usualBacklog:
		e.add(levelWarning, historyCheck, fmt.Sprintf("%d entries wait for the history or the job webhook, though neither fails.", journal.Backlog),
			"Run this again in a minute. If the number has grown, a receiver is too slow: the metrics say which.")
	}
}
