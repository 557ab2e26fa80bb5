package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"caravan/gangctl/internal/report"
)

var (
	journalBacklog = journalDesc("caravan_journal_backlog", "Entries that wait for their receiver.")
	journalFill    = journalDesc("caravan_journal_fill_ratio", "How much of the backlog's room in Nomad's variables is taken.")
	journalFailing = journalDesc("caravan_journal_failing", "1 while entries can't be sent, stored or read.")
	journalDropped = journalDesc("caravan_journal_dropped_total", "Entries that found no room in the backlog, since this controller came to lead.")
)

func journalDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"outbox"}, nil)
}

// WatchJournal adds the metrics of the journal, which it asks for at each scrape. health returns nil unless the
// controller leads. Call it at most once.
func (m *Metrics) WatchJournal(health func() *report.JournalHealth) {
	m.registry.MustRegister(journalCollector(health))
}

type journalCollector func() *report.JournalHealth

func (journalCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{journalBacklog, journalFill, journalFailing, journalDropped} {
		out <- desc
	}
}

func (c journalCollector) Collect(out chan<- prometheus.Metric) {
	health := c()
	if health == nil {
		return
	}
	for _, outbox := range health.Outboxes {
		failing := 0.0
		if outbox.Failing {
			failing = 1
		}
		out <- prometheus.MustNewConstMetric(journalBacklog, prometheus.GaugeValue, float64(outbox.Backlog), outbox.Name)
		out <- prometheus.MustNewConstMetric(journalFill, prometheus.GaugeValue, outbox.Fill, outbox.Name)
		out <- prometheus.MustNewConstMetric(journalFailing, prometheus.GaugeValue, failing, outbox.Name)
		out <- prometheus.MustNewConstMetric(journalDropped, prometheus.CounterValue, float64(outbox.Dropped), outbox.Name)
	}
}
