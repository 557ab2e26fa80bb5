package monitor

import (
	"fmt"
	"slices"
	"time"

	"caravan/device/internal/xid"
)

// verdictDelay is how long an error waits to be judged. The driver sets its recovery action a moment
// after it has reported the error, and the XIDs of one memory error arrive one by one. A gang that
// has crashed waits 15 seconds for word of a fault, of which Nomad's own batching takes 5.
const verdictDelay = 3 * time.Second

// pendingError is an error that keeps the GPU busy until it is judged.
type pendingError struct {
	cause string
	since time.Time
	// inMemory is true for an uncorrected ECC error, which the GPU may have contained.
	inMemory bool
	// eccCount is the GPU's count of such errors, if that is how this one was noticed.
	eccCount int64
}

// await adds an error. A repeat doesn't begin the wait anew, so that a storm of errors is judged too.
func (c *card) await(e pendingError) {
	i := slices.IndexFunc(c.pending, func(p pendingError) bool { return sameError(p.cause, e.cause) })
	if i < 0 {
		c.pending = append(c.pending, e)
		return
	}
	e.since = c.pending[i].since
	c.pending[i] = e
}

// noteECC turns a rise of the GPU's count into a pending error. The count is saved only once that is
// judged, so a plugin that restarts meanwhile finds the rise again.
func (c *card) noteECC(count *int64, now time.Time) {
	switch {
	case count == nil || !c.loaded:
	case *count > c.countedECC:
		c.await(pendingError{cause: fmt.Sprintf("uncorrected ECC errors: %d", *count), since: now, inMemory: true, eccCount: *count})
	default:
		c.countedECC = *count // A reset of the GPU sets it back.
	}
}

// judgePending ends the waits that are over, and returns why the GPU is still busy, or "".
func (m *Monitor) judgePending(c *card, now time.Time) string {
	var waiting []pendingError
	for _, e := range c.pending {
		// Only a memory error has anything to wait for from a driver that gives no verdict.
		if now.Sub(e.since) < verdictDelay && (c.driverAnswers || e.inMemory) {
			waiting = append(waiting, e)
			continue
		}
		switch {
		case c.driverAnswers:
			m.log.Info("NVIDIA's driver has judged an error", "gpu", c.info.UUID, "error", e.cause, "recovery_action", c.recovery)
		case e.inMemory && c.sawXID(xid.ContainedECC, e.since.Add(-verdictDelay-m.config.PollInterval)):
			m.log.Info("the GPU has contained a memory error", "gpu", c.info.UUID, "error", e.cause)
		default:
			m.raise(c, e.cause, e.since)
		}
		c.countedECC = max(c.countedECC, e.eccCount)
	}
	c.pending = waiting
	if len(waiting) == 0 {
		return ""
	}
	return waiting[0].cause + "; waiting to see whether the GPU needs recovery"
}

// untilNextPoll is shorter than the configured interval while an error waits to be judged.
func (m *Monitor) untilNextPoll() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.cards {
		if len(c.pending) > 0 && !c.mig {
			return min(m.config.PollInterval, verdictDelay/3)
		}
	}
	return m.config.PollInterval
}
