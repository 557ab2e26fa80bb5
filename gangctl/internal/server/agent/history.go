package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/httpapi"
	"caravan/internal/sched"
)

// historyState doesn't change after openHistory.
type historyState struct {
	// store is nil if this controller keeps no history.
	store *history.Store
	// database is as in report.HistoryHealth, and path is SQLite's file.
	database, path string
	// whyOff is set if there is no store though the operator hasn't turned the history off.
	whyOff string
}

// openHistory chooses the database. It never fails, and doesn't wait for the database.
func (a *agent) openHistory(ctx context.Context, address string) (closeHistory func()) {
	a.history = a.chooseHistory()
	switch {
	case a.history.whyOff != "":
		a.log.Warn("jobs are scheduled, but no history is kept: set data_dir, or a url in the history block", "reason", a.history.whyOff)
	case a.history.path != "":
		a.log.Info("the history is kept in SQLite", "file", a.history.path)
	}
	ctx, stop := context.WithCancel(ctx)
	a.cameToLead = make(chan struct{}, 1)
	go a.watchHistory(ctx, address)
	return func() {
		stop()
		if a.history.store == nil {
			return
		}
		closed := make(chan error, 1)
		go func() { closed <- a.history.store.Close() }()
		// What was written is safe without closing, so a database that hangs is left as it is.
		select {
		case <-closed:
		case <-time.After(time.Second):
		}
	}
}

func (a *agent) chooseHistory() historyState {
	settings := a.config.Load().History.Database
	if settings.Disabled {
		return historyState{database: report.NoDatabase}
	}
	if settings.URL != "" {
		return historyState{database: report.Postgres, store: history.New(history.Options{URL: settings.URL, PasswordFile: settings.PasswordFile})}
	}
	dir := cmp.Or(settings.DataDir, os.Getenv("CARAVAN_DATA_DIR"))
	if dir == "" {
		var err error
		if dir, err = writableDefaultDataDir(a.client.API().Address(), a.namespace); err != nil {
			return historyState{database: report.NoDatabase, whyOff: "there is no data folder: " + err.Error()}
		}
	}
	path := filepath.Join(dir, "history.db")
	return historyState{database: report.SQLite, path: path, store: history.New(history.Options{Path: path})}
}

// watchHistory tries the database for as long as the agent runs, logs each change, and keeps this controller's entry
// in the list of databases up to date.
func (a *agent) watchHistory(ctx context.Context, address string) {
	const interval = 10 * time.Second
	// A migration of a large database takes long, and starts afresh if it is cut short.
	const patience = 30 * time.Minute
	announcer := a.newDatabaseAnnouncer(address)
	var logged error
	for wait := time.Duration(0); ; wait = backoff.Longer(wait, time.Second/4, interval) {
		select {
		case <-ctx.Done():
			return
		case <-a.cameToLead:
			wait = 0
		case <-time.After(wait):
		}
		if a.history.store == nil {
			announcer.announce(ctx, "")
			continue
		}
		checking, cancel := context.WithTimeout(ctx, patience)
		id, err := a.history.store.Check(checking)
		cancel()
		if err == nil {
			announcer.announce(ctx, id)
		}
		switch problem := a.history.store.Problem(); {
		case ctx.Err() != nil:
		case problem != nil && (logged == nil || logged.Error() != problem.Error()):
			a.log.Error("the history's database fails, and is tried again; scheduling goes on", "error", problem)
			logged = problem
		case problem == nil && logged != nil:
			a.log.Info("the history's database works again")
			logged = nil
		}
	}
}

// historyWriter returns nil if this controller keeps no history.
func (a *agent) historyWriter() history.Writer {
	if a.history.store == nil {
		return nil
	}
	return a.history.store
}

// tendHistory has it announced that this controller leads, and deletes what is past the retention. It runs for one term.
func (a *agent) tendHistory(ctx context.Context) {
	if !a.hasLed.Swap(true) {
		a.cameToLead <- struct{}{}
	}
	every(ctx, time.Minute, func() {
		retention := a.config.Load().History.Retention
		if a.history.store == nil || retention == 0 {
			return
		}
		pruning, cancel := context.WithCancel(ctx)
		defer cancel()
		// A large backlog takes several turns, between which the setting is read again.
		defer time.AfterFunc(30*time.Second, cancel).Stop()
		// watchHistory logs a failure.
		if deleted, _ := a.history.store.Prune(pruning, time.Now().Add(-retention)); deleted > 0 {
			a.log.Debug("deleted runs that are past the history's retention", "runs", deleted)
		}
	})
}

func (a *agent) addHistory(routes *httpapi.Server) {
	routes.History = httpapi.History{
		Store:       a.history.store,
		WhyOff:      cmp.Or(a.history.whyOff, "its config turns that off"),
		Prices:      func() history.Prices { return a.config.Load().History.Prices },
		QueuesBelow: func(queue string) []string { return queuesBelow(a.config.Load().Sched.Queues, queue) },
		Gaps:        a.historyGaps,
	}
}

func queuesBelow(all []sched.Queue, parent string) (below []string) {
	for _, queue := range all {
		if queue.Parent == parent {
			below = append(append(below, queue.Name), queuesBelow(all, queue.Name)...)
		}
	}
	return below
}

// historyGaps says why the leader's database may lack jobs.
func (a *agent) historyGaps(ctx context.Context) (gaps []string) {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	// The answer is of use without this warning, and doctor says if the list can't be read.
	if controllers, _, _ := report.ControllerDatabases(ctx, a.client, a.namespace, time.Now()); !report.LeadersShareOneDatabase(controllers) {
		gaps = append(gaps, "The controllers don't share one database, so this lacks the jobs of the times when another one led.")
	}
	journal := a.journalHealth()
	if journal == nil {
		return gaps
	}
	for _, outbox := range journal.Outboxes {
		if outbox.Name != "history" {
			continue
		}
		if outbox.Failing && outbox.Backlog > 0 {
			gaps = append(gaps, report.Count(outbox.Backlog, "entry has", "entries have")+" yet to reach the history, so this lacks the latest jobs; gangctl doctor says why.")
		}
		if outbox.Dropped > 0 {
			gaps = append(gaps, report.Count(outbox.Dropped, "entry was", "entries were")+" lost while the history's backlog was full, so this may lack jobs.")
		}
	}
	return gaps
}

func (a *agent) historyHealth() *report.HistoryHealth {
	health := &report.HistoryHealth{Database: a.history.database, Problem: a.history.whyOff}
	if a.history.store == nil {
		return health
	}
	if problem := a.history.store.Problem(); problem != nil {
		health.Problem = problem.Error()
	}
	return health
}
