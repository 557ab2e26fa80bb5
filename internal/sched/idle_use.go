package sched

import (
	"math"
	"slices"
)

// MaxSampleAge is how long after its last sample a UseHistory still says anything of the present.
const MaxSampleAge Seconds = 90

// UseHistory is what an unbroken series of samples says of a task's use of one GPU. Use is in percent of the task's
// share, so a task that has a quarter of a GPU and keeps it busy for a tenth of the time uses 40. A UseHistory never
// changes once it is made.
type UseHistory struct {
	// The samples cover all the time between From and Until.
	From, Until Seconds
	// peaks has each sample that is higher than all later ones, oldest first. That is enough to tell since when
	// the use has been below any limit.
	peaks []useSample
}

type useSample struct {
	until   Seconds
	percent float64
}

// With returns the history with a further sample, which is the mean from its Until to a later moment.
func (h UseHistory) With(until Seconds, percent float64) UseHistory {
	// Rounding bounds the number of peaks. The small amount keeps an error of arithmetic from costing a whole step.
	percent = math.Floor(10*min(percent, 100)+1e-6) / 10
	keep := len(h.peaks)
	for keep > 0 && h.peaks[keep-1].percent <= percent {
		keep--
	}
	h.Until, h.peaks = until, append(slices.Clip(h.peaks[:keep]), useSample{until, percent})
	return h
}

// belowSince returns since when every sample has been below a limit. It returns false if the last one isn't.
func (h UseHistory) belowSince(limit float64) (Seconds, bool) {
	since := h.From
	for _, peak := range h.peaks {
		if peak.percent >= limit {
			since = peak.until
		}
	}
	return since, len(h.peaks) > 0 && h.peaks[len(h.peaks)-1].percent < limit
}
