package monitor

import (
	"fmt"
	"reflect"
	"time"

	"caravan/device/internal/store"
	"caravan/internal/names"
)

// updateRecord brings the GPU's record up to date. It returns the record in force, even with an
// error, and why the GPU doesn't have the configured slice size yet, if so.
func (m *Monitor) updateRecord(c *card, r *reading, now time.Time) (record store.Record, resizing string, err error) {
	if !c.loaded {
		return store.Record{SliceMilli: m.config.SliceMilli}, "", nil
	}
	record = c.record
	if r.err == nil {
		record.GPU, record.BootID = c.info, m.bootID
	}
	record.CountedECC, record.XIDs = c.countedECC, c.xids
	if record.SliceMilli != m.config.SliceMilli {
		if !record.Booked || m.drained(c, r, now) {
			record.SliceMilli, record.Booked = m.config.SliceMilli, false
		} else {
			resizing = fmt.Sprintf("its slices change from %d to %d milli once its tasks have ended", record.SliceMilli, m.config.SliceMilli)
		}
	}
	err = m.save(c, record)
	return c.record, resizing, err
}

// drained reports whether no task has used the GPU for the configured delay. Nomad counts slices
// of different sizes apart, so a task left on the old ones would be booked over.
func (m *Monitor) drained(c *card, r *reading, now time.Time) bool {
	if r.err != nil || r.entitled > 0 || m.host.Booked(c.info.UUID) {
		c.idleSince = time.Time{}
		return false
	}
	if c.idleSince.IsZero() {
		c.idleSince = now
	}
	return now.Sub(c.idleSince) >= m.config.SliceChangeDelay
}

func (m *Monitor) load(c *card) error {
	if c.loaded {
		return nil
	}
	record, err := m.store.Record(c.info.UUID)
	switch {
	case err != nil:
		return err
	case record == nil:
		record = &store.Record{GPU: c.info, BootID: m.bootID, SliceMilli: m.config.SliceMilli}
		if err := m.store.SetRecord(*record); err != nil {
			return err
		}
	case names.DeviceType(record.SliceMilli) == "":
		return fmt.Errorf("read %s: %w: it has slices of %d milli", m.store.RecordPath(c.info.UUID), store.ErrDamaged, record.SliceMilli)
	}
	c.record, c.loaded = *record, true
	if record.BootID == m.bootID {
		history := record.XIDs
		for _, seen := range c.xids {
			history = addXID(history, seen)
		}
		c.countedECC, c.xids = record.CountedECC, history
	}
	return nil
}

func (m *Monitor) save(c *card, record store.Record) error {
	if reflect.DeepEqual(record, c.record) {
		return nil
	}
	if err := m.store.SetRecord(record); err != nil {
		return err
	}
	c.record = record
	return nil
}
