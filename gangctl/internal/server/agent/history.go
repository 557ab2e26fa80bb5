package agent

import (
	"context"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/httpapi"
)

type historyState struct{ writer history.Writer }

func (a *agent) openHistory(context.Context) (closeHistory func(), err error) { return func() {}, nil }

// historyWriter returns nil if this controller keeps no history.
func (a *agent) historyWriter() history.Writer { return a.history.writer }

// tendHistory runs for one term.
func (a *agent) tendHistory(context.Context) {}

func (a *agent) addHistory(*httpapi.Server) {}

func (a *agent) historyHealth() *report.HistoryHealth { return nil }
