package monitor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/store"
	"caravan/internal/names"
)

// raise gives the GPU a fault that lasts until it is cleared or the machine starts again. Faults
// that it already has stay.
func (m *Monitor) raise(c *card, cause string, at time.Time) {
	c.unsaved = addFaults(c.unsaved, store.Fault{Cause: cause, Time: at.UTC(), BootID: m.bootID})
	m.storedFault(c)
}

// addFaults leaves out a fault that is there already, so that a storm of errors is written once.
func addFaults(faults []store.Fault, added ...store.Fault) []store.Fault {
	faults = slices.Clone(faults)
	for _, fault := range added {
		if !slices.ContainsFunc(faults, func(f store.Fault) bool { return f.BootID == fault.BootID && sameError(f.Cause, fault.Cause) }) {
			faults = append(faults, fault)
		}
	}
	return faults
}

// sameError reports whether two causes differ at most in the figure after a colon.
func sameError(a, b string) bool {
	a, _, _ = strings.Cut(a, ":")
	b, _, _ = strings.Cut(b, ":")
	return a == b
}

// storedFault saves the faults that the store has yet to take, and returns the description of the
// GPU's lasting faults, or "".
func (m *Monitor) storedFault(c *card) string {
	uuid := c.info.UUID
	faults, err := m.store.Faults(uuid, m.bootID)
	if errors.Is(err, store.ErrDamaged) {
		return "a fault is recorded: " + err.Error()
	}
	// The file may be unreadable only for now, which must neither raise nor end a fault.
	if err == nil {
		c.stored = faults
	}
	faults = addFaults(c.stored, c.unsaved...)
	if err == nil && len(faults) > len(c.stored) {
		err = m.store.SetFaults(uuid, faults...)
	}
	if err == nil {
		c.stored, c.unsaved = faults, nil
	} else if len(c.unsaved) > 0 {
		m.notice(hclog.Error, "fault "+uuid, "the GPU's fault won't survive a restart", "gpu", uuid, "error", err)
	}
	return describeFaults(faults)
}

// describeFaults is short, because Nomad repeats the text for each slice.
func describeFaults(faults []store.Fault) string {
	if len(faults) == 0 {
		return ""
	}
	text := faults[0].String()
	if !names.IsFault(text) {
		text = "fault: " + text
	}
	if len(faults) > 1 {
		text += "; also " + faults[1].Cause
	}
	if len(faults) > 2 {
		text += fmt.Sprintf(", and %d more", len(faults)-2)
	}
	return text
}
