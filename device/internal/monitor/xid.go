package monitor

import (
	"context"
	"slices"
	"time"

	"caravan/device/internal/store"
	"caravan/device/internal/xid"
	"caravan/internal/gpu"
)

func (m *Monitor) watchXIDs(ctx context.Context) {
	for ctx.Err() == nil {
		event, err := m.library.NextXID(time.Second)
		if event != nil {
			m.HandleXID(*event, time.Now())
		}
		if err != nil { // The polls report the GPU, or the library, that is behind it.
			select {
			case <-ctx.Done():
			case <-time.After(m.config.PollInterval):
			}
		}
	}
}

// HandleXID notes an XID, whatever the GPU's health. One that may harm the GPU becomes a fault, or
// waits for the driver's verdict.
func (m *Monitor) HandleXID(event gpu.XID, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, code := m.cards[event.UUID], event.Code
	if c == nil {
		m.log.Error("NVML reported an XID without its GPU; see the kernel's log", "xid", code)
		return
	}
	c.xids = addXID(c.xids, store.XID{Code: code, Count: 1, Last: now.UTC()})
	if !m.serious(code) {
		m.log.Info("an XID that by itself leaves the GPU healthy", "gpu", event.UUID, "xid", code)
		if code == xid.RecoveryChanged {
			m.pollSoon()
		}
		return
	}
	m.log.Warn("the GPU reported "+xid.Describe(code), "gpu", event.UUID, "xid", code)
	if code == xid.DoubleBitECC || c.driverAnswers && xid.DriverJudges(code, c.info.DriverVersion) {
		c.await(pendingError{cause: xid.Describe(code), since: now, inMemory: code == xid.DoubleBitECC})
	} else {
		m.raise(c, xid.Describe(code), now)
	}
	m.pollSoon()
}

// serious reports whether an XID may mean that the GPU is unfit.
func (m *Monitor) serious(code int) bool {
	return !xid.Harmless(code) && !slices.Contains(m.config.IgnoredXIDs, code)
}

func (m *Monitor) pollSoon() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// addXID returns a new history with later occurrences of an XID added.
func addXID(history []store.XID, later store.XID) []store.XID {
	history = slices.Clone(history)
	i := slices.IndexFunc(history, func(x store.XID) bool { return x.Code == later.Code })
	if i < 0 {
		return append(history, later)
	}
	later.Count += history[i].Count
	history[i] = later
	return history
}

// sawXID reports whether the GPU has had the XID in this boot, at or after a time.
func (c *card) sawXID(code int, since time.Time) bool {
	return slices.ContainsFunc(c.xids, func(x store.XID) bool { return x.Code == code && !x.Last.Before(since) })
}
