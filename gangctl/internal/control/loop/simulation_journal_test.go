package loop_test

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/journal/journaltest"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
)

// simulatedJournal is the receivers of all controllers' journals.
type simulatedJournal struct {
	database journaltest.Database
	webhook  journaltest.Webhook
}

// newSimulatedJournal returns receivers that lose calls and answers, and are down for minutes, while the faults are on.
func newSimulatedJournal(f *faults) *simulatedJournal {
	d, began := newDice(f.seed, 6), time.Now()
	of := func(receiver string) journaltest.Faults {
		down := began.Add(d.upTo(2 * time.Minute))
		up := down.Add(oneOf(d, 0, 20*time.Second, time.Hour))
		return func() journaltest.Fault {
			d := f.about(receiver)
			d.takeOwnMoment()
			switch now := time.Now(); {
			case d.off:
				return journaltest.None
			case now.After(down) && now.Before(up):
				return journaltest.Refused
			}
			time.Sleep(d.upTo(40 * time.Millisecond))
			return oneOf(d, journaltest.Refused, journaltest.AnswerLost, journaltest.None, journaltest.None, journaltest.None, journaltest.None)
		}
	}
	return &simulatedJournal{journaltest.Database{Faults: of("database")}, journaltest.Webhook{Faults: of("webhook")}}
}

// LogTail implements journal.Logs.
func (*simulatedJournal) LogTail(ctx context.Context, _, alloc, _, stream string, _ int) ([]byte, error) {
	if !backoff.Sleep(ctx, 100*time.Millisecond) {
		return nil, ctx.Err()
	}
	return []byte(stream + " of " + alloc), nil
}

func (sim *simulation) keepJournal(c *loop.Controller, connection *faultyConnection) {
	c.KeepJournal(journal.New(journal.Options{
		Variables: nomad.New(nomadtest.Client(connection)), Namespace: api.DefaultNamespace, Logs: sim.journal,
		History: &sim.journal.database, Webhook: &sim.journal.webhook, Log: sim.log,
	}))
}
