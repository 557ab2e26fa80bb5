package accounting

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

var (
	start      = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lab, sales = Account{"research", "lab"}, Account{"default", "sales"}
	config     = sched.Config{HalfLife: 3600}
)

func key(id string) jobspec.Key { return jobspec.Key{Namespace: "default", ID: id} }

func share(task string, milli int) Share { return Share{gpuuse.Key{Task: task}, milli} }

func hours(l *Ledger, account Account) (booked, used float64) {
	for _, total := range l.Usage().Totals {
		if total.Queue == account.Queue && total.Namespace == account.Namespace {
			return total.BookedGPUHours, total.UsedGPUHours
		}
	}
	return 0, 0
}

func TestEachTaskIsBilledItsOwnUse(t *testing.T) {
	l := NewLedger(record.Usage{At: start})
	l.SetUse(gpuuse.Samples{{Task: "a"}: {Percent: 60, Milli: 750}, {Task: "c"}: {Percent: 40, Milli: 250}})
	l.Hold(key("large"), lab, []Share{share("a", 750), share("b", 1000)})
	l.Hold(key("small"), sales, []Share{share("c", 250)})
	l.Bill(start.Add(2*time.Hour), config, &sched.Snapshot{})
	l.Hold(key("large"), lab, nil)
	l.Bill(start.Add(3*time.Hour), config, &sched.Snapshot{})

	booked, used := hours(l, lab)
	assert.InDelta(t, 3.5, booked, 1e-9)
	assert.InDelta(t, 1.2, used, 1e-9)
	assert.InDelta(t, 1.5, l.total(lab, start).SampledGPUHours, 1e-9, "its second share has no samples")
	booked, used = hours(l, sales)
	assert.InDelta(t, 0.75, booked, 1e-9)
	assert.InDelta(t, 0.75, used, 1e-9, "what it uses past its share is not counted")
}

func TestOnlyABillChargesTime(t *testing.T) {
	l := NewLedger(record.Usage{At: start})
	l.Hold(key("job"), lab, []Share{share("a", 1000)})
	l.Bill(start.Add(time.Hour), config, &sched.Snapshot{})
	before := l.Usage()
	l.Hold(key("job"), sales, []Share{share("a", 500)})
	l.SetUse(gpuuse.Samples{{Task: "a"}: {Percent: 100, Milli: 500}})
	assert.Equal(t, before, l.Usage())

	l.Bill(start.Add(2*time.Hour), config, &sched.Snapshot{})
	assert.Len(t, before.Totals, 1, "a copy stays as it was")
	assert.Equal(t, 1.0, before.Totals[0].BookedGPUHours)
}

func TestOnlyAnotherHoldingIsAChange(t *testing.T) {
	l := NewLedger(record.Usage{})
	l.Hold(key("job"), lab, []Share{share("a", 1000)})
	assert.True(t, l.TakeChanged())
	l.Hold(key("job"), lab, []Share{share("a", 1000)})
	l.Hold(key("waiting"), sales, nil)
	l.Bill(start, config, &sched.Snapshot{})
	assert.False(t, l.TakeChanged())
	l.Hold(key("job"), sales, []Share{share("a", 1000)})
	assert.True(t, l.TakeChanged())
}

func TestRatesAfterManyChangesAreThoseOfTheLastHoldings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	use := gpuuse.Samples{{Task: "0"}: {Percent: 3, Milli: 100}, {Task: "1"}: {Percent: 100, Milli: 300}, {Task: "2"}: {Percent: 55, Milli: 1000}}
	kept, last := NewLedger(record.Usage{}), map[jobspec.Key]holding{}
	kept.SetUse(use)
	for range 2000 {
		job, h := key(fmt.Sprint(random.IntN(8))), holding{account: []Account{lab, sales}[random.IntN(2)]}
		for range random.IntN(4) {
			h.shares = append(h.shares, share(fmt.Sprint(random.IntN(4)), 1+random.IntN(300)))
		}
		kept.Hold(job, h.account, h.shares)
		last[job] = h

		fresh := NewLedger(record.Usage{})
		for job, h := range last {
			fresh.Hold(job, h.account, h.shares)
		}
		fresh.SetUse(use)
		require.Equal(t, fresh.BookedMilli(), kept.BookedMilli())
		for account, r := range fresh.rates {
			require.InDelta(t, r.used, kept.rates[account].used, 1e-9)
		}
	}
}
