package agent

import (
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// newJournal returns the journal of a term, which writes with that term's client.
func (a *agent) newJournal(client *nomad.Client) *journal.Journal {
	return journal.New(journal.Options{
		Variables: client, Namespace: a.namespace, Logs: client, History: a.historyWriter(), Webhook: &a.jobWebhook, Log: a.log,
	})
}

// journalHealth returns nil unless this controller leads.
func (a *agent) journalHealth() *report.JournalHealth {
	if c := a.leading.Load(); c != nil && c.Journal() != nil {
		return c.Journal().Health()
	}
	return nil
}
