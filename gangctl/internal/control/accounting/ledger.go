// Package accounting counts GPU time, by queue and namespace. It does no I/O, and bills only when it is told to.
package accounting

import (
	"cmp"
	"slices"
	"time"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Account is who pays for GPU time.
type Account struct{ Queue, Namespace string }

// Share is a part of one GPU.
type Share struct {
	gpuuse.Key
	Milli int
}

// Ledger is the GPU time that has been spent, and what is being held now. It is not safe for concurrent use.
type Ledger struct {
	usage record.Usage
	// totalIndex has each account's index in usage.Totals.
	totalIndex map[Account]int

	holdings map[jobspec.Key]holding
	use      gpuuse.Samples
	// rates follows from those two.
	rates map[Account]rate
	// changed says that holdings have changed since TakeChanged.
	changed bool
}

type holding struct {
	account Account
	shares  []Share
}

// rate is what an account holds, of how much of that the use is known, and how many GPUs' worth it uses.
type rate struct {
	milli, sampledMilli int
	used                float64
}

// NewLedger goes on from a stored usage, with nothing held.
func NewLedger(stored record.Usage) *Ledger {
	l := &Ledger{
		usage: stored, totalIndex: make(map[Account]int, len(stored.Totals)),
		holdings: map[jobspec.Key]holding{}, rates: map[Account]rate{},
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
		total.SampledGPUHours += float64(r.sampledMilli) / names.WholeGPU * elapsed.Hours()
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
	l.addRates(before, -1)
	delete(l.holdings, job)
	if len(shares) > 0 {
		l.holdings[job] = holding{account, shares}
		l.addRates(l.holdings[job], +1)
	}
}

// addRates adds a holding to the rate of its account, or with a sign of -1 takes it off.
func (l *Ledger) addRates(h holding, sign int) {
	r := l.rates[h.account]
	for _, share := range h.shares {
		r.milli += sign * share.Milli
		if sample, known := l.use[share.Key]; known {
			r.sampledMilli += sign * share.Milli
			r.used += float64(sign*share.Milli) / names.WholeGPU * sample.OfShare()
		}
	}
	if r.sampledMilli == 0 {
		r.used = 0 // Errors of rounding must not pass for use.
	}
	l.rates[h.account] = r
	if r.milli == 0 {
		delete(l.rates, h.account)
	}
}

// SetUse says what is known of each task's use from the last bill on.
func (l *Ledger) SetUse(use gpuuse.Samples) {
	l.use = use
	clear(l.rates)
	for _, h := range l.holdings {
		l.addRates(h, +1)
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
