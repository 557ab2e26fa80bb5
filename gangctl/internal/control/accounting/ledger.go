// Package accounting counts GPU time, by queue and namespace. It does no I/O, and bills only when it is told to.
package accounting

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Account is who pays for GPU time.
type Account struct{ Queue, Namespace string }

// Share is a part of one GPU.
type Share struct {
	// GPU is a UUID.
	GPU   string
	Milli int
}

// Ledger is the GPU time that has been spent, and what is being held now. It is not safe for concurrent use.
type Ledger struct {
	usage record.Usage
	// totalIndex has each account's index in usage.Totals.
	totalIndex map[Account]int

	holdings map[jobspec.Key]holding
	// holders has the shares of each GPU that has any, and utilisation how busy it is, from 0 to 1.
	holders     map[string][]holder
	utilisation map[string]float64
	// rates follows from those three.
	rates map[Account]rate
	// changed says that holdings have changed since TakeChanged.
	changed bool
}

type holding struct {
	account Account
	shares  []Share
}

type holder struct {
	job     jobspec.Key
	account Account
	milli   int
}

// rate is what an account holds, and how many GPUs' worth of that it uses.
type rate struct {
	milli int
	used  float64
}

// NewLedger goes on from a stored usage, with nothing held.
func NewLedger(stored record.Usage) *Ledger {
	l := &Ledger{
		usage: stored, totalIndex: make(map[Account]int, len(stored.Totals)),
		holdings: map[jobspec.Key]holding{}, holders: map[string][]holder{}, rates: map[Account]rate{},
	}
	l.usage.Totals = slices.Clone(stored.Totals)
	for i, total := range stored.Totals {
		l.totalIndex[Account{total.Queue, total.Namespace}] = i
	}
	return l
}

// Bill charges the time since the last bill, at what is held now. So it comes before the calls to Hold
// for what has just changed. held is a snapshot of the same holdings, for the decayed usage of the queues.
func (l *Ledger) Bill(now time.Time, config sched.Config, held *sched.Snapshot) {
	elapsed := max(0, now.Sub(cmp.Or(l.usage.At, now)))
	before := *held
	before.Usage = l.usage.Recent
	l.usage.At, l.usage.Recent = now, config.AdvanceUsage(&before, elapsed.Seconds())
	for account, r := range l.rates {
		total := l.total(account, now.Add(-elapsed))
		total.BookedGPUHours += float64(r.milli) / names.WholeGPU * elapsed.Hours()
		total.UsedGPUHours += max(0, r.used) * elapsed.Hours()
	}
}

// total returns an account's entry in the usage. One that has none gets one that starts at since.
func (l *Ledger) total(account Account, since time.Time) *record.UsageTotal {
	if _, known := l.totalIndex[account]; !known {
		l.totalIndex[account] = len(l.usage.Totals)
		l.usage.Totals = append(l.usage.Totals, record.UsageTotal{Queue: account.Queue, Namespace: account.Namespace, Since: since.UTC()})
	}
	return &l.usage.Totals[l.totalIndex[account]]
}

// Hold says what a job holds from the last bill on, in place of what it held before.
func (l *Ledger) Hold(job jobspec.Key, account Account, shares []Share) {
	before := l.holdings[job]
	if slices.Equal(before.shares, shares) && (before.account == account || len(shares) == 0) {
		return
	}
	l.changed = true
	for _, share := range before.shares {
		l.setHolders(share.GPU, slices.DeleteFunc(slices.Clone(l.holders[share.GPU]), func(h holder) bool { return h.job == job }))
	}
	delete(l.holdings, job)
	for _, share := range shares {
		l.holdings[job] = holding{account, shares}
		l.setHolders(share.GPU, append(l.holders[share.GPU], holder{job, account, share.Milli}))
	}
}

func (l *Ledger) setHolders(gpu string, holders []holder) {
	l.addRates(gpu, -1)
	l.holders[gpu] = holders
	l.addRates(gpu, +1)
	if len(holders) == 0 {
		delete(l.holders, gpu)
	}
}

// addRates adds a GPU to the rates of its holders, or with a sign of -1 takes it off. Its utilisation is
// divided among them by their shares.
func (l *Ledger) addRates(gpu string, sign int) {
	holders, booked := l.holders[gpu], 0
	for _, h := range holders {
		booked += h.milli
	}
	for _, h := range holders {
		r := l.rates[h.account]
		r.milli += sign * h.milli
		r.used += float64(sign) * l.utilisation[gpu] * float64(h.milli) / float64(max(1, booked))
		l.rates[h.account] = r
		if r.milli == 0 {
			delete(l.rates, h.account)
		}
	}
}

// SetUtilisation says how busy each GPU is from the last bill on, from 0 to 1, by UUID.
func (l *Ledger) SetUtilisation(utilisation map[string]float64) {
	l.utilisation = utilisation
	clear(l.rates)
	for gpu := range l.holders {
		l.addRates(gpu, +1)
	}
}

// Usage returns a copy of what has been billed.
func (l *Ledger) Usage() record.Usage {
	usage := l.usage
	usage.Totals = slices.Clone(usage.Totals)
	return usage
}

// TakeChanged reports whether any holding has changed since the last call. Until one does, the stored usage
// needn't be written again: a later controller can work the time out from it.
func (l *Ledger) TakeChanged() bool {
	changed := l.changed
	l.changed = false
	return changed
}

// BookedMilli returns what each account holds, for those that hold anything.
func (l *Ledger) BookedMilli() map[Account]int {
	booked := make(map[Account]int, len(l.rates))
	for account, r := range l.rates {
		booked[account] = r.milli
	}
	return booked
}
