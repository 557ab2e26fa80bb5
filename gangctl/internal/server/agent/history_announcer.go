package agent

import (
	"context"
	"os"
	"strings"
	"time"

	"caravan/gangctl/internal/report"
)

// databaseAnnouncer tells "gangctl doctor", through Nomad, which database this controller has.
type databaseAnnouncer struct {
	agent *agent
	// last is what was last written, with a zero Seen before the first time.
	last report.ControllerDatabase
}

func (a *agent) newDatabaseAnnouncer(address string) *databaseAnnouncer {
	host, _ := os.Hostname() // Without a name, only the address tells controllers apart.
	controller := host + " " + a.listen.Bind
	if a.listen.Bind == "" || strings.HasSuffix(a.listen.Bind, ":0") {
		// Several on one host can leave their ports to chance.
		controller += " " + a.history.path
	}
	return &databaseAnnouncer{a, report.ControllerDatabase{Controller: controller, Host: host, Address: address, Database: a.history.database}}
}

// announce writes only if something has changed, or the last announcement is old.
func (d *databaseAnnouncer) announce(ctx context.Context, databaseID string) {
	hasLed := d.agent.hasLed.Load()
	if d.last.ID == databaseID && d.last.HasLed == hasLed && time.Since(d.last.Seen) < report.AnnounceInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	next := d.last
	next.ID, next.HasLed, next.Seen = databaseID, hasLed, time.Now()
	if err := report.AnnounceDatabase(ctx, d.agent.client, d.agent.namespace, next); err != nil {
		d.agent.log.Debug("could not say which database this controller has", "error", err)
		return
	}
	d.last = next
}
